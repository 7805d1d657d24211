"""`recsys forget`: taking a user out of everything in a home that names them.

The request is written down first, and every step is safe to repeat, so any later command can finish the work.
"""

from dataclasses import dataclass, replace

import duckdb

from recsys_assets import progress, storage
from recsys_assets.errors import RecsysError
from recsys_assets.health.damage import SERVED, artifact_names, remove_damage
from recsys_assets.home import Home
from recsys_assets.ingest import forgotten, ledger, warehouse
from recsys_assets.ingest.sql import limit_memory, literal
from recsys_assets.operation import snapshots
from recsys_assets.operation.access import claim_warehouse
from recsys_assets.operation.arrivals import settled_arrivals
from recsys_assets.operation.exports import scrub_exports
from recsys_assets.operation.migration import migrate
from recsys_assets.operation.redaction import Redactor
from recsys_assets.registry.location import database, outside_uri
from recsys_assets.settings.file import read_settings
from recsys_assets.settings.input import Kind
from recsys_assets.settings.root import Settings

# The gate keeps scores under hashes of ids, which no search finds.
_ALWAYS_REBUILT = "gate"
_KINDS: tuple[Kind, ...] = ("events", "items", "users")
_WITH_USERS: tuple[Kind, ...] = ("events", "users")
_USED_A_SERVER = "outside-server"


@dataclass(frozen=True)
class Forgotten:
    rows: dict[str, int]
    """By table."""
    snapshots: int
    exports: int
    out_of_reach: list[str]


def forget(home: Home, user_id: str) -> Forgotten:
    home.request_forgetting(user_id)
    with home.writing():
        try:
            done = _forget_in_home(home, user_id)
            for other in list(home.tombstones.pending()):
                _forget_in_home(home, other)
            return replace(done, snapshots=done.snapshots + _forget_outside(home))
        except RecsysError as error:
            raise RecsysError(
                f"{error}\nThe user gets no personal list from this home, and the next run finishes the work."
            ) from error


def finish_forgetting(home: Home, *, retry_server: bool = True) -> None:
    """Hold the lock. A server that is down takes minutes to say so, and so only runs `retry_server`."""
    for user_id in list(home.tombstones.pending()):
        progress.say("Finishing an interrupted `recsys forget`")
        _forget_in_home(home, user_id)
    marker = home.tombstones.outside_marker
    try:
        if marker.exists() and (retry_server or not marker.read_text()):
            _forget_outside(home)
    except RecsysError as error:
        progress.say(f"Warning: forgetting a user is unfinished. {error}")


def note_server(home: Home) -> None:
    """After a run, so that a `forget` from a shell without MLFLOW_TRACKING_URI doesn't overlook the server."""
    if outside_uri():
        storage.write_text(home.mlflow / _USED_A_SERVER, "")


def _has_used_a_server(home: Home) -> bool:
    has_no_store = (home.mlflow / "owner").exists() and not database(home).exists()
    return has_no_store or (home.mlflow / _USED_A_SERVER).exists()


def _forget_in_home(home: Home, user_id: str) -> Forgotten:
    migrate(home)
    settings, redactor = read_settings(home.settings_file)[0], Redactor(user_id)
    home.tombstones.add(user_id)
    if outside_uri() or _has_used_a_server(home):
        storage.write_text(home.tombstones.outside_marker, "")
    claim_warehouse(home, verify=True)
    home.prepare()
    storage.remove(home.root / ".undo")
    rows, unreadable = _scrub_data(home, settings, redactor)
    exports = scrub_exports(home, user_id)
    hashes = home.tombstones.hashes()
    scrubbed = snapshots.scrub_current(home, hashes, rows["events"]) + snapshots.scrub_copies(home, hashes)
    for name in set(artifact_names(home)) - set(SERVED):  # the next run builds them again
        if name == _ALWAYS_REBUILT or snapshots.holds_any(home.artifacts / name, hashes):
            storage.discard(home.artifacts / name)
    if home.experiments.exists():
        storage.discard(home.experiments)
    remove_damage(home)  # a damaged database can't be searched
    redactor.home(home)
    home.tombstones.finish(user_id)
    out_of_reach = [
        "what the models learnt from them, until the next full retrain (`recsys run --retrain` does it now) and until "
        "older versions are pruned",
        "files outside the home: your own logs, exports and backups",
        "in raw/, malformed lines, and files that are still being written until a run loads them",
        *(f"the raw file {name}, which can't be read" for name in unreadable),
    ]
    if home.tombstones.outside_marker.exists() and not outside_uri():
        out_of_reach.append("the models on your MLflow server, until a command runs with MLFLOW_TRACKING_URI set to it")
    return Forgotten({table: count for table, count in rows.items() if count}, scrubbed, exports, out_of_reach)


def _scrub_data(home: Home, settings: Settings, redactor: Redactor) -> tuple[dict[str, int], list[str]]:
    """Gives each table's deleted rows, and the raw files that can't be read."""
    with duckdb.connect(home.warehouse) as db:
        limit_memory(db, settings.memory_gb)
        with warehouse.transaction(db):
            for kind in _KINDS:
                ledger.restore(db, home.raw, kind)
            query = """select table_name from duckdb_columns join duckdb_tables using (table_name, schema_name)
                where column_name = 'user_id' and data_type = 'VARCHAR' and schema_name = 'main' order by 1"""
            rows = {table: forgotten.erase_rows(db, home.raw, table) for (table,) in db.sql(query).fetchall()}
            redactor.warehouse(db)
            for kind in _KINDS:
                ledger.save(db, home.raw, kind)
        unreadable = []
        for kind in _WITH_USERS:
            unfinished = settled_arrivals(home, kind, settings.operation).unfinished
            unreadable += forgotten.scrub_folder(db, home.raw, kind, settings.input, unfinished)
    _rewrite_warehouse(home, settings.memory_gb)
    return rows, unreadable


def _rewrite_warehouse(home: Home, memory_gb: float) -> None:
    """DuckDB only marks rows as deleted."""
    with storage.replacing(home.warehouse) as draft, duckdb.connect(config={"temp_directory": str(home.spill)}) as db:
        limit_memory(db, memory_gb)
        db.execute(f"attach {literal(str(home.warehouse))} as old (read_only); attach {literal(str(draft))} as new")
        db.execute("copy from database old to new")


def _forget_outside(home: Home) -> int:
    """It goes by the hashes, so the home need not keep the id while a server is down."""
    marker = home.tombstones.outside_marker
    if not (marker.exists() and outside_uri()):
        return 0
    from recsys_assets.registry.scrubbing import scrub_server  # MLflow takes seconds to import

    try:
        count = scrub_server(home, home.tombstones.hashes())
    except RecsysError:
        storage.write_text(marker, "failed\n")
        raise
    marker.unlink()
    storage.remove(home.mlflow / "uploading")
    return count
