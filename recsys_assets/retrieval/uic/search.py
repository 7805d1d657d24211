"""The towers and their index, over the items of one log."""

import numpy as np
import torch
from torch.nn import functional

from recsys_assets.dataset.lists import Lists
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.requests import Requests
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.retrieval.uic.index import ClusterIndex
from recsys_assets.retrieval.uic.protocol import Towers
from recsys_assets.retrieval.uic.space import Space
from recsys_assets.training.layers import long

_PROPOSED_FROM = 128
_REWEIGHED = 1000  # attention can't steer the index, so it reorders this many neighbours


class TowerSearch:
    @torch.no_grad()
    def __init__(self, towers: Towers, space: Space, log: Log) -> None:
        self.towers, self.space, self.log = towers, space, log
        self.vectors = towers.item_vectors(space, np.arange(len(space)))
        self.index = ClusterIndex(
            self.vectors.numpy(force=True), space.clusters, space.interests.shape[1], log.eligible(log.end)
        )
        settings = towers.settings
        self.budget = max(settings.search_at_least, round(settings.search_share * self.index.sizes.sum()))

    @torch.no_grad()
    def user_vectors(self, requests: Requests) -> np.ndarray:
        """[users, 2, width]: for the next engagement whenever it comes, and for one now, after their time away."""
        return self.towers.query_vectors(self.space, requests, self.vectors).numpy(force=True)

    @torch.no_grad()
    def nearest(
        self, requests: Requests, users: np.ndarray, seen: Sequences, count: int, allowed: np.ndarray | None = None
    ) -> np.ndarray:
        index = self.index
        allowed = index.eligible if allowed is None else allowed
        if self.budget >= index.sizes.sum() or not np.array_equal(allowed, index.eligible):
            return index.search_all(users, seen, count, allowed)
        priorities = self.towers.priorities(self.space, requests, users, index.sizes)
        return index.search(users, priorities, self.budget, seen, count)

    @torch.no_grad()
    def _attention(self, requests: Requests) -> torch.Tensor | None:
        return self.towers.attention(self.space, requests)

    def attention(self, requests: Requests, items: np.ndarray) -> np.ndarray | None:
        """For towers that fuse by attention, each user's weight on the cluster of each of their [users, n] items."""
        weights = requests.cached(self._attention)
        return (
            None
            if weights is None
            else np.take_along_axis(weights.numpy(force=True), self.space.clusters[items], axis=1)
        )

    def scores(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """[users, vectors, width] against [users, items], as [users, vectors, items]."""
        vectors = functional.embedding(torch.as_tensor(items.clip(0)), self.vectors)
        return np.where(items[:, None] == UNKNOWN, -np.inf, (torch.as_tensor(users) @ vectors.mT).numpy(force=True))

    @torch.no_grad()
    def retrieve(self, requests: Requests, k: int, seen: Sequences, allowed: np.ndarray | None = None) -> Lists:
        users, reweighed = requests.cached(self.user_vectors), requests.cached(self._attention) is not None
        items = self.nearest(requests, users[:, 0], seen, max(k, _REWEIGHED) if reweighed else k, allowed)
        return Lists.best(items, self.item_scores(requests, items), k)

    def item_scores(self, requests: Requests, items: np.ndarray) -> np.ndarray:
        scores, attention = (
            self.scores(requests.cached(self.user_vectors)[:, :1], items)[:, 0],
            self.attention(requests, items),
        )
        return scores if attention is None else scores * attention

    def propose(self, requests: Requests, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw items that the towers favour, from a sample of engagements: the ranker's hard negatives."""
        sample = rng.choice(self.log.histories.values, _PROPOSED_FROM)
        # The sample already follows popularity, which the towers' scores would count again.
        offered = self.vectors[long(sample)].numpy(force=True)
        scores = self.user_vectors(requests)[:, 0] @ offered.T - np.log1p(self.space.popularity[sample])
        return sample[np.argpartition(-scores - rng.gumbel(size=scores.shape), count, axis=1)[:, :count]]
