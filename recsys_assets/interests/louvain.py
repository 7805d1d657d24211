"""Louvain (Blondel et al. 2008) that is deterministic, size-capped and warm-started.

It maximises modularity plus a reward for each node that stays in the community it started in. Later rounds refine each
community into subcommunities and aggregate those, as Leiden does (Traag et al. 2019), so a community can also split.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from scipy import sparse

NONE = -1
_ROUNDS = 2
_LEAST_GAIN = 1e-7  # of a node's degree, so that rounding can't send it back and forth


class _Level(NamedTuple):
    """A graph whose nodes each stand for some of the original ones."""

    indptr: np.ndarray
    indices: np.ndarray
    weights: np.ndarray
    degrees: np.ndarray
    sizes: np.ndarray
    previous: np.ndarray  # the community that a node started in, or `NONE`
    rewards: np.ndarray  # what a node gains by being in that community


def louvain(
    links: sparse.csr_array,
    resolution: float = 1.0,
    *,
    max_size: int | None = None,
    start: np.ndarray | None = None,
    inertia: float = 0.0,
    seed: int = 0,
) -> np.ndarray:
    """Dense community labels for a symmetric graph. `start` holds each node's earlier label, or `NONE`."""
    count = links.shape[0]
    cap = min(max_size or count, count)
    graph = _level_of(links, start, inertia)
    order = np.random.default_rng(seed).permutation(count).astype(np.int32)
    return dense(_louvain(graph, order, resolution / (graph.degrees.sum() or 1.0), cap))


def _level_of(links: sparse.csr_array, start: np.ndarray | None, inertia: float) -> _Level:
    degrees = np.asarray(links.sum(axis=1, dtype=np.float64))
    previous = np.full(len(degrees), NONE, np.int32) if start is None else dense(start)
    return _Level(
        links.indptr.astype(np.int64),
        links.indices.astype(np.int32, copy=False),
        links.data.astype(np.float32, copy=False),
        degrees,
        np.ones(len(degrees), np.int32),
        previous,
        inertia * degrees,
    )


def modularity(links: sparse.csr_array, labels: np.ndarray, resolution: float = 1.0) -> float:
    degrees = links.sum(axis=1, dtype=np.float64)
    total = degrees.sum()
    if not total:
        return 0.0
    inside = links.data[np.repeat(labels, np.diff(links.indptr)) == labels[links.indices]].sum(dtype=np.float64)
    return float(inside / total - resolution * np.square(np.bincount(labels, degrees) / total).sum())


def dense(labels: np.ndarray) -> np.ndarray:
    """The same groups numbered from 0 without gaps, in the same order. `NONE` stays."""
    used = np.bincount(labels[labels != NONE]) > 0
    return np.append(np.cumsum(used) - 1, NONE).astype(np.int32)[labels]


@njit(cache=True, nogil=True)
def _louvain(graph: _Level, order: np.ndarray, penalty: float, cap: int) -> np.ndarray:
    count = len(order)
    # Labels below `count` are previous ones, which a warm start keeps; the rest give each node a community of its own.
    slots = 2 * count
    labels, members, warm = _sequence(count), np.zeros(count, np.int32), False
    for node in order:
        start_label = graph.previous[node]
        labels[node] += count
        if start_label != NONE and members[start_label] < cap:
            labels[node], warm = start_label, True
            members[start_label] += 1

    for round_number in range(_ROUNDS):
        level, visits, communities, supernodes = graph, order, labels.copy(), _sequence(count)
        while True:
            _move_nodes(level, communities, visits, penalty, cap, slots, communities[:0])
            parts = communities
            if warm or round_number:
                parts = _sequence(len(visits))
                _move_nodes(level, parts, visits, penalty, cap, slots, communities)
            level, communities, parents = _aggregate(level, parts, communities, visits, slots)
            for node in range(count):
                supernodes[node] = parents[supernodes[node]]
            if len(communities) == len(visits):
                break
            visits = _sequence(len(communities))
        for node in range(count):
            labels[node] = communities[supernodes[node]]
    _move_nodes(graph, labels, order, penalty, cap, slots, labels[:0])
    return labels


@njit(cache=True, nogil=True)
def _move_nodes(
    level: _Level, labels: np.ndarray, order: np.ndarray, penalty: float, cap: int, slots: int, within: np.ndarray
) -> None:
    """Move nodes to their best community, revisiting only the neighbours of those that moved.

    `penalty` is the resolution over twice the total edge weight. Given labels `within`, this is Leiden's refinement: a
    node sees only the neighbours that share its label there, and gets no reward.
    """
    indptr, indices, weights, degrees, sizes, previous, rewards = level
    count, refining = len(order), len(within) > 0
    volumes, members, weight_to = np.zeros(slots), np.zeros(slots, np.int32), np.zeros(slots)
    for node in range(count):
        volumes[labels[node]] += degrees[node]
        members[labels[node]] += sizes[node]
    queue, idle, seen = order.copy(), np.zeros(count, np.bool_), np.zeros(count + 2, np.int32)
    head, tail, queued, vacant = 0, 0, count, slots - 1
    while queued:
        node = queue[head]
        head, queued, idle[node] = (head + 1) % count, queued - 1, True
        current, degree, found = labels[node], degrees[node], 0
        for edge in range(indptr[node], indptr[node + 1]):
            other = indices[edge]
            if other != node and weights[edge] > 0 and not (refining and within[other] != within[node]):
                label = labels[other]
                seen[found] = label
                found += weight_to[label] == 0  # no branch: it would be mispredicted half the time
                weight_to[label] += weights[edge]
        if not refining and previous[node] != NONE:
            seen[found] = previous[node]
            found += weight_to[previous[node]] == 0
            weight_to[previous[node]] += rewards[node]

        volumes[current] -= degree
        members[current] -= sizes[node]
        best, best_gain = current, weight_to[current] - penalty * degree * volumes[current] + _LEAST_GAIN * degree
        if best_gain < 0 and members[current]:  # better off alone
            while members[vacant]:
                vacant = vacant - 1 if vacant > slots // 2 else slots - 1
            best, best_gain = vacant, 0.0
        for label in seen[:found]:
            gain = weight_to[label] - penalty * degree * volumes[label]
            if gain > best_gain and members[label] + sizes[node] <= cap:
                best, best_gain = label, gain
            weight_to[label] = 0
        volumes[best] += degree
        members[best] += sizes[node]

        if best != current:
            labels[node] = best
            for other in indices[indptr[node] : indptr[node + 1]]:
                if idle[other] and labels[other] != best and not (refining and within[other] != within[node]):
                    queue[tail], idle[other] = other, False
                    tail, queued = (tail + 1) % count, queued + 1


@njit(cache=True, nogil=True)
def _aggregate(
    level: _Level, parts: np.ndarray, communities: np.ndarray, order: np.ndarray, slots: int
) -> tuple[_Level, np.ndarray, np.ndarray]:
    """Make each part one node. Returns that graph, its nodes' communities, and each old node's new one."""
    # A part's nodes are chained through `following`. Entries are one above the number, so that 0 is "none".
    numbers, count = np.zeros(slots, np.int32), 0
    parents, first, following = order.copy(), np.zeros(len(order), np.int32), order.copy()
    for node in order:
        if not numbers[parts[node]]:
            count += 1
            numbers[parts[node]] = count
        parent = parents[node] = numbers[parts[node]] - 1
        following[node], first[parent] = first[parent], node + 1

    capacity = min(len(level.indices), count * count) + 1
    indptr, indices, weights = (
        np.zeros(count + 1, np.int64),
        np.empty(capacity, np.int32),
        np.empty(capacity, np.float32),
    )
    degrees, sizes, rewards = np.zeros(count), np.zeros(count, np.int32), np.zeros(count)
    labels, previous, weight_to, filled = np.zeros(count, np.int32), np.zeros(count, np.int32), np.zeros(count), 0
    for parent in range(count):
        node = first[parent] - 1
        labels[parent], previous[parent] = communities[node], NONE
        while node != NONE:
            degrees[parent] += level.degrees[node]
            sizes[parent] += level.sizes[node]
            if level.previous[node] == labels[parent]:
                previous[parent] = labels[parent]
                rewards[parent] += level.rewards[node]
            for edge in range(level.indptr[node], level.indptr[node + 1]):
                other = parents[level.indices[edge]]
                if level.weights[edge] > 0:
                    indices[filled] = other
                    filled += weight_to[other] == 0
                    weight_to[other] += level.weights[edge]
            node = following[node] - 1
        for edge in range(indptr[parent], filled):
            weights[edge], weight_to[indices[edge]] = weight_to[indices[edge]], 0
        indptr[parent + 1] = filled
    return _Level(indptr, indices[:filled], weights[:filled], degrees, sizes, previous, rewards), labels, parents


@njit(cache=True, nogil=True)
def _sequence(count: int) -> np.ndarray:
    numbers = np.zeros(count, np.int32)
    for number in range(count):
        numbers[number] = number
    return numbers
