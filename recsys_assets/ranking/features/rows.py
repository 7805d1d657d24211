"""A row's features, as of the last refresh before it. None can see the row's own label, or anything later."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from recsys_assets.content.basis import TextBasis
from recsys_assets.dataset.log import DAY, NO_TIME, Log
from recsys_assets.dataset.tokens import BUCKETS
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.ranking.features import comparisons
from recsys_assets.ranking.features.comparisons import PRIOR, TYPICAL_RATE
from recsys_assets.ranking.features.exposure import PERIOD, Exposure
from recsys_assets.ranking.features.groups import Groups
from recsys_assets.ranking.features.tallies import TEXT_UNIT, Items, Past

IMPRESSION_WINDOW = 7 * DAY
"""Older impressions are not read, so a snapshot needn't keep them."""
_WINDOWS = np.array([0, PERIOD, DAY, IMPRESSION_WINDOW])
_SPANS = ("in_6_hours", "in_a_day", "in_a_week")
_COUNTED = ("engaged", *(f"{counter}_{span}" for counter in ("engaged", "shown", "click_rate") for span in _SPANS))
NAMES = (*_COUNTED, *comparisons.NAMES)
WIDTH, _COUNTERS = len(NAMES), len(_COUNTED)

_LONGEST_HISTORY = 300
_ROWS_FOR_A_THREAD = 16_384


@dataclass(frozen=True)
class Reference:
    """What is usual, against which a user's taste stands out. It is fixed at training, like a weight."""

    basis: TextBasis
    token_shares: np.ndarray  # [BUCKETS]: of all engagements

    @classmethod
    def of(cls, log: Log, text: np.ndarray) -> "Reference":
        tokens = log.catalogue.tokens
        counts = np.bincount(tokens.ravel(), np.repeat(log.popularity, tokens.shape[1]), BUCKETS)
        return cls(TextBasis.of(text), (counts / log.popularity.sum()).astype(np.float32))


class Features:
    """With no `text`, the features that compare texts are 0."""

    def __init__(self, log: Log, reference: Reference, text: np.ndarray | None) -> None:
        self.log, self.token_shares, self.exposure = log, reference.token_shares, Exposure(log)
        self.times = np.sort(log.by_item.times)
        projected = np.zeros((len(log.items), 0)) if text is None else reference.basis.project(text)
        self.items = Items(
            np.pad(np.rint(projected * TEXT_UNIT).astype(np.int16), [(0, 1), (0, 0)]),
            np.pad(log.catalogue.tokens, [(0, 1), (0, 0)]),
            np.append(log.catalogue.published, NO_TIME),
            np.append(log.first_engaged, log.end),
            log.end,
        )

    def of(self, groups: Groups) -> np.ndarray:
        """[groups, candidates, WIDTH], each of about unit size. It is quickest in order of user and time."""
        features = np.empty((*groups.items.shape, WIDTH), np.float32)
        step = max(1, _ROWS_FOR_A_THREAD // groups.items.shape[1])
        if len(groups) <= step:
            self._fill(groups, features)
        else:
            parts = [slice(start, start + step) for start in range(0, len(groups), step)]
            with ThreadPoolExecutor(torch.get_num_threads()) as pool:
                list(pool.map(lambda part: self._fill(groups.take(part), features[part]), parts))
        return features

    def _fill(self, groups: Groups, features: np.ndarray) -> None:
        items, times = np.array(groups.items, np.int32, order="C"), np.array(groups.times, np.int64, order="C")
        if (groups.refreshes == self.log.end).all():
            features[..., :_COUNTERS] = self._latest_counters[items]
        else:
            features[..., :_COUNTERS] = self._counters(items, groups.refreshes)
        lengths, pasts = groups.lengths.astype(np.int64), (self._history(groups), self._shown(groups))
        comparisons.compare(items, times, groups.refreshes, lengths, *pasts, self.items, self.token_shares, features)

    @cached_property
    def _latest_counters(self) -> np.ndarray:
        """Every item's and then `UNKNOWN`'s, as of the end of the log, which is what serving asks for."""
        return self._counters(np.append(np.arange(len(self.log.items)), UNKNOWN)[None], np.array([self.log.end]))[0]

    def _counters(self, items: np.ndarray, refreshes: np.ndarray) -> np.ndarray:
        items, edges = items[..., None], refreshes[:, None, None] - _WINDOWS
        ever, (shown, clicked) = self.log.by_item.count_before(items, edges), self.exposure.within(items, edges)
        # As shares of all engagements, so that they mean the same when the log grows or a source of events ends.
        totals, bounded = np.searchsorted(self.times, edges), _WINDOWS > 0
        per_event = (1000 / (100 + totals[..., :1] - totals * bounded)).astype(np.float32)
        shares = (ever[..., :1] - ever * bounded).astype(np.float32) * per_event
        rates = (clicked / TYPICAL_RATE + PRIOR) / (shown + PRIOR)
        return np.concatenate([np.log(1 + shares) / 2, np.log(1 + shown) / 2, np.log(rates)], axis=2)

    def _history(self, groups: Groups) -> Past:
        histories = groups.histories
        ends = histories.offsets[groups.owners] + groups.lengths
        spans = np.column_stack([ends - groups.lengths.clip(max=_LONGEST_HISTORY), ends])
        return Past(spans, histories.values, histories.times, np.zeros(0, bool))

    def _shown(self, groups: Groups) -> Past:
        shown, users = self.log.impressions.shown, groups.users[:, None]
        spans = shown.offsets[users] + shown.count_before(users, groups.refreshes[:, None] - [IMPRESSION_WINDOW, 0])
        return Past(spans, shown.values, shown.times, self.log.impressions.clicked)
