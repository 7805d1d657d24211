"""A large simulated store as arrays, for speed alone. Its "text" vectors are the planted topics plus noise."""

import tempfile
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from recsys_assets.content.text import ItemTexts
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.reading import read_log
from recsys_assets.dataset.vocabulary import Vocabulary
from recsys_assets.settings.file import parse_assignments, read_settings
from recsys_assets.settings.root import Settings
from recsys_assets.settings.simulation import SimulationSettings
from recsys_assets.simulation.store import simulate, write_store

TEXT_WIDTH = 384
PAPER_ITEMS = 80_686
IMPRESSIONS_PER_USER = 200
REQUEST_FEATURES = {"surface": 5, "position": 10}  # and their numbers of values
_CLICKS_KEPT = 61  # of a hundred: about 10% of the store's impressions are clicked, and 6% of the paper's


def store_of(impressions: int, items: int = PAPER_ITEMS) -> SimulationSettings:
    """Users grow with the rows."""
    return SimulationSettings(apps=items, users=max(1, impressions // IMPRESSIONS_PER_USER), impressions=impressions)


def settings_with(assignments: list[str]) -> Settings:
    """The defaults, changed as by `--set`."""
    with tempfile.TemporaryDirectory() as folder:
        return read_settings(Path(folder, "recsys.toml"), parse_assignments(assignments))[0]


def numbered(count: int) -> Vocabulary:
    return Vocabulary(pa.array(np.arange(count)).cast(pa.string()))


def write_files(settings: SimulationSettings, folder: Path) -> dict[str, Path]:
    """The store as Parquet. Its clicks are thinned, and it gets request features, which are noise but have a cost."""
    paths, featured = write_store(settings, folder), folder / "events.parquet"
    features = [f"hash(request_id, item_id, '{name}') % {count} as {name}" for name, count in REQUEST_FEATURES.items()]
    with duckdb.connect(config={"memory_limit": "1GB"}) as db:
        events = db.read_parquet(str(paths["events"]))
        kept = events.filter(f"event = 'impression' or hash(request_id, item_id) % 100 < {_CLICKS_KEPT}")
        kept.project(", ".join(["*", *features])).to_parquet(str(featured))
    paths["events"].unlink()
    return paths | {"events": featured}


def write_simulated(settings: SimulationSettings, warehouse: Path) -> ItemTexts:
    store, rng = simulate(settings), np.random.default_rng(0)
    with duckdb.connect(warehouse) as db:
        db.register("store_events", store.events)
        db.register("store_items", store.items)
        db.execute("""
            set timezone = 'UTC';
            create table events as
            select * replace (timestamp::timestamp as timestamp), event != 'impression' as engaged,
                false as negative, null::double as rating, null::double as weight, null::text as basket_id,
                null::map(text, text) as features from store_events;
            create table items as
            select * replace (published::timestamp as published), true as available,
                null::map(text, text) as features from store_items;
            create view listed_items as from items;
            create table users (user_id text, features map(text, text))""")
    vectors = store.topics.astype(np.float32) @ rng.standard_normal((store.topics.shape[1], TEXT_WIDTH), np.float32)
    return noisy_texts(Vocabulary(store.items["item_id"].combine_chunks()), vectors, rng)


def noisy_texts(items: Vocabulary, vectors: np.ndarray, rng: np.random.Generator) -> ItemTexts:
    """Overwrites `vectors`."""
    for block in np.array_split(vectors, 1 + len(vectors) // 50_000):
        block += rng.standard_normal(block.shape, np.float32)
        block /= np.linalg.norm(block, axis=1, keepdims=True)
    return ItemTexts(items, vectors, "simulated")


def read_warehouse(warehouse: Path) -> Log:
    with duckdb.connect(warehouse) as db:
        return read_log(db)


def simulated_log(settings: SimulationSettings) -> tuple[Log, ItemTexts]:
    with tempfile.TemporaryDirectory() as folder:
        texts = write_simulated(settings, Path(folder) / "warehouse.duckdb")
        return read_warehouse(Path(folder) / "warehouse.duckdb"), texts
