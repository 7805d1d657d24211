"""A row's features, as of the last refresh before it. None can see the row's own label, or anything later."""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from recsys_assets.content.basis import TextBasis
from recsys_assets.dataset.log import DAY, NO_TIME, Log
from recsys_assets.dataset.tokens import BUCKETS
from recsys_assets.dataset.vocabulary import UNKNOWN, take_known
from recsys_assets.ranking import tallies
from recsys_assets.ranking.exposure import PERIOD, Exposure
from recsys_assets.ranking.groups import Groups
from recsys_assets.ranking.tallies import Past

IMPRESSION_WINDOW = 7 * DAY
"""Older impressions are not read, so a snapshot needn't keep them."""
WIDTH = 50

_WINDOWS = np.array([0, PERIOD, DAY, IMPRESSION_WINDOW])
_AGE_STARTS = (3600 * np.array([0, 0.25, 0.6, 1.5, 3, 6, 12, 24, 48, 150, 1000, 8000, 80_000])).astype(np.int64)
_AGE_KNOTS = np.log1p(_AGE_STARTS / 3600, dtype=np.float32)
_WAVES = np.array([1, 2], np.float32) * np.float32(2 * np.pi / DAY)
_TYPICAL_RATE, _PRIOR = 0.1, 5  # a smoothed rate starts from this many impressions at the typical one
_TEXTS_COMPARED = 50


@dataclass(frozen=True)
class Reference:
    """What is usual, against which a user's taste stands out. It is fixed at training, like a weight."""

    basis: TextBasis
    token_shares: np.ndarray  # [BUCKETS]: of all engagements

    @classmethod
    def of(cls, log: Log, text: np.ndarray) -> "Reference":
        tokens = log.catalogue.tokens
        counts = np.bincount(tokens.ravel(), np.repeat(log.popularity, tokens.shape[1]), BUCKETS)
        return cls(TextBasis.of(text), (counts / len(log.histories.values)).astype(np.float32))


class Features:
    def __init__(self, log: Log, reference: Reference, text: np.ndarray) -> None:
        self.log, self.token_shares, self.text = log, reference.token_shares, reference.basis.project(text)
        self.exposure = Exposure(log)
        self.times = np.sort(log.histories.times)
        self.first_engaged = log.by_item.first_times(log.end)
        self.own_keys = np.arange(1, len(log.items) + 1, dtype=np.int32)[:, None]

    def of(self, groups: Groups) -> np.ndarray:
        """[groups, candidates, WIDTH], each of about unit size."""
        items = np.ascontiguousarray(groups.items, np.int32)
        published, first = (
            take_known(self.log.catalogue.published, items, NO_TIME),
            take_known(self.first_engaged, items, self.log.end),
        )
        born = tallies.birth(published, first, groups.refreshes[:, None])
        dated = born != NO_TIME
        age = (groups.times - born).clip(0) * dated
        text = functional.embedding(torch.as_tensor(items.clip(0)), torch.as_tensor(self.text))
        text *= torch.as_tensor(items != UNKNOWN)[..., None]
        parts = [
            *self._counters(groups),
            *_timing(groups, age, dated),
            *self._against_history(groups, items, text),
            *self._against_shown(groups, items, text, np.searchsorted(_AGE_STARTS, age, side="right") * dated),
        ]
        features, start = np.full((*items.shape, WIDTH), np.nan, np.float32), 0
        for part in parts:
            columns = part if part.ndim == 3 else part[..., None]
            features[..., start : (start := start + columns.shape[2])] = columns
        return features

    def _counters(self, groups: Groups) -> list[np.ndarray]:
        items, edges = groups.items[..., None], groups.refreshes[:, None, None] - _WINDOWS
        ever, (shown, clicked) = self.log.by_item.count_before(items, edges), self.exposure.within(items, edges)
        # As shares of all engagements, so that they mean the same when the log grows or a source of events ends.
        totals, bounded = np.searchsorted(self.times, edges), _WINDOWS > 0
        shares = 1000 * (ever[..., :1] - ever * bounded) / (100 + totals[..., :1] - totals * bounded)
        return [_count(shares), _count(shown), _rate(clicked, shown)]

    def _against_history(self, groups: Groups, items: np.ndarray, text: torch.Tensor) -> list[np.ndarray]:
        history, tokens = groups.history, self.log.catalogue.tokens
        length = np.count_nonzero(history != UNKNOWN, axis=1)[:, None]
        starts = np.arange(len(history))[:, None] * history.shape[1]
        past = Past(np.hstack([starts, starts + length]), history.ravel(), np.zeros(history.size, bool))
        own_tokens = take_known(tokens, items)
        liked = tallies.by_key(past, tokens, items, BUCKETS)[0]
        lift = np.log((liked + 1) / (length[..., None].astype(np.float32) * self.token_shares[own_tokens] + 1))
        profile = tallies.sums(past, self.text)[0] / (length + 3)
        newest = torch.as_tensor(take_known(self.text, history[:, :_TEXTS_COMPARED]))
        likeness = (text @ newest.mT).clamp_(min=0)
        return [
            _count(groups.lengths[:, None]),
            length == 0,
            _count((groups.times - groups.history_times[:, :1]).clip(0) / 3600) * (length > 0),
            tallies.by_key(past, self.own_keys, items, len(self.own_keys) + 1)[0],
            _mean_over(lift, own_tokens),
            (lift * (own_tokens > 0)).max(axis=2, initial=0),
            np.sqrt(_mean_over(liked, own_tokens) / length.clip(1)),
            5 * _dot(text, profile),
            likeness[..., 0].numpy(force=True),
            2 * likeness.amax(dim=2).numpy(force=True),
            5 * np.sqrt(likeness.square().sum(dim=2).numpy(force=True) / (length.clip(max=_TEXTS_COMPARED) + 3)),
        ]

    def _against_shown(
        self, groups: Groups, items: np.ndarray, text: torch.Tensor, bands: np.ndarray
    ) -> list[np.ndarray]:
        """What the user did with the items they were shown lately, beside their own click rate."""
        impressions, tokens = self.log.impressions, self.log.catalogue.tokens
        edges = groups.refreshes[:, None] - [IMPRESSION_WINDOW, 0]
        spans = (
            impressions.shown.count_before(groups.users[:, None], edges) + impressions.shown.offsets[groups.users, None]
        )
        past = Past(spans, impressions.shown.values, impressions.clicked)
        dates = self.log.catalogue.published, self.first_engaged, self.log.end
        by_band = tallies.by_age(past, impressions.shown.times, *dates, _AGE_STARTS)
        shown, clicked = by_band.sum(axis=2, keepdims=True)
        rate = (clicked + _TYPICAL_RATE * _PRIOR) / (shown + _PRIOR)
        band_shown, band_clicked = np.take_along_axis(by_band, bands[None], axis=2)
        mean_band = by_band @ np.arange(by_band.shape[2], dtype=np.float32)[:, None]
        own_tokens = take_known(tokens, items)
        like_shown, like_clicked = _mean_over(tallies.by_key(past, tokens, items, BUCKETS), own_tokens)
        again = tallies.by_key(past, self.own_keys, items, len(self.own_keys) + 1)[0]
        profiles = tallies.sums(past, self.text)
        leaning = (mean_band[1] - rate * mean_band[0]) / (clicked + 5)
        return [
            _count(shown),
            _rate(clicked, shown),
            _count(again),
            _count(like_shown),
            np.log((like_clicked + 1) / (like_shown * rate + 1)),
            np.log((band_clicked + 2) / (band_shown * rate + 2)),
            leaning,
            leaning * (bands - mean_band[0] / shown.clip(1)) / 2,
            (mean_band[0] / shown.clip(1) - 5) / 2 * (shown > 0),
            5 * _dot(text, profiles[0] / (shown + 10)),
            10 * _dot(text, (profiles[1] - rate * profiles[0]) / (clicked + 10)),
        ]


def _timing(groups: Groups, age: np.ndarray, dated: np.ndarray) -> list[np.ndarray]:
    # A step for each range of ages: for news, the first hours matter as much as all the rest.
    steps = ((np.log1p(age / 3600, dtype=np.float32)[..., None] - _AGE_KNOTS[:-1]) / np.diff(_AGE_KNOTS)).clip(0, 1)
    since_refresh = groups.times - groups.refreshes[:, None]
    angles = (groups.times % DAY).astype(np.float32)[..., None] * _WAVES
    return [steps, dated, dated & (age <= since_refresh), np.sin(angles), np.cos(angles)]


def _count(counts: np.ndarray) -> np.ndarray:
    return np.log1p(counts, dtype=np.float32) / 2


def _rate(clicked: np.ndarray, shown: np.ndarray) -> np.ndarray:
    return np.log((clicked / _TYPICAL_RATE + _PRIOR) / (shown + _PRIOR), dtype=np.float32)


def _mean_over(values: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    present = tokens > 0
    return (values * present).sum(axis=-1) / present.sum(axis=-1, dtype=np.float32).clip(1)


def _dot(text: torch.Tensor, profiles: np.ndarray) -> np.ndarray:
    return (text @ torch.as_tensor(profiles.astype(np.float32))[..., None]).numpy(force=True)
