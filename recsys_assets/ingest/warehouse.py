"""The tables that loading writes."""

from collections.abc import Iterator
from contextlib import contextmanager

from duckdb import DuckDBPyConnection

from recsys_assets.settings.input import Kind

_ITEM_COLUMNS = """item_id text, title text, description text, categories text[], published timestamp,
    available boolean not null default true, features map(text, text)"""
_TABLES = {
    "events": """user_id text, item_id text, timestamp timestamp, event text, engaged boolean, request_id text,
        rating double, weight double, features map(text, text), batch text, negative boolean, basket_id text""",
    "items": _ITEM_COLUMNS,
    "users": "user_id text, features map(text, text)",
    "rejected_rows": "kind text, file text, line bigint, reason text, value text, batch text",
    # The two origins of `items`: catalogue files, and text found in the log.
    "listed_items": _ITEM_COLUMNS,
    "logged_items": "item_id text, title text, description text, categories text[], times bigint",
    # The anonymous ids and sessions that users have signed in on.
    "user_links": "stand_in text, person text",
    # A sample of the log's item columns that were not chosen, such as `sku` beside `product_id`.
    "other_item_ids": "name text, item_id text",
    # The column and value that make an item unavailable, and the ids of the latest complete catalogue.
    "unavailable_items": "item_id text, name text, value text",
    "delivered_items": "item_id text, file text",
    # The ledger: every batch loaded, every raw file seen, and each table's state.
    "batches": """kind text, number integer, batch text, file text, settings text, readings text,
        read bigint, kept bigint, rejected bigint, duplicates bigint, log_end timestamp""",
    "seen_files": "kind text, path text, size bigint, modified bigint, batch text",
    "loads": "kind text, settings text, version text, rows bigint",
    "held_batches": "kind text, batch text, file text, state text, reason text, settings text",
    # Batches searched for forgotten users, and for how many.
    "scrubbed": "kind text, batch text, users integer, rewritten boolean",
}
_FILLED_FROM: dict[Kind, tuple[str, ...]] = {
    "events": ("events", "logged_items", "other_item_ids", "user_links"),
    "items": ("listed_items", "unavailable_items", "delivered_items"),
    "users": ("users",),
}


@contextmanager
def transaction(db: DuckDBPyConnection) -> Iterator[None]:
    """All or nothing, with the tables in place and no working tables left behind."""
    db.begin()
    try:
        for name, columns in _TABLES.items():
            db.execute(f"create table if not exists {name} ({columns})")
        yield
        db.execute("drop view if exists temp.staged; drop view if exists temp.cleaned")
        for name in ("rows", "records", "good", "rejects", "repeats", "links", "staged"):
            db.execute(f"drop table if exists temp.sheet_{name}")
    except BaseException:
        db.rollback()
        raise
    db.commit()


def clear(db: DuckDBPyConnection, kind: Kind) -> None:
    for name in _FILLED_FROM[kind]:
        db.execute(f"create or replace table {name} ({_TABLES[name]})")
    for name in ("rejected_rows", "batches"):
        db.execute(f"delete from {name} where kind = ?", [kind])


def fingerprint(db: DuckDBPyConnection, table: str) -> tuple[str, int]:
    """A hash of the table's content, whatever its order and batches, and its number of rows."""
    ((total, rows),) = db.execute(
        f"select sum(hash(*columns(lambda name: name <> 'batch'))), count(*) from {table}"
    ).fetchall()
    return f"{(total or 0) % 2**64:016x}", rows
