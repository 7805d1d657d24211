"""UIC at work: a trained model over the items and counts of one log."""

from functools import cached_property

import numpy as np
import torch

from recsys_assets.dataset.lists import Lists
from recsys_assets.dataset.log import Log, Queries
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.retrieval.blend import Blend, Pool
from recsys_assets.retrieval.model import UicModel
from recsys_assets.retrieval.search import TowerSearch
from recsys_assets.retrieval.signals import RECENT_SHARES, Signals
from recsys_assets.retrieval.walk import VOTES, Walk
from recsys_assets.training.weights import restore

_FROM_TOWERS = 200
_FROM_TOWERS_NOW = 60
_FROM_WALK = 80
_FROM_TREND = 60
_SMALLEST_VOTE = 1e-5
TRENDS = range(2 + VOTES, 2 + VOTES + len(RECENT_SHARES))
"""Where a pool's signals hold recent counts: after the towers' two and the walk's."""


class Retriever:
    """The log may be newer than the model: items it adds are placed by their text."""

    def __init__(self, model: UicModel, log: Log, text: np.ndarray) -> None:
        self.model, self.log = model, log
        self.space = model.space(log, text)
        self.search = TowerSearch(restore(model.untrained_towers(), model.towers), self.space, log)
        self.blend = Blend.of(model.blend) if model.blend else None

    @cached_property
    def walk(self) -> Walk:
        return Walk(self.model.graph, self.log.items)

    @cached_property
    def signals(self) -> Signals:
        return Signals(self.log, self.space.text)

    @cached_property
    def trending(self) -> np.ndarray:
        """All items, most popular of late first; among equals, the newest."""
        return np.lexsort((-self.signals.appeared, -self.signals.trend)).astype(np.int32)

    @torch.no_grad()
    def retrieve(
        self, queries: Queries, k: int, seen: Sequences | None = None, allowed: np.ndarray | None = None
    ) -> Lists:
        """The best `k` of the `allowed` items (by default the eligible), less the `seen` (by default the history)."""
        seen = queries.histories if seen is None else seen
        if self.blend is None:
            return self.search.retrieve(queries, k, seen, allowed)
        pool = self.pool(queries, seen, allowed)
        lists = Lists.best(pool.items, self.blend(pool).numpy(force=True), k)
        if k <= _FROM_TOWERS:
            return lists
        # The pool doesn't grow with k, so that a short list is always the start of a longer one.
        rest = self.search.retrieve(queries, k, seen.with_values(pool.items), allowed)
        return lists.followed_by(rest, k)

    def pool(self, queries: Queries, seen: Sequences, allowed: np.ndarray | None = None) -> Pool:
        """The candidates of the towers, the walk and recent popularity, each scored by all of them."""
        search = self.search
        eligible = search.index.eligible if allowed is None else allowed
        users = search.user_vectors(queries, also_now=True)
        trending = self.trending[eligible[self.trending]] if allowed is not None else self._eligible_trending
        offered = [
            search.nearest(queries, users[:, 0], seen, _FROM_TOWERS, allowed),
            search.nearest(queries, users[:, 1], seen, _FROM_TOWERS_NOW, allowed),
            seen.first_absent(trending, _FROM_TREND),
        ]
        items, votes = self.walk.pool(queries.histories, seen, np.hstack(offered), _FROM_WALK, eligible)
        scores = torch.as_tensor(search.scores(users, items))
        chances = scores.clamp(min=-1e9).log_softmax(dim=2).clamp(min=-30).mT.numpy(force=True)
        parts = [chances, np.log(votes + _SMALLEST_VOTE), *self.signals.of(queries, items)]
        return Pool(items, np.concatenate(parts, axis=2, dtype=np.float32), self.signals.of_users(queries))

    @cached_property
    def _eligible_trending(self) -> np.ndarray:
        return self.trending[self.search.index.eligible[self.trending]]
