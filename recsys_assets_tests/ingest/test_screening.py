import numpy as np
import pandas as pd
import pytest

from recsys_assets.ingest import holding
from recsys_assets.ingest.load import Intake, load_events
from recsys_assets_tests.defs.days import LOG, days

DAY, RNG = days(13), np.random.default_rng(0)
SCRAMBLED = dict(zip(LOG.item_id.unique(), RNG.permutation(LOG.item_id.unique()), strict=True))


def crowd(times):
    """The same day, with so many times the users."""
    return pd.concat([DAY.assign(user_id=DAY.user_id + "+" * copy) for copy in range(times)])


def screen(warehouse, first, second, toml=""):
    warehouse.add(first)
    second.to_csv(warehouse.raw / "events/next.csv", index=False)
    load_events(warehouse.db, warehouse.raw, warehouse.settings(toml), Intake(screened=True))
    return [batch["reason"] for batch in holding.listing(warehouse.db) if batch["state"] == "quarantined"]


BROKEN = {
    "Volume": crowd(15),
    "item ids were seen before": DAY.assign(item_id="sku:" + DAY.item_id),
    "user ids were seen before": days(13, 15).assign(user_id=lambda log: "id:" + log.user_id),
    "scrambled": DAY.assign(item_id=DAY.item_id.map(SCRAMBLED)),
    "shuffled": DAY.assign(item_id=RNG.permutation(DAY.item_id)),
    "in the future": DAY.assign(timestamp=DAY.timestamp + pd.DateOffset(years=100)),
    "has none": DAY.drop(columns="timestamp"),
    "item_id": DAY.drop(columns="item_id"),
}
ORDINARY = {
    "next day": (days(1, 12), DAY),
    "quiet day": (days(1, 12), DAY[:20]),
    "busy day": (days(1, 12), crowd(4)),
    "after a gap": (days(1, 12), days(18)),
    "late day": (pd.concat([days(1, 8), days(10, 13)]), days(9)),
    "back-fill": (days(12, 20), days(1, 11)),
    "all after a sample": (LOG.sample(200, random_state=0), LOG),
    "weeks after a small start": (days(1, 6)[::20], days(7, 20)),
    "other users": (LOG[LOG.user_id < "user-200"], LOG[LOG.user_id >= "user-200"]),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_batch_never_reaches_the_tables(warehouse, fault):
    [reason] = screen(warehouse, days(1, 12), BROKEN[fault])
    assert fault in reason
    assert len(warehouse.values("user_id")) == len(days(1, 12))


def test_a_batch_that_lost_its_event_types_is_quarantined(warehouse):
    shown = [
        days(1, 12).assign(event=event, request_id=number)
        for number, event in enumerate(["click", *["impression"] * 3])
    ]
    [reason] = screen(warehouse, pd.concat(shown), crowd(4))
    assert "no event types" in reason


@pytest.mark.parametrize("case", ORDINARY)
def test_an_ordinary_batch_passes(warehouse, case):
    assert screen(warehouse, *ORDINARY[case]) == []
    assert len(warehouse.values("user_id")) == len(pd.concat(ORDINARY[case]).drop_duplicates())


def test_new_settings_give_a_quarantined_file_another_try(warehouse):
    assert screen(warehouse, days(1, 12), DAY.rename(columns={"user_id": "who"}))
    assert warehouse.load(toml='events.user_id = "who"').rows == len(days(1, 13))


def test_dropping_a_batch_keeps_the_rows_that_another_repeats(warehouse):
    warehouse.send(days(1, 2).to_csv(index=False), name="first.csv")
    warehouse.send(days(2, 3).to_csv(index=False), name="second.csv")
    holding.drop(warehouse.db, "first.csv")
    assert warehouse.load().rows == len(days(2, 3))
    holding.release(warehouse.db, "first.csv")
    assert warehouse.load().rows == len(days(1, 3))
