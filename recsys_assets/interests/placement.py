"""A cluster for each item that the graph's communities left out."""

import numpy as np
from scipy import sparse

from recsys_assets.interests.louvain import NONE
from recsys_assets.interests.rows import membership

_CELLS_PER_BLOCK = 1 << 22
_CHOICES = 4  # of clusters for an item, before it is better off in a new one


def nearest_cluster(new_text: np.ndarray, text: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """For each new item, the cluster whose items' mean text is closest. With no text to go by, the smallest one."""
    centroids = _centroids(text, labels, count)
    nearest = np.full(len(new_text), np.bincount(labels, minlength=count).argmin(), np.int32)
    rows, choices, _ = _closest(new_text, np.arange(len(new_text)), centroids, 1)
    nearest[rows] = choices
    return nearest


def place_rest(
    labels: np.ndarray, previous: np.ndarray, links: sparse.csr_array, text: np.ndarray, min_size: int, cap: int
) -> None:
    """Fill in the `NONE`s of `labels` where a cluster has room: by edges, else by previous label, else by text."""
    count = max(labels.max(), previous.max()) + 1
    unplaced = np.flatnonzero(labels == NONE)
    edge_weights = (links[unplaced] @ membership(labels, count)).tocoo()
    _assign(labels, unplaced[edge_weights.row], edge_weights.col, edge_weights.data, cap)

    unplaced = np.flatnonzero((labels == NONE) & (previous != NONE))
    _assign(labels, unplaced, previous[unplaced], np.zeros(len(unplaced)), cap)

    unplaced = np.flatnonzero(labels == NONE)
    if len(unplaced):
        _assign(labels, *_closest(text, unplaced, _centroids(text, labels, count), _CHOICES), cap)

    unplaced = np.flatnonzero(labels == NONE)
    if len(unplaced) < min(min_size, len(labels)):  # too few for a cluster of their own
        used, sizes = np.unique(labels[labels != NONE], return_counts=True)
        _assign(labels, unplaced, np.full(len(unplaced), used[sizes.argmin()]), np.zeros(len(unplaced)), cap)


def group_by_text(text: np.ndarray, rows: np.ndarray, size: int) -> list[np.ndarray]:
    """Cut `rows` in two along their texts' main axis, again and again, until no group is over `size`."""
    if len(rows) <= size:
        return [rows] if len(rows) else []
    sample = text[rows[:: 1 + len(rows) // 1024]]
    sample = sample - sample.mean(axis=0)
    axis = sample[np.square(sample).sum(axis=1).argmax()]
    for _ in range(8):  # power iteration
        axis = sample.T @ (sample @ axis)
        axis /= np.linalg.norm(axis) or 1
    along = np.concatenate([text[block] @ axis for block in _blocks(rows, text.shape[1])])
    order = np.argsort(along, kind="stable")
    # Cut where the two sides differ most, as 2-means would, but leave each side a quarter.
    left = np.arange(1, len(rows))
    separation = np.square(np.cumsum(along[order] - along.mean())[:-1]) / (left * (len(rows) - left))
    separation[np.minimum(left, len(rows) - left) < len(rows) // 4] = 0
    cut = left[separation.argmax()] if separation.any() else len(rows) // 2
    return group_by_text(text, rows[order[:cut]], size) + group_by_text(text, rows[order[cut:]], size)


def _assign(labels: np.ndarray, rows: np.ndarray, choices: np.ndarray, scores: np.ndarray, cap: int) -> None:
    """Take (row, choice) pairs greedily, from the highest score down, while the cluster has room."""
    sizes = np.bincount(labels[labels != NONE], minlength=choices.max(initial=0) + 1).tolist()
    order = np.argsort(-scores, kind="stable")
    for row, choice in zip(rows[order].tolist(), choices[order].tolist(), strict=True):
        if sizes[choice] < cap and labels[row] == NONE:
            labels[row] = choice
            sizes[choice] += 1


def _centroids(text: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    sums = membership(labels, count).T @ text
    return sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-12)


def _closest(
    text: np.ndarray, rows: np.ndarray, centroids: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Up to `count` (row, cluster, cosine) for each of `rows`, leaving out rows and clusters that have no text."""
    known = np.flatnonzero(centroids.any(axis=1))
    centroids = centroids[known]
    found = [(rows[:0], known[:0], np.zeros(0, np.float32))]
    for block in _blocks(rows, max(centroids.shape)):
        block = block[text[block].any(axis=1)]
        cosines = text[block] @ centroids.T  # [block, clusters]
        for _ in range(min(count, len(known))):
            best = np.arange(len(block)), cosines.argmax(axis=1)
            found.append((block, known[best[1]], cosines[best]))
            cosines[best] = -np.inf
    item_rows, choices, scores = map(np.concatenate, zip(*found, strict=True))
    return item_rows, choices, scores


def _blocks(rows: np.ndarray, dimension: int) -> list[np.ndarray]:
    return np.array_split(rows, 1 + len(rows) * dimension // _CELLS_PER_BLOCK)
