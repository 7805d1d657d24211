"""Planted tables: a static quality, a price and a brand drive sales, and each item also has a trend of its own."""

import duckdb
import numpy as np
import pandas as pd
import pytest

from recsys_assets.dataset.attributes import usable_features
from recsys_assets.ingest.load import load_table
from recsys_assets.settings.input import InputSettings

START, ITEMS, USERS, DAYS = pd.Timestamp("2024-03-01"), 300, 500, 40


def planted(seed=0):
    rng = np.random.default_rng(seed)
    items = pd.DataFrame(
        {
            "item_id": [f"i{n}" for n in range(ITEMS)],
            "price": rng.lognormal(3, 0.7, ITEMS).round(2),
            "brand": rng.choice(["acme", "bolt", "cog", "dyn"], ITEMS),
            "grade": rng.choice(["a", "b", "c"], ITEMS),
            "page_count": rng.integers(50, 900, ITEMS),
            "added_on": rng.integers(-20, DAYS - 5, ITEMS),
        }
    )
    users = pd.DataFrame(
        {
            "user_id": [f"u{n}" for n in range(USERS)],
            "age": rng.integers(18, 70, USERS),
            "country": rng.choice(["dk", "se", "no"], USERS),
            "joined": rng.integers(-5, DAYS - 5, USERS),
        }
    )
    appeal = 20 / items.price * np.where(items.brand == "acme", 3, 1) * np.where(items.grade == "a", 1.5, 1)
    appeal, trend, quality = appeal * rng.lognormal(0, 0.7, ITEMS), rng.normal(0, 1, ITEMS), rng.uniform(2, 5, ITEMS)
    zeal, days = users.age * rng.lognormal(0, 0.7, USERS), []
    for day in range(DAYS):
        weights = appeal * np.exp(trend * (day / DAYS - 0.5)) * (items.added_on <= day), zeal * (users.joined <= day)
        item, user = (rng.choice(len(each), 200, p=each / each.sum()) for each in weights)
        days.append(
            pd.DataFrame(
                {
                    "user_id": users.user_id.to_numpy()[user],
                    "item_id": items.item_id.to_numpy()[item],
                    "timestamp": START + pd.to_timedelta(day * 86_400 + rng.integers(86_400, size=200), "s"),
                    "rating": (quality[item] + rng.normal(0, 1, 200)).round().clip(1, 5),
                }
            )
        )
    return pd.concat(days).sort_values("timestamp"), items, users


def with_columns_from_the_log(events, items, users):
    """Under names that give nothing away, or that mislead."""
    rng, by_item, by_user = np.random.default_rng(1), events.groupby("item_id"), events.groupby("user_id")
    sales = items.item_id.map(by_item.size()).fillna(0)
    last_week = events[events.timestamp > events.timestamp.max() - pd.Timedelta(days=7)]
    spent = events.merge(items).groupby("user_id").price.sum()
    items = items.assign(
        x_sum=sales,
        size=sales,
        x_with_offline=sales * rng.lognormal(1, 0.3, ITEMS) + rng.poisson(5, ITEMS),
        x_income=sales * items.price,
        x_text=[f"{n * 100:,.0f} so far" for n in sales],
        x_order=sales.rank(ascending=False, method="first"),
        x_flag=sales >= sales.quantile(0.95),
        x_badge=np.where(sales >= sales.quantile(0.9), "yes", None),
        x_tier=pd.qcut(sales.rank(method="first"), 3, ["tin", "gold", "iron"]),
        x_week=items.item_id.map(last_week.groupby("item_id").size()).fillna(0),
        x_quality=items.item_id.map(by_item.rating.mean().round(1)),
        review_score=items.item_id.map(by_item.rating.mean()) + rng.normal(0, 1.5, ITEMS),
    )
    users = users.assign(
        x_worth=users.user_id.map(spent).fillna(0),
        x_seen=users.user_id.map(by_user.timestamp.max()),
        x_gone=~users.user_id.isin(last_week.user_id),
        x_item=users.user_id.map(by_user.item_id.last()),
    )
    return items, users


@pytest.fixture
def db():
    with duckdb.connect() as connection:
        yield connection


def load(db, raw, **tables):
    for kind, rows in tables.items():
        (raw / kind).mkdir(exist_ok=True)
        rows.to_csv(raw / kind / "export.csv", index=False)
        load_table(db, raw, kind, InputSettings())


def features(db, kind, day=None):
    before = None if day is None else int((START + pd.Timedelta(days=day)).timestamp())
    return dict(usable_features(db, kind, before).fetchall())


def columns(db, kind, day=None):
    return {name for row in features(db, kind, day).values() for name in row}


@pytest.mark.parametrize("seed", range(3))
def test_static_columns_stay_and_those_from_the_log_go_whatever_their_names(db, tmp_path, seed):
    events, items, users = planted(seed)
    all_items, all_users = with_columns_from_the_log(events, items, users)
    load(db, tmp_path, events=events, items=all_items, users=all_users)
    assert columns(db, "item") == columns(db, "item", day=30) == set(items.columns[1:])
    assert columns(db, "user") == set(users.columns[1:])


def test_a_price_that_alone_decides_sales_stays(db, tmp_path):
    events, items, _ = planted()
    weights = items.price**-2
    bought = np.random.default_rng(0).choice(items.item_id, len(events), p=weights / weights.sum())
    load(db, tmp_path, events=events.assign(item_id=bought), items=items[["item_id", "price"]])
    assert columns(db, "item") == {"price"}


def test_a_column_that_changes_with_the_log_goes(db, tmp_path):
    """Stock starts at random levels, so one load shows nothing."""
    events, items, _ = planted()
    stock = np.random.default_rng(0).integers(1_000, 90_000, ITEMS)
    for day, wanted in ((38, {"left"}), (40, set())):
        known = events[events.timestamp < START + pd.Timedelta(days=day)]
        left = stock - items.item_id.map(known.item_id.value_counts()).fillna(0)
        load(db, tmp_path, events=known, items=items[["item_id"]].assign(left=left))
        assert columns(db, "item") == columns(db, "item", day=20) == wanted


def test_a_value_counts_from_the_load_that_brought_it(db, tmp_path):
    events, items, _ = planted()
    first = items[["item_id"]].assign(price=10, brand=np.where(items.index, "acme", None))
    for day, listing in (
        (20, first),
        (30, first.assign(price=8, brand="acme", colour="red")),
        (40, first.assign(price=6)),
    ):
        load(db, tmp_path, events=events[events.timestamp < START + pd.Timedelta(days=day)], items=listing)
    assert [features(db, "item", day)["i0"] for day in (10, 25, 35, 41, None)] == [
        *[{"colour": "red", "price": "10"}] * 2,
        {"brand": "acme", "colour": "red", "price": "8"},
        *[{"colour": "red", "price": "6"}] * 2,
    ]


def test_revenue_leaks_even_where_prices_hide_it_and_a_sale_price_does_not(db, tmp_path):
    events, items, _ = planted()
    price = np.random.default_rng(2).lognormal(3, 3, ITEMS).round(2)
    sales = items.item_id.map(events.item_id.value_counts()).fillna(0)
    items = items[["item_id"]].assign(price=price, sale_price=items.price.where(items.index % 2 == 0), x=sales * price)
    load(db, tmp_path, events=events, items=items)
    names = usable_features(db, "item").select("unnest(map_keys(features))").distinct().fetchall()
    assert sorted(names) == [("price",), ("sale_price",)]
