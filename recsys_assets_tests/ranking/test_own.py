from dataclasses import replace

import numpy as np
import pytest

from recsys_assets.dataset.events import DAY, Level
from recsys_assets.ranking.features.own import own
from recsys_assets.ranking.features.protocol import Candidates


def plain_own(events, item, now):
    """One user's features of one item."""
    its = events.values == item
    positive, days = its & (events.levels > 0), events.times // DAY
    hours, visits = (now - events.times) / 3600, np.unique(-days, return_inverse=True)[1]  # visit 0 is the newest
    each_day = [np.flatnonzero(positive & (days == day))[-1] for day in np.unique(days[positive])]

    def least(values):
        return min(values, default=np.nan)

    return {
        "events": positive.sum(),
        "days": len(each_day),
        "labelled": (positive & events.labelled).sum(),
        "intents": (its & (events.levels == Level.INTENT)).sum(),
        "conversions": (its & (events.levels == Level.CONVERSION)).sum(),
        "negatives": (its & (events.levels == Level.NEGATIVE)).sum(),
        "quantity": np.nansum(events.quantities[positive]),
        "by_visit": (0.8 ** visits[each_day]).sum(),
        "by_week": np.exp(-hours[each_day] / (24 * 7)).sum(),
        "by_month": np.exp(-hours[each_day] / (24 * 60)).sum(),
        "hours_since_last": least(hours[positive]),
        "hours_since_first": -least(-hours[positive]),
        "hours_since_labelled": least(hours[positive & events.labelled]),
        "visits_since_last": least(visits[positive]),
        "visits_since_first": -least(-visits[positive]),
    }


def test_own_features_equal_plain_sums_over_the_users_events(shop):
    log = shop.log
    requests = log.requests(log.users.rows(["user-1", "daily", "regretful", "stranger", "cook", "user-3"]))
    requests = replace(requests, events=replace(requests.events, labelled=requests.events.levels == Level.INTENT))
    items = np.tile(np.unique(requests.events.values), (len(requests), 1))
    found = own(Candidates(log, requests, items, None))
    for row, column in np.ndindex(items.shape):
        expected = plain_own(requests.events.take(np.array([row])), items[row, column], log.end)
        assert {name: found[name][row, column] for name in expected} == pytest.approx(expected, 1e-4, nan_ok=True)
