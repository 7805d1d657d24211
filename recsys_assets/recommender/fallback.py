"""The list for someone of whom nothing is known: what is popular of late, spread over interests."""

import numpy as np

from recsys_assets.dataset.lists import Lists
from recsys_assets.dataset.sequences import Sequences, ranges
from recsys_assets.retrieval.retriever import Retriever

_LATELY = 0.25  # the newest share of all engagements
_HEAD, _FROM_ONE_INTEREST = 10, 2


class Fallback:
    def __init__(self, retriever: Retriever, eligible: np.ndarray) -> None:
        """Only the head of the list is spread: spreading it all costs a third of its NDCG.

        A score is the log of the share of the trend that the item in its place would have had.
        """
        trending, trend, interests = retriever.trending, retriever.signals.trend, retriever.space.clusters
        items = trending[eligible[trending]]
        sizes, places = np.bincount(interests[items]), np.empty(len(items))
        places[np.argsort(interests[items], kind="stable")] = ranges(np.ones_like(sizes), sizes)
        shares = (trend + 1e-3) / (trend + 1e-3).sum()
        self.scores = np.zeros(len(trend), np.float32)
        head = np.flatnonzero(places <= _FROM_ONE_INTEREST)[:_HEAD]
        self.order = np.concatenate([items[head], np.delete(items, head)])
        self.scores[self.order] = np.log(shares[items])
        lately = retriever.log.recent_popularity(_LATELY)
        self.popular = lately > np.median(lately)

    def lists(self, k: int, seen: Sequences, allowed: np.ndarray | None) -> Lists:
        items = seen.first_absent(self.order if allowed is None else self.order[allowed[self.order]], k)
        return Lists.best(items, self.scores[items], k)
