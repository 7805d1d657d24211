"""What each catalogue or user file changed, so that a past moment can be read with the values known then.

A row of `item_changes` or `user_changes` says that a feature had its `previous` value until a load at which the log
ended at `log_end`. `since` is where the log ended at the load before. New ids and new columns change nothing.
"""

from datetime import datetime

from duckdb import DuckDBPyConnection

from recsys_assets.ingest.names import IDS
from recsys_assets.ingest.sql import one_value
from recsys_assets.settings.input import Kind

BEFORE = "listing_before"
"""The table as it was before the batch that is being loaded."""
TABLES: dict[Kind, str] = {"items": "listed_items", "users": "users"}


def create_tables(db: DuckDBPyConnection) -> None:
    for noun in ("item", "user"):
        db.execute(f"""create table if not exists {noun}_changes ({noun}_id text,
            name text, previous text, value text, number integer, since timestamp, log_end timestamp)""")


def clear(db: DuckDBPyConnection, kind: Kind) -> None:
    if kind in TABLES:
        db.execute(f"delete from {kind.removesuffix('s')}_changes")


def remember_table(db: DuckDBPyConnection, table: str) -> None:
    db.execute(f"create or replace temp table {BEFORE} as from {table}")


def forget_table(db: DuckDBPyConnection) -> None:
    db.execute(f"drop table if exists {BEFORE}")


def record(db: DuckDBPyConnection, kind: Kind, log_end: datetime | None) -> None:
    """Call it after adding a batch, and before the ledger records it."""
    (key,) = IDS[kind]
    earlier = "batches where kind = ?"
    number = one_value(db, f"select coalesce(max(number), 0) + 1 from {earlier}", kind)
    since = one_value(db, f"select max(log_end) from {earlier} and log_end < ?", kind, log_end)
    db.execute(
        f"""insert into {kind.removesuffix("s")}_changes
        select {key}, name, old.features[name] as previous, new.features[name] as value, ?, ?, ?
        from {BEFORE} old join {TABLES[kind]} new using ({key}),
            (select distinct unnest(map_keys(features)) as name from {BEFORE})
        where old.features <> new.features and old.features[name] is distinct from new.features[name]""",
        [number, since, log_end],
    )
