"""The two datasets of a run, and the texts to embed, from the warehouse."""

from functools import partial
from typing import get_args

import duckdb
import pyarrow as pa

from recsys_assets.dataset.leakage import Entity, leaking_columns
from recsys_assets.dataset.log import NO_TIME
from recsys_assets.dataset.reading import read_log_with
from recsys_assets.dataset.splits import Dataset, time_cut, whole, with_validation
from recsys_assets.settings.root import Settings


def read_dataset(
    db: duckdb.DuckDBPyConnection, settings: Settings, *, live: bool, validate_from: int = NO_TIME
) -> Dataset:
    """The live one has everything. The backtest's ends at the test cut, and holds out windows before that."""
    read = partial(read_log_with, db, settings)
    if live:
        return whole(read())
    past = read(before=time_cut(read(impressions=False), settings.split))
    return with_validation(past, settings.split, settings.seed, validate_from)


def read_texts(db: duckdb.DuckDBPyConnection) -> pa.Table:
    return db.sql("select item_id, title, description, categories from items order by item_id").to_arrow_table()


def left_out_columns(db: duckdb.DuckDBPyConnection) -> list[str]:
    """A sentence for each column that no model reads, since it would tell past events of later ones."""
    return [
        f'The {kind} column "{name}" is left out: {reason}.'
        for kind in get_args(Entity)
        for name, reason in leaking_columns(db, kind).items()
    ]
