"""Search within interests: each cluster is one of faiss's inverted lists."""

from typing import Any

import faiss
import numba
import numpy as np
import torch
from faiss.contrib.ivf_tools import add_preassigned

from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.training.layers import long

_BINS, _PRIORITY_RANGE = 250, 25.0  # priorities are log probabilities
_SCORES_AT_ONCE = 1 << 24


class ClusterIndex:
    def __init__(self, vectors: np.ndarray, labels: np.ndarray, clusters: int, eligible: np.ndarray) -> None:
        self.vectors, self.eligible = torch.as_tensor(vectors), eligible
        rows = np.flatnonzero(eligible)
        self.sizes = np.bincount(labels[rows], minlength=clusters)
        width = vectors.shape[1]
        # Scanning is bound by memory, so half precision is faster. What it finds is scored again in full.
        half, inner_product = faiss.ScalarQuantizer.QT_fp16, faiss.METRIC_INNER_PRODUCT
        self._lists: Any = faiss.IndexIVFScalarQuantizer(
            faiss.IndexFlatIP(width), width, clusters, half, inner_product, False
        )
        self._lists.is_trained = True  # there are no centroids: the caller names the lists to search
        add_preassigned(self._lists, vectors[rows], labels[rows].astype(np.int64), rows)

    def search(self, users: np.ndarray, priorities: np.ndarray, budget: int, seen: Sequences, count: int) -> np.ndarray:
        """Each user's best unseen items, from their clusters in order of priority until `budget` items are covered.

        A user for whom those clusters hold too few gets a search of everything.
        """
        probes = _probes(priorities, self.sizes, budget)
        depth = count + min(int(seen.lengths.max(initial=0)), budget + int(self.sizes.max()))
        found, scores = np.empty((len(users), depth), np.int64), np.empty((len(users), depth), np.float32)
        users, unused = np.ascontiguousarray(users), np.zeros(probes.shape, np.float32)
        # Python's wrapper takes the number of probes from the index, which threads share.
        parameters = faiss.SearchParametersIVF()
        parameters.nprobe = probes.shape[1]
        self._lists.search_preassigned_c(
            len(users), faiss.swig_ptr(users), depth, *map(faiss.swig_ptr, (probes, unused, scores, found)), False,
            parameters,
        )  # fmt: skip
        unseen = (found != UNKNOWN) & ~seen.contains(found)
        places = np.cumsum(unseen, axis=1)
        full = places[:, -1] >= count
        items = np.empty((len(users), count), np.int32)
        items[full] = found[unseen & (places <= count) & full[:, None]].reshape(-1, count)
        short = np.flatnonzero(~full)
        items[short] = self.search_all(users[short], seen.take(short), count, self.eligible)
        return items

    def search_all(self, users: np.ndarray, seen: Sequences, count: int, allowed: np.ndarray) -> np.ndarray:
        return best_allowed(torch.as_tensor(users), self.vectors, seen, count, allowed)


def best_allowed(
    users: torch.Tensor, vectors: torch.Tensor, seen: Sequences, count: int, allowed: np.ndarray
) -> np.ndarray:
    """The exact best among the allowed items, with `UNKNOWN` once they run out."""
    items = np.full((len(users), count), UNKNOWN, np.int32)
    barred, step = torch.as_tensor(np.where(allowed, np.float32(0), -np.inf)), max(1, _SCORES_AT_ONCE // len(allowed))
    for start in range(0, len(users) if count else 0, step):
        rows = np.arange(start, min(start + step, len(users)))
        items[rows] = best_unseen(torch.addmm(barred, users[start : start + step], vectors.T), seen.take(rows), count)
    return items


@numba.njit(cache=True, nogil=True)
def _probes(priorities: np.ndarray, sizes: np.ndarray, budget: int) -> np.ndarray:
    """Each row's best clusters until `budget` items are covered, padded with -1.

    Sorting all clusters would cost more than the search, so a histogram finds the few that are worth sorting.
    """
    probes, longest = np.full(priorities.shape, -1, np.int64), 1
    for row, own in enumerate(priorities):
        top, covered = own.max(), np.zeros(_BINS + 1, np.int64)
        bins = np.minimum((top - own) * np.float32(_BINS / _PRIORITY_RANGE), np.float32(_BINS)).astype(np.uint8)
        for cluster in range(len(own)):
            covered[bins[cluster]] += sizes[cluster]
        close = np.flatnonzero(bins <= np.searchsorted(np.cumsum(covered), budget))
        total, count = 0, 0
        for cluster in close[np.argsort(-own[close])]:
            if total < budget:
                probes[row, count], total, count = cluster, total + sizes[cluster], count + 1
        longest = max(longest, count)
    return np.ascontiguousarray(probes[:, :longest])


def best_unseen(scores: np.ndarray | torch.Tensor, seen: Sequences, count: int) -> np.ndarray:
    """Each row's highest `count` columns that are finite and not seen. Overwrites `scores`."""
    scores = torch.as_tensor(scores)
    scores[long(seen.owners), long(seen.values)] = -torch.inf
    top = scores.topk(min(count, scores.shape[1]))
    items = np.full((len(scores), count), UNKNOWN, np.int32)
    items[:, : top.indices.shape[1]] = top.indices.masked_fill(top.values == -torch.inf, UNKNOWN).numpy(force=True)
    return items
