"""Search within interests: each cluster is one of faiss's inverted lists."""

from typing import Any

import faiss
import numpy as np
import torch
from faiss.contrib.ivf_tools import add_preassigned

from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.vocabulary import UNKNOWN

_SCORES_AT_ONCE = 1 << 24


class ClusterIndex:
    def __init__(self, vectors: np.ndarray, labels: np.ndarray, clusters: int, eligible: np.ndarray) -> None:
        self.vectors, self.eligible = vectors, eligible
        rows = np.flatnonzero(eligible)
        self.sizes = np.bincount(labels[rows], minlength=clusters)
        width = vectors.shape[1]
        self._lists: Any = faiss.IndexIVFFlat(faiss.IndexFlatIP(width), width, clusters, faiss.METRIC_INNER_PRODUCT)
        self._lists.is_trained = True  # there are no centroids: the caller names the lists to search
        self._lists.nprobe = clusters
        add_preassigned(self._lists, vectors[rows], labels[rows].astype(np.int64), rows)

    def search(self, users: np.ndarray, priorities: np.ndarray, budget: int, seen: Sequences, count: int) -> np.ndarray:
        """Each user's best unseen items, from their clusters in order of priority until `budget` items are covered.

        A user for whom those clusters hold too few gets a search of everything.
        """
        order = np.argsort(-priorities, axis=1)
        sizes = self.sizes[order]
        probes = np.where(np.cumsum(sizes, axis=1) - sizes < budget, order, -1)
        depth = count + min(int(seen.lengths.max(initial=0)), budget + int(self.sizes.max()))
        found = self._lists.search_preassigned(users, depth, probes, None)[1]
        unseen = (found != UNKNOWN) & ~seen.contains(found)
        places = np.cumsum(unseen, axis=1)
        full = places[:, -1] >= count
        items = np.empty((len(users), count), np.int32)
        items[full] = found[unseen & (places <= count) & full[:, None]].reshape(-1, count)
        short = np.flatnonzero(~full)
        items[short] = self.search_all(users[short], seen.take(short), count, self.eligible)
        return items

    def search_all(self, users: np.ndarray, seen: Sequences, count: int, allowed: np.ndarray) -> np.ndarray:
        """The exact best among the allowed items, with `UNKNOWN` once they run out."""
        items = np.full((len(users), count), UNKNOWN, np.int32)
        step = max(1, _SCORES_AT_ONCE // len(allowed))
        for start in range(0, len(users), step):
            rows = np.arange(start, min(start + step, len(users)))
            barred = torch.from_numpy(np.where(allowed, np.float32(0), -np.inf))
            scores = torch.addmm(barred, torch.from_numpy(users[rows]), torch.from_numpy(self.vectors).T)
            items[rows] = best_unseen(scores.numpy(), seen.take(rows), count)
        return items


def best_unseen(scores: np.ndarray, seen: Sequences, count: int) -> np.ndarray:
    """Each row's highest `count` columns that are finite and not seen. Overwrites `scores`."""
    scores[seen.owners, seen.values] = -np.inf
    top = torch.from_numpy(scores).topk(min(count, scores.shape[1]))
    items = np.full((len(scores), count), UNKNOWN, np.int32)
    items[:, : top.indices.shape[1]] = top.indices.masked_fill(top.values == -torch.inf, UNKNOWN).numpy()
    return items
