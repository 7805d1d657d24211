"""Lists that are the same for everyone: what is popular of late."""

import math

import numpy as np

from recsys_assets.dataset.lists import Lists
from recsys_assets.dataset.log import NO_TIME, Log
from recsys_assets.dataset.requests import Requests
from recsys_assets.dataset.sequences import Sequences, ranges
from recsys_assets.errors import RecsysError

_FADINGS = (0.003, 0.015, 0.06, 0.25)  # fractions of the log in which an engagement's weight falls by e
_LATELY = 0.25  # the newest fraction of all engagements
_HOUR = 3600
_HEAD, _FROM_ONE_INTEREST = 10, 2


class Popular:
    def __init__(self, log: Log, interests: np.ndarray) -> None:
        """A score is the log of the fraction of the trend that the item in its place has."""
        trend = np.average([log.trend(fading) for fading in _FADINGS], axis=0, weights=np.sqrt(_FADINGS))
        self.log = log
        self.order = np.lexsort((-log.appeared, -trend)).astype(np.int32)
        self.scores = np.log(trend + 1e-9, dtype=np.float32)
        # Only the head of a stranger's list is spread over interests: spreading it all costs a third of its NDCG.
        items = np.flatnonzero(log.eligible(log.end)[self.order])
        labels, places = interests[self.order[items]], np.empty(len(items))
        sizes = np.bincount(labels)
        places[np.argsort(labels, kind="stable")] = ranges(np.ones_like(sizes), sizes)
        head = items[places <= _FROM_ONE_INTEREST][:_HEAD]
        self.spread_order = np.concatenate([self.order[head], np.delete(self.order, head)])
        self.spread_scores = np.empty_like(self.scores)
        self.spread_scores[self.spread_order] = self.scores[self.order]
        lately = log.recent_popularity(_LATELY)
        self.is_popular = lately > np.median(lately)

    def trending(self, k: int, excluded: Sequences, allowed: np.ndarray) -> Lists:
        items = excluded.first_absent(self.order[allowed[self.order]], k)
        return Lists.best(items, self.scores[items], k)

    def within(self, hours: float, requests: Requests, k: int, allowed: np.ndarray) -> Lists:
        """By engagements in the hours before each request or, if that is earlier, before the end of the log."""
        if not self.log.timed:
            raise RecsysError("The log has no times, so a trending list can have no window.")
        by_item, items = self.log.by_item, self.order[allowed[self.order]]
        lists, ends = Lists.empty(len(requests), k), np.minimum(requests.now, self.log.end)
        for end in np.unique(ends):
            start = max(end - hours * _HOUR, NO_TIME)
            counts = np.zeros(len(allowed))
            counts[items] = by_item.count_before(items, end) - by_item.count_before(items, math.ceil(start))
            ranking = items[np.argsort(-counts[items], kind="stable")[: np.count_nonzero(counts)]]
            rows = np.flatnonzero(ends == end)
            found = requests.excluded.take(rows).first_absent(ranking, k)
            best = Lists.best(found, np.log(counts[found].clip(1)), k)
            lists.items[rows], lists.scores[rows] = best.items, best.scores
        return lists

    def spread(self, k: int, excluded: Sequences, allowed: np.ndarray) -> Lists:
        """For someone of whom nothing is known."""
        items = excluded.first_absent(self.spread_order[allowed[self.spread_order]], k)
        return Lists.best(items, self.spread_scores[items], k)
