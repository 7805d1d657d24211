"""From trained towers to lists: over every item, or within some clusters."""

import math
from collections.abc import Callable

import numpy as np
import torch
from sklearn.cluster import AgglomerativeClustering, Birch, KMeans
from sklearn.metrics import pairwise_distances_argmin

from recsys_assets.dataset.log import Log
from recsys_assets.dataset.requests import Requests
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.experiments.uic.backbone import Backbone
from recsys_assets.experiments.uic.split import K
from recsys_assets.interests.rows import membership, normalised
from recsys_assets.retrieval.uic.index import best_unseen
from recsys_assets.retrieval.uic.search import TowerSearch
from recsys_assets.retrieval.uic.space import Space
from recsys_assets.training.layers import long

Search = Callable[[Requests, Sequences], np.ndarray]
"""From requests, and the items to leave out, to [requests, K] items."""

_USERS_AT_ONCE = 256
_SCORES_AT_ONCE = 1 << 18
_MOST_CLUSTERED = 10_000  # agglomerative clustering holds the distance of every pair
_BIRCH_RADIUS = 0.1  # of the vectors' spread


def lists_of(search: Search, requests: Requests, seen: Sequences) -> np.ndarray:
    items = np.empty((len(requests), K), np.int32)
    for rows in requests.batches(_USERS_AT_ONCE):
        items[rows] = search(requests.take(rows), seen.take(rows))
    return items


class FullSearch:
    @torch.no_grad()
    def __init__(self, towers: Backbone, space: Space, log: Log) -> None:
        self.towers, self.space = towers, space
        self.vectors = towers.item_vectors(space, np.arange(len(space)))
        self.barred = long(np.flatnonzero(~log.eligible(log.end)))

    @torch.no_grad()
    def __call__(self, requests: Requests, seen: Sequences) -> np.ndarray:
        users = self.towers.query_vectors(self.space, requests, self.vectors)[:, 0]
        parts = users.split(math.ceil(_SCORES_AT_ONCE / len(self.space)))
        scores = torch.cat([self.towers.all_scores(part, self.vectors) for part in parts])
        if (attention := self.towers.attention(self.space, requests)) is not None:
            scores *= attention[:, long(self.space.clusters)]
        scores[:, self.barred] = -torch.inf
        return best_unseen(scores, seen, K)


class ClusterSearch(TowerSearch):
    """Here `search_share` is a fraction of the clusters, since the paper counts those and not their items."""

    def __init__(self, towers: Backbone, space: Space, log: Log) -> None:
        super().__init__(towers, space, log)
        self.sizes = self.index.sizes
        self.searched = max(1, round(towers.settings.search_share * len(self.sizes)))
        # The index spends a budget of items. With every cluster at one price, that buys a fixed number of them.
        self.index.sizes = np.full(len(self.sizes), len(space))
        self.budget = self.searched * len(space)

    def __call__(self, requests: Requests, seen: Sequences) -> np.ndarray:
        return self.retrieve(requests, K, seen).items

    def chosen(self, requests: Requests) -> np.ndarray:
        """[requests, searched] clusters."""
        priorities = self.towers.priorities(self.space, requests, self.user_vectors(requests)[:, 0], self.sizes)
        return np.argsort(-priorities, axis=1)[:, : self.searched]


def cluster_vectors(vectors: np.ndarray, method: str, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each vector's label, and the clusters' centres. Vectors outside the clustered sample take the nearest one."""
    order = np.random.default_rng(seed).permutation(len(vectors))
    sample, rest = np.split(order, [max(_MOST_CLUSTERED, count)])
    radius = _BIRCH_RADIUS * math.sqrt(vectors.var(axis=0).sum())
    algorithm = {
        "KMeans": KMeans(count, random_state=seed),
        "Agglomerative": AgglomerativeClustering(count),
        "BIRCH": Birch(n_clusters=count, threshold=radius),
    }[method]
    labels = np.empty(len(vectors), np.int32)
    used, labels[sample] = np.unique(algorithm.fit_predict(vectors[sample]), return_inverse=True)
    centres = normalised(membership(labels[sample], len(used)).T.tocsr()) @ vectors[sample]
    if len(rest):
        labels[rest] = pairwise_distances_argmin(vectors[rest], centres)
    return labels, centres
