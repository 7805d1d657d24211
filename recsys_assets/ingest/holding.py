"""Batches that are kept out of the tables: quarantined by a check, or dropped by the user. Their copies stay."""

from pathlib import Path
from typing import Any, get_args

from duckdb import DuckDBPyConnection

from recsys_assets.errors import RecsysError
from recsys_assets.ingest import ledger, warehouse
from recsys_assets.ingest.ledger import Batch, copy_of
from recsys_assets.ingest.raw import raw_files
from recsys_assets.ingest.sql import one_value
from recsys_assets.settings.input import Kind

QUARANTINED, DROPPED, RELEASED, LOADED = "quarantined", "dropped", "released", "loaded"
WITHDRAWN = "withdrawn"
"""It was quarantined, and its file has since been replaced or deleted."""
KEPT_OUT = (QUARANTINED, DROPPED, RELEASED, WITHDRAWN)
_NAMELESS = "table.parquet"  # what every table from memory is called
_WAS_LOADED = "It was in the tables."


def held(db: DuckDBPyConnection, raw: Path, kind: Kind, *states: str) -> list[Batch]:
    entries = [entry for entry in ledger.in_warehouse(db, kind).held if entry.state in states]
    return [Batch(entry.batch, entry.file, copy_of(raw, kind, entry.batch), entry.settings) for entry in entries]


def hold(db: DuckDBPyConnection, kind: str, digest: str, name: str, state: str, reason: str | None) -> None:
    query = "select max(settings) from (from batches union all by name from held_batches) where kind = ? and batch = ?"
    settings = one_value(db, query, kind, digest)
    let_in(db, kind, digest)
    db.execute("insert into held_batches values (?, ?, ?, ?, ?, ?)", [kind, digest, name, state, reason, settings])


def let_in(db: DuckDBPyConnection, kind: str, digest: str) -> None:
    db.execute("delete from held_batches where kind = ? and batch = ?", [kind, digest])


def withdraw_replaced(db: DuckDBPyConnection, raw: Path, kind: Kind) -> list[Batch]:
    """End the quarantine of batches whose file is gone, or was followed by another of the same name."""
    if not (quarantined := held(db, raw, kind, QUARANTINED)):
        return []
    seen = {entry.path: entry.batch for entry in ledger.in_warehouse(db, kind).seen}
    paths, newest = [], {}
    for file in raw_files(raw / kind):
        paths.append(path := file.path.relative_to(raw / kind).as_posix())
        if path in seen:
            newest[path if (kind, file.name) == ("events", _NAMELESS) else file.name] = seen[path]
    replaced = [batch for batch in quarantined if batch.digest not in newest.values()]
    for batch in replaced:
        db.execute("update held_batches set state = ? where kind = ? and batch = ?", [WITHDRAWN, kind, batch.digest])
        # If the file is put back, it is screened again.
        db.execute("delete from seen_files where kind = ? and batch = ? and path not in ?", [kind, batch.digest, paths])
    return replaced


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


def drop(db: DuckDBPyConnection, raw: Path, name: str) -> None:
    """Take a batch out at the next load. That reads the others again, since they may repeat some of its rows."""
    with warehouse.transaction(db):
        found = _named(db, raw, name, LOADED, QUARANTINED)
        kind, was_loaded = found["kind"], found["state"] == LOADED
        hold(db, kind, found["batch"], found["file"], DROPPED, _WAS_LOADED if was_loaded else found["reason"])
        if was_loaded:
            db.execute("delete from batches where kind = ? and batch = ?", [kind, found["batch"]])
            ledger.mark_stale(db, kind)
        ledger.save(db, raw, kind)


def release(db: DuckDBPyConnection, raw: Path, name: str) -> None:
    """Let a batch in at the next load, without the checks."""
    with warehouse.transaction(db):
        found = _named(db, raw, name, *KEPT_OUT)
        hold(db, found["kind"], found["batch"], found["file"], RELEASED, None)
        ledger.save(db, raw, found["kind"])


def _named(db: DuckDBPyConnection, raw: Path, name: str, *states: str) -> dict[str, Any]:
    for kind in get_args(Kind):
        ledger.restore(db, raw, kind)
    found = [row for row in listing(db) if row["state"] in states and name in (row["batch"], row["file"])]
    found = [row for row in found if row["state"] != WITHDRAWN] or found
    if len(found) > 1:
        raise RecsysError(f'{len(found)} batches are named "{name}". Give the id that `recsys batches` shows.')
    if not found:
        raise RecsysError(f'No {states[0]} or {states[1]} batch has the id or name "{name}". See `recsys batches`.')
    return found[0]
