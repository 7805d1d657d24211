"""A simulated shop with planted answers, read from CSV files as a user's would be."""

import tempfile
from functools import cached_property
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from recsys_assets.content.text import ItemTexts
from recsys_assets.dataset.reading import read_log_with
from recsys_assets.dataset.splits import time_cut, with_validation
from recsys_assets.ingest.load import load_table
from recsys_assets.ingest.raw import keep
from recsys_assets.recommender.api import Recommender
from recsys_assets.recommender.bundle import Bundle
from recsys_assets.recommender.fitting import fit_models
from recsys_assets.recommender.snapshot import Snapshot
from recsys_assets.settings.root import Settings

TOPICS = ("chess", "cooking", "football", "painting", "garden", "music")
TOPIC_SIZE, USERS, DAYS = 40, 500, 30
STAPLES = [f"staple-{number}" for number in range(10)]
"""The best-sellers. Few users buy each, but those do so again and again."""
TODAY = pd.Timestamp("2024-04-04")
START = TODAY - pd.Timedelta(days=DAYS + 4)
RATED = [f"chess-{number}" for number in range(8)]
SETTINGS = {"input": {"events": {"features": ["device"]}}}
_COLUMNS = ["user_id", "item_id", "timestamp", "event", "rating", "weight", "request_id", "device"]


def _at(day):
    return START + pd.Timedelta(seconds=round(day * 86_400))


def _crowd(rng):
    """Each user buys within one topic, and regrets trying the next. Half of them also restock a staple.

    A purchase follows a list of four items. On a television, a list is mostly passed over.
    """
    appeal = 1 / np.arange(4, TOPIC_SIZE + 4)
    for number in range(USERS):
        user, liked, tried = f"user-{number}", TOPICS[number % 6], TOPICS[(number + rng.integers(1, 6)) % 6]
        for place in rng.choice(TOPIC_SIZE, 12, replace=False, p=appeal / appeal.sum()):
            day, item, request = rng.uniform(0, DAYS), f"{liked}-{place}", f"{user}-{place}"
            others = {f"{rng.choice(TOPICS)}-{rng.integers(TOPIC_SIZE)}" for _ in range(3)} - {item}
            for shown in (item, *sorted(others)):
                yield user, shown, _at(day), "impression", None, None, request, "phone"
            yield user, sorted(others)[0], _at(day - 0.01), "impression", None, None, f"{request}-tv", "tv"
            yield user, item, _at(day + 1e-4), "purchase", rng.choice([4, 4.5, 5, None]), 1, request, "phone"
        for place in rng.choice(TOPIC_SIZE, rng.integers(1, 7), replace=False, p=appeal / appeal.sum()):
            yield user, f"{tried}-{place}", _at(rng.uniform(0, DAYS)), "purchase", rng.choice([0.5, 1, 2]), 1
        if number % 2:
            for day in np.flatnonzero(rng.random(DAYS) < 0.3):
                yield user, STAPLES[number // 2 % 10], _at(day + rng.random()), "purchase", None, 1


def _planted():
    for user, rating in (("fan", 5), ("critic", 0.5)):
        yield from ((user, f"music-{number}", _at(2 + number), "purchase", None, 1) for number in range(2))
        yield from ((user, item, _at(5 + day), "purchase", rating, 1) for day, item in enumerate(RATED))
    for user in ("regretful", "daily"):
        yield from ((user, f"garden-{5 + day}", _at(day + 0.5), "purchase", 5, 1) for day in range(6))
    for item in ("garden-0", "garden-1", "garden-2"):
        yield "regretful", item, _at(8), "add_to_cart", None, 1
        yield "regretful", item, _at(8.01), "purchase", None, 1
    yield "regretful", "garden-0", _at(9), "dislike"
    yield "regretful", "garden-1", _at(9), "refund", None, 1
    yield "regretful", "garden-2", _at(9), "rate", 1
    yield "regretful", "garden-3", _at(9), "skip"
    yield "regretful", "garden-4", _at(9), "purchase", 3.5, 1
    yield from (("daily", "painting-39", _at(day + 0.4), "purchase", None, 1) for day in range(DAYS))
    for user, weights in (("cook", (200, 1)), ("painter", (1, 200))):
        for number in range(3):
            yield user, f"cooking-{number}", _at(3 + number), "purchase", None, weights[0]
            yield user, f"painting-{number}", _at(3.1 + number), "purchase", None, weights[1]
    yield from (("guest", "poster", _at(day), "purchase", None, 1) for day in np.linspace(0, DAYS - 0.01, 1500))


def shop_events():
    rows = [*_crowd(np.random.default_rng(0)), *_planted()]
    return pd.DataFrame([dict(zip(_COLUMNS, row, strict=False)) for row in rows]).sort_values("timestamp")


def shop_items():
    names = [*(f"{topic}-{number}" for topic in TOPICS for number in range(TOPIC_SIZE)), *STAPLES, "poster"]
    released = dict.fromkeys(names, START - pd.Timedelta(days=100))
    released |= {"chess-yesterday": TODAY - pd.Timedelta(days=1), "chess-soon": TODAY + pd.Timedelta(days=9)}
    items = pd.DataFrame({"item_id": released.keys(), "published": released.values()})
    return items.assign(title="The " + items.item_id, category=items.item_id.map(topic_of))


def topic_of(item_id):
    return item_id.partition("-")[0]


def warehouse_of(settings, **tables):
    """A database with these `events`, `items` and `users`."""
    db = duckdb.connect()
    with tempfile.TemporaryDirectory() as folder:
        raw = Path(folder, "raw")
        for kind in ("events", "items", "users"):
            if kind in tables:
                tables[kind].to_csv(file := Path(folder, f"{kind}.csv"), index=False)
                keep(file, kind, raw, settings.input)
            load_table(db, raw, kind, settings.input)
    return db


class Shop:
    """Trained in memory. The texts are each item's topic, plus noise."""

    def __init__(self, **changes):
        self.settings = settings = Settings(**SETTINGS | changes)
        users = pd.DataFrame({"user_id": [f"user-{number}" for number in range(USERS)]})
        users["region"] = [f"region-{number % 3}" for number in range(USERS)]
        self.tables = {"events": shop_events(), "items": shop_items(), "users": users}
        with warehouse_of(settings, **self.tables) as db:
            self.log = read_log_with(db, settings)
            past = read_log_with(db, settings, time_cut(self.log, settings.split))
        self.past = with_validation(past, settings.split, settings.seed)
        topics = np.unique([*map(topic_of, self.log.items.ids.to_pylist())], return_inverse=True)[1]
        text = np.eye(16)[topics] + 0.1 * np.random.default_rng(0).normal(size=(len(topics), 16))
        self.texts = ItemTexts(self.log.items, (text / np.linalg.norm(text, axis=1)[:, None]).astype("f"), "planted")
        self.backtested, self.model = fit_models(self.past, self.log, self.texts, settings)

    @cached_property
    def recommender(self):
        return self.on(self.log)

    def on(self, log):
        """The same model on another snapshot."""
        return Recommender(Bundle(self.model, Snapshot.of(log, self.texts, len(log.events.values), simulated=False)))

    def read_with(self, **input_settings):
        settings = Settings(input=SETTINGS["input"] | input_settings)
        with warehouse_of(settings, **self.tables) as db:
            return self.on(read_log_with(db, settings))
