"""What the user has done with the item itself."""

import math

import numba
import numpy as np

from recsys_assets.dataset.events import Level
from recsys_assets.dataset.log import DAY
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.ranking.features.protocol import Candidates, Columns, feature

_SUMS = (
    "events",
    "days",
    "labelled",
    "intents",
    "conversions",
    "negatives",
    "quantity",
    "by_visit",
    "by_week",
    "by_month",
)
_EVENTS, _DAYS, _LABELLED, _INTENTS, _CONVERSIONS, _NEGATIVES, _QUANTITY, _BY_VISIT, _BY_WEEK, _BY_MONTH = range(
    len(_SUMS)
)
_LATEST = ("hours_since_last", "hours_since_first", "hours_since_labelled", "visits_since_last", "visits_since_first")
_LAST, _FIRST, _LAST_LABELLED, _LAST_VISIT, _FIRST_VISIT = range(len(_LATEST))
_VISIT_DECAY = 0.8


@feature(of="user_item")
def own(candidates: Candidates) -> Columns:
    """A visit is a day with events. The sums `by_...` count the item's days, fading with visits or with time."""
    requests = candidates.requests
    events = requests.events
    sums, latest = _tally(
        events.offsets, events.values, events.times, events.levels, events.labelled, events.quantities,
        requests.now, candidates.items, len(candidates.log.items),
    )  # fmt: skip
    columns = dict(zip((*_SUMS, *_LATEST), (*sums, *latest), strict=True))
    days, away = columns["days"], columns["hours_since_last"]
    usual_gap = (columns["hours_since_first"] - away) / np.where(days > 1, days - 1, np.nan)
    return columns | {"visit_rate": days / (columns["visits_since_first"] + 2), "overdue": away / usual_gap.clip(1)}


@numba.njit(cache=True, nogil=True)
def _tally(
    offsets: np.ndarray,
    values: np.ndarray,
    times: np.ndarray,
    levels: np.ndarray,
    labelled: np.ndarray,
    quantities: np.ndarray,
    now: np.ndarray,
    items: np.ndarray,
    count: int,
) -> tuple[np.ndarray, np.ndarray]:
    users, candidates = items.shape
    sums = np.zeros((len(_SUMS), users, candidates), np.float32)
    latest = np.full((len(_LATEST), users, candidates), np.nan, np.float32)
    column_of = np.zeros(count + 1, np.int32)  # from 1; the last is `UNKNOWN`'s
    for user in range(users):
        for column in range(candidates):
            column_of[items[user, column]] = column + 1
        column_of[UNKNOWN], visit = 0, 0
        for place in range(offsets[user + 1] - 1, offsets[user] - 1, -1):
            visit += place + 1 < offsets[user + 1] and times[place] // DAY != times[place + 1] // DAY
            column = column_of[values[place]] - 1
            if column < 0:
                continue
            total, when, hours = sums[:, user, column], latest[:, user, column], (now[user] - times[place]) / 3600
            total[_NEGATIVES] += levels[place] == Level.NEGATIVE
            if levels[place] <= 0:
                continue
            if not total[_EVENTS]:
                when[_LAST], when[_LAST_VISIT] = hours, visit
            if labelled[place] and not total[_LABELLED]:
                when[_LAST_LABELLED] = hours
            if when[_FIRST_VISIT] != visit:
                total[_DAYS] += 1
                total[_BY_VISIT] += _VISIT_DECAY**visit
                total[_BY_WEEK] += math.exp(-max(hours, 0) / (24 * 7))
                total[_BY_MONTH] += math.exp(-max(hours, 0) / (24 * 60))
            when[_FIRST], when[_FIRST_VISIT] = hours, visit
            total[_EVENTS] += 1
            total[_LABELLED] += labelled[place]
            total[_INTENTS] += levels[place] == Level.INTENT
            total[_CONVERSIONS] += levels[place] == Level.CONVERSION
            total[_QUANTITY] += quantities[place] if quantities[place] > 0 else 0
        for column in range(candidates):
            column_of[items[user, column]] = 0
    return sums, latest
