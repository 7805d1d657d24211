"""UIC at work: a trained model over the items and counts of one log."""

from functools import cached_property

import numpy as np
import torch
from scipy.special import logsumexp

from recsys_assets.dataset.lists import Lists
from recsys_assets.dataset.log import Log, Queries
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.vocabulary import UNKNOWN, take_known
from recsys_assets.retrieval.blend import Blend, Pool
from recsys_assets.retrieval.index import ClusterIndex
from recsys_assets.retrieval.items import ItemSpace
from recsys_assets.retrieval.model import UicModel
from recsys_assets.retrieval.signals import Signals
from recsys_assets.retrieval.towers import NO_WAIT, Towers, UserInputs
from recsys_assets.retrieval.walk import Walk
from recsys_assets.training.weights import restore

_FROM_TOWERS = 200
_FROM_TOWERS_NOW = 60
_FROM_WALK = 80
_FROM_TREND = 60
_PROPOSED_FROM = 128
_SMALLEST_VOTE = 1e-5


class TowerSearch:
    """The towers and their index."""

    @torch.no_grad()
    def __init__(self, towers: Towers, space: ItemSpace, log: Log) -> None:
        self.towers, self.space, self.log = towers, space, log
        self.vectors = towers.item_vectors(space, np.arange(len(space)))
        self.index = ClusterIndex(self.vectors.numpy(), space.clusters, space.interests.shape[1], log.eligible(log.end))
        settings = towers.settings
        self.budget = max(settings.search_at_least, round(settings.search_share * self.index.sizes.sum()))

    @torch.no_grad()
    def user_vectors(self, queries: Queries, *, now: bool = False) -> np.ndarray:
        """For the user's next engagement whenever it comes, or for one `now`, after however long they were away."""
        history, times = queries.recent(self.towers.settings.history)
        waits = queries.now - times[:, 0] if now else np.full(len(queries), NO_WAIT)
        tokens = take_known(self.log.user_tokens, queries.users)
        inputs = UserInputs(history, times, queries.histories.lengths, tokens, waits)
        return self.towers.user_vectors(self.space, None, self.vectors, inputs).numpy()

    @torch.no_grad()
    def nearest(self, users: np.ndarray, seen: Sequences, count: int, allowed: np.ndarray | None = None) -> np.ndarray:
        index = self.index
        if allowed is not None or self.budget >= index.sizes.sum():
            return index.search_all(users, seen, count, index.eligible if allowed is None else allowed)
        per_item = self.towers.cluster_logits(torch.from_numpy(users)).numpy() - np.log(index.sizes.clip(1), dtype="f")
        return index.search(users, per_item, self.budget, seen, count)

    def scores(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """[users, vectors, width] against [users, items], as [users, items, vectors]."""
        vectors = torch.nn.functional.embedding(torch.from_numpy(items.clip(0)), self.vectors)
        return np.where(items[..., None] == UNKNOWN, -np.inf, (vectors @ torch.from_numpy(users).mT).numpy())

    def propose(self, queries: Queries, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw items that the towers favour, from a sample of the catalogue: the ranker's hard negatives."""
        sample = rng.choice(self.log.histories.values, _PROPOSED_FROM)
        # The sample already follows popularity, which the last place of a vector would count again.
        scores = self.user_vectors(queries)[:, :-1] @ self.vectors.numpy()[sample, :-1].T
        return sample[np.argpartition(-scores - rng.gumbel(size=scores.shape), count, axis=1)[:, :count]]

    def retrieve(self, queries: Queries, k: int, seen: Sequences, allowed: np.ndarray | None = None) -> Lists:
        users = self.user_vectors(queries)
        items = self.nearest(users, seen, k, allowed)
        return Lists.best(items, self.scores(users[:, None], items)[..., 0], k)


class Retriever:
    """The log may be newer than the model: items it adds are placed by their text."""

    def __init__(self, model: UicModel, log: Log, text: np.ndarray) -> None:
        self.model, self.log = model, log
        self.space = ItemSpace.of(log, text, model.basis, model.clusters, model.interests)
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
        """The best `k` of the `allowed` items (by default, the eligible) that aren't `seen` (by default, the history)."""
        seen = queries.histories if seen is None else seen
        if self.blend is None:
            return self.search.retrieve(queries, k, seen, allowed)
        pool = self.pool(queries, seen, allowed)
        lists = Lists.best(pool.items, self.blend(pool.items, pool.signals).numpy(), k)
        if k <= _FROM_TOWERS:
            return lists
        # The pool doesn't grow with k, so that a short list is always the start of a longer one.
        rest = self.search.retrieve(queries, k, seen.with_values(pool.items), allowed)
        return lists.followed_by(rest, k)

    def popular(self, k: int) -> Lists:
        """One list, for a user of whom nothing is known. A score is the log of the item's share of the trend."""
        items, trend = self._eligible_trending[None, :k], self.signals.trend + 1e-3
        return Lists.best(items, np.log(trend[items] / trend.sum()), k)

    def pool(self, queries: Queries, seen: Sequences, allowed: np.ndarray | None = None) -> Pool:
        """The candidates of the towers, the walk and recent popularity, each scored by all of them."""
        search = self.search
        eligible = search.index.eligible if allowed is None else allowed
        whenever, now = search.user_vectors(queries), search.user_vectors(queries, now=True)
        trending = self.trending[eligible[self.trending]] if allowed is not None else self._eligible_trending
        offered = [
            search.nearest(whenever, seen, _FROM_TOWERS, allowed),
            search.nearest(now, seen, _FROM_TOWERS_NOW, allowed),
            seen.first_absent(trending, _FROM_TREND),
        ]
        items, votes = self.walk.pool(queries.histories, seen, np.hstack(offered), _FROM_WALK, eligible)
        scores = search.scores(np.stack([whenever, now], axis=1), items).clip(-1e9)
        chances = (scores - logsumexp(scores, axis=1, keepdims=True)).clip(-30)
        parts = [chances, np.log(votes + _SMALLEST_VOTE), *self.signals.of(queries, items)]
        wide = [np.broadcast_to(part, (*items.shape, part.shape[2])) for part in parts]
        return Pool(items, np.concatenate(wide, axis=2, dtype=np.float32))

    @cached_property
    def _eligible_trending(self) -> np.ndarray:
        return self.trending[self.search.index.eligible[self.trending]]
