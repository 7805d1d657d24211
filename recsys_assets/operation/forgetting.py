"""`recsys forget`: taking one user out of everything in a home that names them."""

import shutil
from dataclasses import dataclass, replace

import duckdb
import numpy as np

from recsys_assets import storage
from recsys_assets.dataset.vocabulary import UNKNOWN, Vocabulary
from recsys_assets.home import Home, Pointer
from recsys_assets.ingest import forgotten, warehouse
from recsys_assets.ingest.sql import limit_memory, literal
from recsys_assets.operation.access import claim_warehouse
from recsys_assets.operation.exports import scrub_exports
from recsys_assets.recommender.snapshot import Snapshot
from recsys_assets.registry.location import outside_uri
from recsys_assets.scratch import scratch_in
from recsys_assets.settings.file import read_settings

# They hold the user's history or scores, and the next run builds them again.
_REBUILT = ("dataset", "backtest/dataset", "gate")


@dataclass(frozen=True)
class Forgotten:
    rows: dict[str, int]
    """By table."""
    snapshots: int
    exports: int
    out_of_reach: list[str]


def forget(home: Home, user_id: str) -> Forgotten:
    """Safe to repeat, which also finishes one that was interrupted."""
    home.require("events")
    with home.writing(), scratch_in(home.root):
        settings = read_settings(home.settings_file)[0]
        claim_warehouse(home)
        home.prepare()
        storage.remove(home.root / ".undo")
        forgotten.remember(home.raw, user_id)
        with duckdb.connect(home.warehouse) as db:
            limit_memory(db, settings.memory_gb)
            with warehouse.transaction(db):
                query = """select table_name from duckdb_columns join duckdb_tables using (table_name, schema_name)
                    where column_name = 'user_id' and data_type = 'VARCHAR' and schema_name = 'main' order by 1"""
                rows = {table: forgotten.erase_rows(db, home.raw, table) for (table,) in db.sql(query).fetchall()}
            unreadable = [
                name
                for kind in ("events", "users")
                for name in forgotten.scrub_files(db, home.raw, kind, settings.input)
            ]
        _rewrite_warehouse(home, settings.memory_gb)
        snapshots = _scrub_snapshots(home, user_id, rows["events"])
        for folder in (home.experiments, *(home.artifacts / name for name in _REBUILT)):
            if folder.exists():
                storage.discard(folder)
        exports = scrub_exports(home, user_id)
    out_of_reach = [
        "what the models learnt from them, until the next full retrain (`recsys run --retrain` does it now) and until "
        "older versions are pruned",
        "files outside the home: your own logs, exports and backups",
        "in raw/, malformed lines, and files that are not loaded yet until a run loads them",
        *(f"the quarantined file {name}, which can't be read" for name in unreadable),
        *(["the snapshots inside the models on your MLflow server"] if outside_uri() else []),
    ]
    return Forgotten({table: count for table, count in rows.items() if count}, snapshots, exports, out_of_reach)


def _rewrite_warehouse(home: Home, memory_gb: float) -> None:
    """DuckDB only marks rows as deleted."""
    with storage.replacing(home.warehouse) as draft, duckdb.connect(config={"temp_directory": str(home.spill)}) as db:
        limit_memory(db, memory_gb)
        db.execute(f"attach {literal(str(home.warehouse))} as old (read_only); attach {literal(str(draft))} as new")
        db.execute("copy from database old to new")


def _scrub_snapshots(home: Home, user_id: str, events: int) -> int:
    count = 0
    if pointer := home.pointer("snapshot"):
        if scrubbed := _without(home.load(Snapshot, "snapshot"), user_id):
            scrubbed, version = (
                replace(scrubbed, events=scrubbed.events - events),
                f"{int(pointer.version, 16) + 1:016x}",
            )
            home.store("snapshot", version, scrubbed)  # a new version, so that a running server takes it up
            home.point("snapshot", Pointer(version, pointer.facts | scrubbed.counts | {"build": None}))
            count += 1
        for folder in (home.artifacts / "snapshot").glob("*/"):
            if folder.name != home.require("snapshot").version:
                storage.discard(folder)
    for folder in [*home.artifacts.glob("*/*/snapshot/"), *home.mlflow.glob("**/bundle/snapshot/")]:
        if scrubbed := _without(storage.load(Snapshot, folder), user_id):
            storage.save(scrubbed, draft := folder.with_name(".draft-new"))
            old = folder.replace(folder.with_name(".draft-old"))
            draft.replace(folder)
            shutil.rmtree(old)
            count += 1
    return count


def _without(snapshot: Snapshot, user_id: str) -> Snapshot | None:
    log = snapshot.log
    if (row := log.users.rows([user_id])[0]) == UNKNOWN:
        return None
    others = np.delete(np.arange(len(log.users)), row)
    shown = log.impressions.filtered(lambda block: log.impressions.shown.owners_of(block) != row)
    rest = replace(
        log,
        users=Vocabulary(log.users.ids.take(others)),
        user_tokens=log.user_tokens[others],
        histories=log.histories.take(others),
        impressions=replace(shown, shown=replace(shown.shown, offsets=np.delete(shown.shown.offsets, row))),
    )
    return replace(snapshot, log=rest)
