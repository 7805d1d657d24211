"""A large simulated store as arrays, for speed alone. Its "text" vectors are the planted topics plus noise."""

import tempfile
from pathlib import Path

import duckdb
import numpy as np

from recsys_assets.content.text import ItemTexts
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.reading import read_log
from recsys_assets.dataset.vocabulary import Vocabulary
from recsys_assets.ingest.simulated import simulate
from recsys_assets.settings.simulation import SimulationSettings

TEXT_WIDTH = 384


def write_simulated(settings: SimulationSettings, warehouse: Path) -> ItemTexts:
    store, rng = simulate(settings), np.random.default_rng(0)
    with duckdb.connect(warehouse) as db:
        db.register("store_events", store.events)
        db.register("store_items", store.items)
        db.execute("""
            set timezone = 'UTC';
            create table events as
            select * replace (timestamp::timestamp as timestamp), event != 'impression' as engaged,
                null::map(text, text) as features from store_events;
            create table items as
            select * replace (published::timestamp as published), true as available,
                null::map(text, text) as features from store_items;
            create table users (user_id text, features map(text, text))""")
    vectors = store.topics.astype(np.float32) @ rng.standard_normal((store.topics.shape[1], TEXT_WIDTH), np.float32)
    vectors += rng.standard_normal(vectors.shape, np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return ItemTexts(Vocabulary(store.items["item_id"].combine_chunks()), vectors, "simulated")


def read_warehouse(warehouse: Path) -> Log:
    with duckdb.connect(warehouse) as db:
        return read_log(db)


def simulated_log(settings: SimulationSettings) -> tuple[Log, ItemTexts]:
    with tempfile.TemporaryDirectory() as folder:
        texts = write_simulated(settings, Path(folder) / "warehouse.duckdb")
        return read_warehouse(Path(folder) / "warehouse.duckdb"), texts
