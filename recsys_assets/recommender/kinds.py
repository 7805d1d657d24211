"""The kinds of list, for one batch of requests."""

from functools import cached_property

import numpy as np

from recsys_assets.dataset.lists import Lists
from recsys_assets.dataset.log import NO_TIME, Log
from recsys_assets.dataset.requests import Requests
from recsys_assets.dataset.vocabulary import take_known
from recsys_assets.recommender.pipeline import Pipeline, Stage, distinct
from recsys_assets.recommender.popular import Popular
from recsys_assets.recommender.request import ListKind

_NEW_FRACTION, _FEWEST_NEW = 0.05, 50  # of the eligible items
_MOST_OWN_ITEMS = 2000


class Kinds:
    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline, self.log = pipeline, pipeline.log

    @cached_property
    def popular(self) -> Popular:
        return Popular(self.log, self.pipeline.search.space.clusters)

    def lists(
        self, kind: ListKind, requests: Requests, k: int, stage: Stage, allowed: np.ndarray, window: float | None = None
    ) -> Lists:
        if window is not None:
            return self.popular.within(window, requests, k, allowed)
        if kind == "trending":
            return self.popular.trending(k, requests.excluded, allowed)
        if kind == "again":
            own = distinct(requests.recent(_MOST_OWN_ITEMS)[0], requests.excluded, allowed)
            return Lists.best(own, self.pipeline.scores(requests, own, stage), k)
        return self._for_you(
            requests, k, stage, allowed & newest_items(self.log, requests.now.max()) if kind == "new" else allowed
        )

    def strangers(self, requests: Requests) -> np.ndarray:
        """Those of whom nothing is known: no feedback, no profile and no context."""
        described = take_known(self.log.user_tokens, requests.users).any(axis=1) | requests.context.any(axis=1)
        return (requests.feedback.lengths == 0) & ~(described & self.pipeline.reads_profiles)

    def _for_you(self, requests: Requests, k: int, stage: Stage, allowed: np.ndarray) -> Lists:
        known = np.flatnonzero(~self.strangers(requests))
        if len(known) == len(requests):
            return self.pipeline.rank(requests, k, stage, allowed)
        lists = self.popular.spread(k, requests.excluded, allowed)
        if len(known):
            personal = self.pipeline.rank(requests.take(known), k, stage, allowed)
            lists.items[known], lists.scores[known] = personal.items, personal.scores
        return lists


def newest_items(log: Log, now: int) -> np.ndarray:
    """A mask of the items that count as new."""
    appeared = log.appeared
    dates = np.sort(appeared[log.eligible(now) & (appeared != NO_TIME)])
    return appeared >= dates[-max(_FEWEST_NEW, round(_NEW_FRACTION * len(dates))) :].min(initial=now)
