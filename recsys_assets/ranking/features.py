"""A row's counters, as of the last refresh before it. None can see the row's own label, or anything later."""

import numba
import numpy as np

from recsys_assets.dataset.log import DAY, NO_TIME, Log
from recsys_assets.dataset.tokens import BUCKETS
from recsys_assets.dataset.vocabulary import UNKNOWN, take_known
from recsys_assets.ranking.groups import Groups

IMPRESSION_WINDOW = 7 * DAY
"""Older impressions are not read, so a snapshot needn't keep them."""

_WINDOWS = np.array([0, DAY // 4, DAY, IMPRESSION_WINDOW])
_AGE_KNOTS = np.log(3600 * np.array([0.1, 0.25, 0.5, 1, 2, 4, 8, 16, 32, 72, 240, 1000, 8000, 80_000], np.float32))
_WAVES = np.array([1, 2], np.float32) * 2 * np.pi / DAY
_PRIOR = 5.0  # impressions' worth of the overall rate in a smoothed rate
WIDTH = 48


class Features:
    def __init__(self, log: Log) -> None:
        self.log = log
        impressions, count = log.impressions, len(log.items)
        self.shown = impressions.shown.transposed(count)
        self.clicked = impressions.shown.where(impressions.clicked).transposed(count)
        self.times = np.sort(log.histories.times)
        self.first_engaged = log.by_item.first_times(log.end)

    def of(self, groups: Groups) -> np.ndarray:
        """[groups, candidates, WIDTH], each of about unit size."""
        parts = [*self._of_items(groups), *self._of_time(groups), *self._of_users(groups)]
        wide = [np.broadcast_to(part, (*groups.items.shape, part.shape[2])) for part in parts]
        return np.concatenate(wide, axis=2, dtype=np.float32)

    def _of_items(self, groups: Groups) -> list[np.ndarray]:
        items, edges = groups.items[..., None], groups.refreshes[:, None, None] - _WINDOWS
        ever, shown, clicked = (
            side.count_before(items, edges) for side in (self.log.by_item, self.shown, self.clicked)
        )
        engaged, shown, clicked = (counts[..., :1] - counts[..., 1:] for counts in (ever, shown, clicked))
        # As shares of all engagements, so that they mean the same when the log grows or a source of events ends.
        totals = np.searchsorted(self.times, edges)
        shares = (
            1000 * np.concatenate([ever[..., :1], engaged], axis=2) / (100 + totals[..., :1] - totals * (_WINDOWS > 0))
        )
        return [_count(shares), _count(shown), _rate(clicked, shown)]

    def _of_time(self, groups: Groups) -> list[np.ndarray]:
        published = take_known(self.log.catalogue.published, groups.items, NO_TIME)
        first = take_known(self.first_engaged, groups.items, self.log.end)
        born = np.where(published != NO_TIME, published, np.where(first < groups.refreshes[:, None], first, NO_TIME))
        age = np.log(np.maximum(groups.times - born, 1), dtype=np.float32)[..., None]
        known = (born != NO_TIME)[..., None]
        # A step for each range of ages: for news, the first hours matter as much as all the rest.
        steps = ((age - _AGE_KNOTS[:-1]) / np.diff(_AGE_KNOTS)).clip(0, 1) * known
        angles = (groups.times % DAY).astype(np.float32)[..., None] * _WAVES
        born_angles = (born % DAY).astype(np.float32)[..., None] * _WAVES
        fresh = (born >= groups.refreshes[:, None])[..., None]
        waves = [np.sin(angles), np.cos(angles), np.sin(born_angles) * known, np.cos(born_angles) * known]
        return [steps, known, fresh, *waves]

    def _of_users(self, groups: Groups) -> list[np.ndarray]:
        impressions = self.log.impressions
        shown = impressions.shown
        window = shown.count_before(groups.users[:, None], groups.refreshes[:, None] - [IMPRESSION_WINDOW, 0])
        window = window + shown.offsets[groups.users, None]
        tallies = _tally(
            window, shown.values, impressions.clicked, impressions.requests, self.log.catalogue.tokens,
            np.ascontiguousarray(groups.history), np.ascontiguousarray(groups.items),
        )  # fmt: skip
        (all_shown, all_clicked, requests, again, like_shown, like_clicked, engaged, liked, most_liked) = np.split(
            tallies, 9, axis=2
        )
        present = np.count_nonzero(groups.history != UNKNOWN, axis=1)[:, None, None]
        away = np.where(present > 0, (groups.times - groups.history_times[:, :1])[..., None], 0)
        own_rate = (all_clicked + 0.1 * _PRIOR) / (all_shown + _PRIOR)
        return [
            _count(groups.lengths[:, None, None]),
            _count(away.clip(0) / 3600),
            _count(all_shown),
            _rate(all_clicked, all_shown),
            _count(all_shown / requests.clip(1)),
            _count(again),
            again > 0,
            engaged,
            _count(like_shown),
            _count(like_clicked),
            np.log((like_clicked + 1) / (like_shown * own_rate + 1)),
            np.sqrt(liked / present.clip(1)),
            np.sqrt(most_liked / present.clip(1)),
            _count(liked),
            present == 0,
        ]


def _count(counts: np.ndarray) -> np.ndarray:
    return np.log1p(counts, dtype=np.float32) / 2


def _rate(clicked: np.ndarray, shown: np.ndarray) -> np.ndarray:
    return np.log((clicked + 0.1 * _PRIOR) / (shown + _PRIOR) / 0.1, dtype=np.float32)


@numba.njit(cache=True, nogil=True)
def _tally(
    window: np.ndarray,
    shown: np.ndarray,
    clicked: np.ndarray,
    requests: np.ndarray,
    tokens: np.ndarray,
    history: np.ndarray,
    items: np.ndarray,
) -> np.ndarray:
    """What each group's user was shown and engaged with: in all, of this very item, and of items with its tokens."""
    tallies = np.zeros((items.shape[0], items.shape[1], 9), np.float32)
    by_token = np.zeros((BUCKETS, 3), np.float32)  # shown, clicked, in the history
    for group in range(len(items)):
        first, last = window[group]
        for sign in (1, -1):  # the second pass leaves `by_token` empty
            for place in range(first, last):
                for token in tokens[shown[place]]:
                    by_token[token, 0] += sign
                    by_token[token, 1] += sign * clicked[place]
            for item in history[group]:
                if item != UNKNOWN:
                    for token in tokens[item]:
                        by_token[token, 2] += sign
            if sign < 0:
                break
            tallies[group, :, 0], tallies[group, :, 1] = last - first, clicked[first:last].sum()
            if last > first:
                tallies[group, :, 2] = 1 + (requests[first + 1 : last] != requests[first : last - 1]).sum()
            for column, item in enumerate(items[group]):
                if item == UNKNOWN:
                    continue
                row, again, engaged, count = tallies[group, column], 0, 0, 0
                for place in range(first, last):
                    again += shown[place] == item
                for other in history[group]:
                    engaged += other == item
                for token in tokens[item]:
                    if token:
                        count += 1
                        row[4] += by_token[token, 0]
                        row[5] += by_token[token, 1]
                        row[7] += by_token[token, 2]
                        row[8] = max(row[8], by_token[token, 2])
                for mean in (4, 5, 7):
                    row[mean] /= max(count, 1)
                row[3], row[6] = again, engaged
    return tallies
