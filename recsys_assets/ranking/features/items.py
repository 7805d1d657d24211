"""Features of an item: how popular it is, with whom, how it is received, and how old it is.

Counts are fractions of the log's, so that they mean the same when it grows.
"""

import numpy as np

from recsys_assets.dataset.events import Level
from recsys_assets.dataset.log import DAY, NO_TIME, Log
from recsys_assets.ranking.features.protocol import Candidates, Columns, feature

_FADINGS = (0.001, 0.004, 0.015, 0.06, 0.25)  # fractions of the log in which an engagement's weight falls by e
_SHRINKAGE = 5  # events
_AROUND = np.array([-0.02, 0, 0.005, 0.04])  # as fractions of the log


@feature(of="item")
def trend(log: Log) -> Columns:
    trends = {f"{fading:.1%}": log.trend(fading) for fading in _FADINGS}
    floor = 1 / log.popularity.sum()
    return trends | {
        "all": log.popularity * floor,
        "rising": (trends["1.5%"] + 10 * floor) / (trends["25.0%"] + 10 * floor),
        "rising_fast": (trends["0.4%"] + 50 * floor) / (trends["6.0%"] + 50 * floor),
    }


@feature(of="item")
def audience(log: Log) -> Columns:
    """Newcomers and regulars choose different items, and some items are chosen again and again."""
    histories = log.histories
    returning = histories.times - histories.first_times(0)[histories.owners] > DAY
    age = 1 - log.share_before(histories.times)
    per_user = 1 / np.sqrt(histories.lengths[histories.owners])

    def fraction(weights: np.ndarray) -> np.ndarray:
        return np.bincount(histories.values, weights, len(log.items)) / max(weights.sum(), 1e-9)

    return {
        "returning": fraction(returning * np.exp(-age / 0.06)),
        "returning_lately": fraction(returning * np.exp(-age / 0.01)),
        "discovering": fraction(histories.firsts * per_user * np.exp(-age / 0.03)),
        "labelled": fraction(histories.labelled * histories.strengths**2 * np.exp(-age / 0.06)),
        "returning_rate": _mean(log, histories.values, returning),
        "repeat_rate": _mean(log, histories.values, ~histories.firsts),
        "history_length": _mean(log, histories.values, np.log(histories.lengths[histories.owners])),
    }


@feature(of="item")
def reception(log: Log) -> Columns:
    events = log.events
    rated = ~np.isnan(events.ratings)
    return {
        "rating": _mean(log, events.values[rated], events.ratings[rated]),
        "negative_rate": _mean(log, events.values, events.levels == Level.NEGATIVE),
        "conversion_rate": _mean(log, events.values, events.levels == Level.CONVERSION),
    }


@feature(of="item")
def hours_since_last_engagement(log: Log) -> np.ndarray:
    return np.where(log.popularity > 0, (log.end - log.by_item.last_times(0)) / 3600, np.nan)


@feature(of="user_item")
def age(candidates: Candidates) -> Columns:
    """Since the item appeared: until the request, and until the user's last visit."""
    requests, appeared = candidates.requests, candidates.log.appeared[candidates.items]
    appeared = np.where(appeared == NO_TIME, np.nan, appeared)
    return {
        "hours": (requests.now[:, None] - appeared) / 3600,
        "hours_at_last_visit": (requests.events.last_times(candidates.log.end)[:, None] - appeared) / 3600,
    }


@feature(of="user_item")
def popularity_at_last_visit(candidates: Candidates) -> Columns:
    """What was popular then, the user has probably passed over. What rose just after, they have missed."""
    log = candidates.log
    last = candidates.requests.events.last_times(log.end)[:, None]
    fractions = log.share_before(last) + _AROUND
    edges = np.where(fractions >= 1, log.end, np.where(_AROUND == 0, last, log.time_at(fractions)))
    counts = log.by_item.count_before(candidates.items[..., None], edges[:, None]) / np.float32(len(log.by_item.times))
    before, then, soon, later = np.moveaxis(counts, 2, 0)
    return {"before": then - before, "just_after": soon - then, "after": later - then}


def _mean(log: Log, items: np.ndarray, values: np.ndarray) -> np.ndarray:
    """By item, shrunk towards the mean of all."""
    prior = values.mean() if len(values) else 0
    totals, counts = (np.bincount(items, weights, len(log.items)) for weights in (values, None))
    return (totals + _SHRINKAGE * prior) / (counts + _SHRINKAGE)
