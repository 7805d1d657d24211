import numpy as np
import pandas as pd
import pytest

from recsys_assets.ingest import holding
from recsys_assets.ingest.load import Intake, load_table
from recsys_assets_tests.defs.days import LOG, days, planted_log

PAST, DAY, RNG = days(1, 12), days(13), np.random.default_rng(0)
SCRAMBLED = dict(zip(LOG.item_id.unique(), RNG.permutation(LOG.item_id.unique()), strict=True))
ITEMS = pd.DataFrame({"item_id": sorted(SCRAMBLED)}).assign(
    title=lambda items: "The " + items.item_id, in_stock=1, price=RNG.integers(5, 50, len(SCRAMBLED)), brand="a"
)
USERS = pd.DataFrame({"user_id": LOG.user_id.unique()}).assign(
    age=RNG.integers(18, 70, 400), country=RNG.choice(["dk", "se", "no"], 400)
)


def crowd(times):
    """The same day, with each user cloned."""
    return pd.concat([DAY.assign(user_id=DAY.user_id + "+" * copy) for copy in range(times)])


def busy_day(times, day=13):
    """The usual users and many more, who all have the usual tastes."""
    log = planted_log(days=1, users=400 * times, seed=day)
    return log.assign(timestamp=log.timestamp + pd.Timedelta(days=day - 1))


def abroad(rows, *columns):
    return rows.assign(**{column: "de-" + rows[column] for column in columns})


def shuffled(rows, *columns):
    return rows.assign(**{column: RNG.permutation(rows[column]) for column in columns})


def send(warehouse, name="next", toml="", **tables):
    """Drop the files in, load as a run does, and give the reasons of all that is quarantined."""
    for kind, rows in tables.items():
        warehouse.file(f"raw/{kind}/{name}.csv", rows.to_csv(index=False))
    for kind in ("events", "items", "users"):
        load_table(warehouse.db, warehouse.raw, kind, warehouse.settings(toml), Intake(screened=True))
    return [batch["reason"] for batch in holding.listing(warehouse.db) if batch["state"] == "quarantined"]


SALE = busy_day(14)
BROKEN = {
    "cloned users": ("copies of each other", crowd(15)),
    "cloned users at other times": (
        "copies of each other",
        pd.concat(
            DAY[::3].assign(user_id=DAY.user_id + "+" * n, timestamp=DAY.timestamp + pd.Timedelta(seconds=n))
            if single
            else DAY.assign(user_id=DAY.user_id + "-" * n)
            for n in range(1, 15)
            for single in (True, False)
        ),
    ),
    "repeated rows of guests": ("duplicated", pd.concat([DAY.assign(user_id="guest")] * 15)),
    "no users": ("no user or the same", DAY.assign(user_id="null")),
    "one user": ("no user or the same", DAY.assign(user_id="user-001")),
    "repeated rows": (
        "duplicated",
        pd.concat([DAY.assign(timestamp=DAY.timestamp + pd.Timedelta(seconds=n)) for n in range(15)]),
    ),
    "all history with today's date": (
        "duplicated",
        PAST.assign(timestamp=pd.Timestamp("2024-03-13 02:00:01")),
    ),
    "a bot": ("bots", pd.concat([DAY, SALE.assign(user_id="bot", item_id=[f"x{n}" for n in range(len(SALE))])])),
    "a shuffled flood": ("shuffled", shuffled(SALE, "item_id")),
    "a random flood": ("Volume", SALE.assign(item_id=RNG.choice(ITEMS.item_id, len(SALE)))),
    "other item ids": ("item ids were seen before", abroad(DAY, "item_id")),
    "other user ids": ("user ids were seen before", abroad(days(13, 15), "user_id")),
    "scrambled": ("scrambled", DAY.assign(item_id=DAY.item_id.map(SCRAMBLED))),
    "shuffled": ("shuffled", shuffled(DAY, "item_id")),
    "no times": ("has none", DAY.drop(columns="timestamp")),
    "no items": ("item_id", DAY.drop(columns="item_id")),
}
ORDINARY = {
    "next day": (PAST, DAY),
    "quiet day": (PAST, DAY[:20]),
    "after a gap": (PAST, days(18)),
    "late day": (pd.concat([days(1, 8), days(10, 13)]), days(9)),
    "back-fill": (days(12, 20), days(1, 11)),
    "all after a sample": (LOG.sample(200, random_state=0), LOG),
    "weeks after a small start": (days(1, 6)[::20], days(7, 20)),
    "other users": (LOG[LOG.user_id < "user-200"], LOG[LOG.user_id >= "user-200"]),
}
ON_OFFER = np.where(RNG.random(len(SALE)) < 0.8, RNG.choice(ITEMS.item_id[::20], len(SALE)), SALE.item_id)
NEW_ITEMS = abroad(ITEMS, "item_id")
UNUSUAL = {
    "sale": ({"events": SALE}, days(14)),
    "sale of a few items": ({"events": SALE.assign(item_id=ON_OFFER)}, days(14)),
    "smaller sale of a few items": ({"events": SALE.assign(item_id=ON_OFFER).query("user_id < 'user-25'")}, days(14)),
    "relaunch": (
        {"events": abroad(DAY, "item_id"), "items": pd.concat([ITEMS.assign(in_stock=0), NEW_ITEMS])},
        abroad(days(14), "item_id"),
    ),
    "new country": ({"events": abroad(SALE, "item_id", "user_id"), "items": NEW_ITEMS}, days(14)),
    "new country, same items": (
        {"events": abroad(busy_day(2), "user_id"), "users": abroad(busy_day(2), "user_id")[["user_id"]]},
        days(14),
    ),
}
BROKEN_LISTINGS = {
    "nothing in stock": ("Availability", "items", ITEMS.assign(in_stock=0)),
    "hardly anything in stock": ("Availability", "items", ITEMS.assign(in_stock=(ITEMS.index < 9).astype(int))),
    "nothing released": ("Availability", "items", ITEMS.assign(release_date="2199-01-01")),
    "no prices": ("price column", "items", ITEMS.assign(price=0)),
    "sizes for titles": ("few values in the title", "items", ITEMS.assign(title=[*"SML"] * 80)),
    "no titles": ("empties the title", "items", ITEMS.assign(title=None)),
    "one title": ("one value in the title", "items", ITEMS.assign(title="untitled")),
    "shuffled titles": ("shuffles the title", "items", shuffled(ITEMS, "title")),
    "other ids": ("new item ids", "items", NEW_ITEMS),
    "empty users": ("empties", "users", USERS.assign(age=None, country=None)),
    "shuffled users": ("shuffles", "users", shuffled(USERS, "user_id")),
}
ORDINARY_LISTINGS = {
    "half is sold out": ("items", ITEMS.assign(in_stock=ITEMS.index % 2)),
    "new prices": ("items", shuffled(ITEMS, "price")),
    "translated": ("items", ITEMS.assign(title="Der " + ITEMS.item_id)),
    "a few delisted": ("items", ITEMS[:30].assign(in_stock=0)),
    "a year older": ("users", USERS.assign(age=USERS.age + 1)),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_batch_never_reaches_the_tables(warehouse, case):
    fault, rows = BROKEN[case]
    send(warehouse, "first", events=PAST)
    [reason] = send(warehouse, events=rows)
    assert fault in reason
    assert len(warehouse.values("user_id")) == len(PAST)


def test_a_batch_that_lost_its_event_types_is_quarantined(warehouse):
    shown = [PAST.assign(event=event, request_id=number) for number, event in enumerate(["click", *["impression"] * 3])]
    send(warehouse, "first", events=pd.concat(shown))
    [reason] = send(warehouse, events=crowd(4))
    assert "no event types" in reason


@pytest.mark.parametrize("case", ORDINARY)
def test_an_ordinary_batch_passes(warehouse, case):
    first, second = ORDINARY[case]
    assert send(warehouse, "first", events=first) == send(warehouse, events=second) == []
    assert len(warehouse.values("user_id")) == len(pd.concat(ORDINARY[case]).drop_duplicates())


@pytest.mark.parametrize("case", UNUSUAL)
def test_an_unusual_but_real_day_passes_and_so_does_the_next(warehouse, case):
    files, next_day = UNUSUAL[case]
    send(warehouse, "first", events=PAST, items=ITEMS)
    assert send(warehouse, **files) == []
    assert send(warehouse, "later", events=next_day) == []


def test_a_catalogue_does_not_vouch_for_a_shuffled_flood(warehouse):
    send(warehouse, "first", events=PAST, items=ITEMS)
    reasons = send(warehouse, events=abroad(shuffled(SALE, "item_id"), "item_id"), items=NEW_ITEMS[["item_id"]])
    assert len(reasons) == 1 and "shuffled" in reasons[0]


def test_a_catalogue_that_comes_late_lets_its_events_in(warehouse):
    send(warehouse, "first", events=PAST, items=ITEMS)
    assert send(warehouse, events=abroad(DAY, "item_id"))
    assert send(warehouse, items=NEW_ITEMS) == []
    assert len(warehouse.values("user_id")) == len(days(1, 13))


@pytest.mark.parametrize("case", BROKEN_LISTINGS)
def test_a_broken_catalogue_or_user_file_changes_nothing(warehouse, case):
    fault, kind, rows = BROKEN_LISTINGS[case]
    send(warehouse, "first", events=PAST, items=ITEMS, users=USERS)
    before = warehouse.rows("*", kind)
    [reason] = send(warehouse, **{kind: rows})
    assert fault in reason
    assert warehouse.rows("*", kind) == before


def test_a_complete_catalogue_is_judged_with_all_its_parts(warehouse):
    complete = "items.complete = true"
    send(warehouse, "first", complete, events=PAST, items=ITEMS)
    for part in range(6):
        warehouse.file(f"raw/items/part-{part}.csv", ITEMS[part::6].to_csv(index=False))
    assert send(warehouse, toml=complete) == []
    [reason] = send(warehouse, "cut-short", complete, items=ITEMS[:9])
    assert "leave 9 items" in reason


def test_a_first_catalogue_cannot_delist_the_whole_log(warehouse):
    send(warehouse, "first", events=PAST)
    [reason] = send(warehouse, items=ITEMS.assign(in_stock=0))
    assert "leave 0 items" in reason


@pytest.mark.parametrize("case", ORDINARY_LISTINGS)
def test_an_ordinary_catalogue_or_user_file_passes(warehouse, case):
    send(warehouse, "first", events=PAST, items=ITEMS, users=USERS)
    assert send(warehouse, **dict([ORDINARY_LISTINGS[case]])) == []


def test_new_settings_give_a_quarantined_file_another_try(warehouse):
    send(warehouse, "first", events=PAST)
    assert send(warehouse, events=DAY.rename(columns={"user_id": "who"}))
    assert warehouse.load(toml='events.user_id = "who"').rows == len(days(1, 13))


def test_dropping_a_batch_keeps_the_rows_that_another_repeats(warehouse):
    warehouse.send(days(1, 2).to_csv(index=False), name="first.csv")
    warehouse.send(days(2, 3).to_csv(index=False), name="second.csv")
    holding.drop(warehouse.db, warehouse.raw, "first.csv")
    assert warehouse.load().rows == len(days(2, 3))
    holding.release(warehouse.db, warehouse.raw, "first.csv")
    assert warehouse.load().rows == len(days(1, 3))
