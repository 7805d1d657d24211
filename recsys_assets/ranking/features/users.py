"""Features of a user. They tell the final ranker which sources to believe."""

import numpy as np

from recsys_assets.dataset.log import DAY, Log
from recsys_assets.dataset.requests import Requests
from recsys_assets.ranking.features.protocol import Columns, feature

_PACE = 5  # events


@feature(of="user")
def activity(log: Log, requests: Requests) -> Columns:
    feedback, now = requests.feedback, requests.now
    known = np.where(feedback.lengths > 0, 1, np.nan)
    days = feedback.times // DAY
    new_day = (np.diff(days, prepend=0) != 0) | (feedback.places_from_end == feedback.lengths[feedback.owners] - 1)
    last = feedback.last_times(0)
    return {
        "hours_away": known * (now - last) / 3600,
        "hours_since_first": known * (now - feedback.first_times(0)) / 3600,
        "items": feedback.sums(feedback.firsts),
        "days": feedback.sums(new_day),
        "hours_of_last_five": known * (last - feedback.newest(_PACE).first_times(0)) / 3600,
    }


@feature(of="user")
def taste(log: Log, requests: Requests) -> Columns:
    """Means over the history, in which recent items count most."""
    histories = requests.histories
    weights = 0.95**histories.places_from_end
    totals = histories.sums(weights).clip(1e-9)
    item_ages = np.log1p((histories.times - log.appeared[histories.values]).clip(0, 2**31) / 3600)
    return {
        "popularity": histories.sums(weights * np.log((log.popularity[histories.values] + 1) / len(log.by_item.times)))
        / totals,
        "item_age": histories.sums(weights * item_ages) / totals,
        "repeat_rate": histories.sums(weights * ~histories.firsts) / totals,
    }
