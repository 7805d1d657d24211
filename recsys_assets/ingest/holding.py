"""Batches that are kept out of the tables: quarantined by a check, or dropped by the user. Their copies stay."""

from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

from recsys_assets.errors import RecsysError
from recsys_assets.ingest import warehouse
from recsys_assets.ingest.ledger import Batch, copy_of
from recsys_assets.settings.input import Kind

QUARANTINED, DROPPED, RELEASED, LOADED = "quarantined", "dropped", "released", "loaded"
KEPT_OUT = (QUARANTINED, DROPPED, RELEASED)
_WAS_LOADED = "It was in the tables."


def held(db: DuckDBPyConnection, raw: Path, kind: Kind, *states: str) -> list[Batch]:
    query = "select batch, file from held_batches where kind = ? and state in ? order by batch"
    return [
        Batch(digest, name, copy_of(raw, kind, digest)) for digest, name in db.execute(query, [kind, states]).fetchall()
    ]


def hold(db: DuckDBPyConnection, kind: str, digest: str, name: str, state: str, reason: str | None) -> None:
    let_in(db, kind, digest)
    db.execute("insert into held_batches values (?, ?, ?, ?, ?)", [kind, digest, name, state, reason])


def let_in(db: DuckDBPyConnection, kind: str, digest: str) -> None:
    db.execute("delete from held_batches where kind = ? and batch = ?", [kind, digest])


def listing(db: DuckDBPyConnection) -> list[dict[str, Any]]:
    """Every batch, with its `kind`, `batch`, `file`, `state`, `rows` kept and the `reason` it is held."""
    rows = db.sql(f"""
        select kind, batch, file, state, rows, reason from (
            select kind, batch, any_value(file) as file, '{LOADED}' as state, max(kept) as rows, max(number) as number
            from batches group by kind, batch
            union all by name from held_batches)
        order by kind, number, file, batch""")
    return list(rows.to_arrow_table().to_pylist())


def reading(db: DuckDBPyConnection) -> str:
    """Changes when events that were loaded may have changed or gone, and not when more are added."""
    dropped = db.execute("select batch from held_batches where reason = ? order by 1", [_WAS_LOADED]).fetchall()
    return repr((db.sql("select settings from loads where kind = 'events'").fetchall(), dropped))


def drop(db: DuckDBPyConnection, name: str) -> None:
    """Take a batch out at the next load. That reads the others again, since they may repeat some of its rows."""
    with warehouse.transaction(db):
        found = _named(db, name, LOADED, QUARANTINED)
        kind, was_loaded = found["kind"], found["state"] == LOADED
        hold(db, kind, found["batch"], found["file"], DROPPED, _WAS_LOADED if was_loaded else found["reason"])
        if was_loaded:
            db.execute("delete from batches where kind = ? and batch = ?", [kind, found["batch"]])
            db.execute("update loads set settings = '' where kind = ?", [kind])


def release(db: DuckDBPyConnection, name: str) -> None:
    """Let a batch in at the next load, without the checks."""
    with warehouse.transaction(db):
        found = _named(db, name, *KEPT_OUT)
        hold(db, found["kind"], found["batch"], found["file"], RELEASED, None)


def _named(db: DuckDBPyConnection, name: str, *states: str) -> dict[str, Any]:
    found = [row for row in listing(db) if row["state"] in states and name in (row["batch"], row["file"])]
    if len(found) > 1:
        raise RecsysError(f'{len(found)} batches are named "{name}". Give the id that `recsys batches` shows.')
    if not found:
        raise RecsysError(f'No {states[0]} or {states[1]} batch has the id or name "{name}". See `recsys batches`.')
    return found[0]
