"""The towers and their index, over the items of one log."""

import numpy as np
import torch
from torch.nn import functional

from recsys_assets.dataset.lists import Lists
from recsys_assets.dataset.log import Log, Queries
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.retrieval.id_towers import IdTowers
from recsys_assets.retrieval.index import ClusterIndex
from recsys_assets.retrieval.space import Space
from recsys_assets.retrieval.towers import HistoryTowers
from recsys_assets.training.layers import long

Towers = HistoryTowers | IdTowers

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
    def user_vectors(self, queries: Queries, *, also_now: bool = False) -> np.ndarray:
        """[users, 1 or 2, width]: for the next engagement whenever it comes, and for one now, after their time away."""
        return self.towers.query_vectors(self.space, queries, self.vectors, also_now).numpy(force=True)

    @torch.no_grad()
    def nearest(
        self, queries: Queries, users: np.ndarray, seen: Sequences, count: int, allowed: np.ndarray | None = None
    ) -> np.ndarray:
        index = self.index
        if allowed is not None or self.budget >= index.sizes.sum():
            return index.search_all(users, seen, count, index.eligible if allowed is None else allowed)
        priorities = self.towers.priorities(self.space, queries, users, index.sizes)
        return index.search(users, priorities, self.budget, seen, count)

    def scores(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """[users, vectors, width] against [users, items], as [users, vectors, items]."""
        vectors = functional.embedding(torch.as_tensor(items.clip(0)), self.vectors)
        return np.where(items[:, None] == UNKNOWN, -np.inf, (torch.as_tensor(users) @ vectors.mT).numpy(force=True))

    @torch.no_grad()
    def retrieve(self, queries: Queries, k: int, seen: Sequences, allowed: np.ndarray | None = None) -> Lists:
        users, attention = self.user_vectors(queries), self.towers.attention(self.space, queries)
        items = self.nearest(queries, users[:, 0], seen, k if attention is None else max(k, _REWEIGHED), allowed)
        scores = self.scores(users, items)[:, 0]
        if attention is not None:
            scores *= np.take_along_axis(attention.numpy(force=True), self.space.clusters[items], axis=1)
        return Lists.best(items, scores, k)

    def propose(self, queries: Queries, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw items that the towers favour, from a sample of engagements: the ranker's hard negatives."""
        sample = rng.choice(self.log.histories.values, _PROPOSED_FROM)
        # The sample already follows popularity, which the towers' scores would count again.
        offered = self.vectors[long(sample)].numpy(force=True)
        scores = self.user_vectors(queries)[:, 0] @ offered.T - np.log1p(self.space.popularity[sample])
        return sample[np.argpartition(-scores - rng.gumbel(size=scores.shape), count, axis=1)[:, :count]]
