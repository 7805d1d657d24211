"""Which batches are loaded, and a private copy of each.

A file in the raw folder may be overwritten or deleted, and the warehouse may be lost. So each table's folder holds the
copies and the ledger itself, from which the table can be built again. The warehouse's ledger tables are a working copy.
"""

import os
import shutil
from collections.abc import Collection
from dataclasses import astuple, dataclass
from datetime import datetime
from pathlib import Path

from duckdb import DuckDBPyConnection
from pydantic import BaseModel, TypeAdapter, ValidationError

from recsys_assets.errors import RecsysError
from recsys_assets.ingest.raw import RawFile, digest_of, raw_files
from recsys_assets.ingest.sources import partition_folders
from recsys_assets.ingest.sql import literal, one_value
from recsys_assets.ingest.staging import Counts
from recsys_assets.settings.input import Kind
from recsys_assets.storage import replacing, write_text

FILE = ".ledger.json"
_COPIES = ".loaded"


@dataclass(frozen=True)
class Batch:
    digest: str
    name: str
    path: Path
    settings: str | None = None  # what it was last read with; None if it is new
    kept_at: str = ""  # when a command was given it; "" if it was dropped in the folder
    log_end: datetime | None = None  # the log's last event when it was first loaded


@dataclass(frozen=True)
class Reading:
    """How one sheet was understood."""

    name: str
    roles: dict[str, str]
    features: list[str]
    unused: list[str]
    missing: dict[str, str]
    notes: list[str]


_READINGS = TypeAdapter(list[Reading])


class LoadedEntry(BaseModel):
    batch: str
    file: str
    settings: str
    log_end: datetime | None = None


class HeldEntry(BaseModel):
    batch: str
    file: str
    state: str
    reason: str | None
    settings: str | None = None
    """What it was read with, if it was ever loaded."""


class SeenEntry(BaseModel):
    path: str
    size: int
    modified: int
    batch: str


class Ledger(BaseModel):
    """One table's. It holds nothing from inside a file, so it names no user."""

    settings: str | None = None
    """The input settings of the last load."""
    loaded: list[LoadedEntry] = []
    """In the order of loading."""
    held: list[HeldEntry] = []
    seen: list[SeenEntry] = []

    def write(self, raw: Path, kind: Kind) -> None:
        write_text(raw / kind / FILE, self.model_dump_json(indent=1))


def stored(raw: Path, kind: Kind) -> Ledger | None:
    """None if it is missing or damaged."""
    try:
        return Ledger.model_validate_json((raw / kind / FILE).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValidationError):
        return None


def in_warehouse(db: DuckDBPyConnection, kind: Kind) -> Ledger:
    def rows(table: str, order: str) -> list[dict[str, object]]:
        found = db.sql(f"from {table} where kind = {literal(kind)} order by {order}")
        return list(found.to_arrow_table().to_pylist())

    state = one_value(db, "select settings from loads where kind = ?", kind)
    return Ledger.model_validate(
        {
            "settings": state[: state.rfind("}") + 1] if state else None,  # a fingerprint may follow the JSON
            "loaded": rows("batches", "number"),
            "held": rows("held_batches", "batch"),
            "seen": rows("seen_files", "path"),
        }
    )


def save(db: DuckDBPyConnection, raw: Path, kind: Kind) -> None:
    """Call it just before a commit. If that then fails, `restore` brings the warehouse up to the ledger."""
    ledger, before = in_warehouse(db, kind), stored(raw, kind)
    if ledger != before and (ledger.loaded or ledger.held or (before and ledger.settings)):
        ledger.write(raw, kind)


def restore(db: DuckDBPyConnection, raw: Path, kind: Kind) -> None:
    """Make the warehouse's ledger that of the raw folder. If their batches differ, the next load reads all again."""
    ledger, own = stored(raw, kind), in_warehouse(db, kind)
    if ledger is None and own.settings is None and (raw / kind / FILE).exists():
        raise RecsysError(
            f"{raw / kind / FILE} is damaged, and the warehouse's copy of it is gone. Restore it from a backup. Or "
            f"delete it, which loads the files now in {raw / kind} as new ones, also those that were dropped."
        )
    # Which files were seen is no reason by itself: `forget` renames some, and the warehouse learns of that first.
    if ledger is None or (ledger.settings, ledger.loaded, ledger.held) == (own.settings, own.loaded, own.held):
        return
    if (ledger.settings, ledger.loaded) != (own.settings, own.loaded):
        for table in ("loads", "batches"):
            db.execute(f"delete from {table} where kind = ?", [kind])
        db.execute("insert into loads values (?, ?, null, 0)", [kind, ledger.settings])
        for entry in ledger.loaded:
            batch = Batch(entry.batch, entry.file, copy_of(raw, kind, entry.batch), log_end=entry.log_end)
            record(db, kind, batch, entry.settings, [], Counts(0, 0, 0, 0))
    for table, entries in (("held_batches", ledger.held), ("seen_files", ledger.seen)):
        db.execute(f"delete from {table} where kind = ?", [kind])
        if entries:
            rows = [[kind, *each.model_dump().values()] for each in entries]
            db.executemany(f"insert into {table} values ({', '.join('?' * len(rows[0]))})", rows)


def mark_stale(db: DuckDBPyConnection, kind: Kind) -> None:
    """Have the next load read every batch again."""
    db.execute("update loads set version = null where kind = ?", [kind])


def copy_of(raw: Path, kind: Kind, digest: str) -> Path:
    return raw / kind / _COPIES / digest


def loaded_batches(db: DuckDBPyConnection, raw: Path, kind: Kind) -> list[Batch]:
    return [
        Batch(entry.batch, entry.file, copy_of(raw, kind, entry.batch), entry.settings, log_end=entry.log_end)
        for entry in in_warehouse(db, kind).loaded
    ]


def unseen_files(db: DuckDBPyConnection, raw: Path, kind: Kind) -> list[RawFile]:
    """Those that are new or have changed since the last load, and those whose copy is lost."""
    seen = {entry.path: entry for entry in in_warehouse(db, kind).seen}

    def is_seen(path: Path) -> bool:
        entry, status = seen.get(path.relative_to(raw / kind).as_posix()), path.stat()
        is_same = entry is not None and (entry.size, entry.modified) == (status.st_size, status.st_mtime_ns)
        return entry is not None and is_same and copy_of(raw, kind, entry.batch).exists()

    return [file for file in raw_files(raw / kind) if not is_seen(file.path)]


def new_batches(
    db: DuckDBPyConnection, raw: Path, kind: Kind, copies_made: list[Path], unfinished: Collection[Path]
) -> list[Batch]:
    """Raw files with content to load, each noted as seen. Copies made for them are added to `copies_made`."""
    folder = raw / kind
    seen = {entry.path: entry.batch for entry in in_warehouse(db, kind).seen}
    loaded = {batch.digest for batch in loaded_batches(db, raw, kind)}
    batches = []
    for file in unseen_files(db, raw, kind):
        if file.path in unfinished:
            continue
        relative, status = file.path.relative_to(folder), file.path.stat()
        digest = file.digest or digest_of(file.path, partition_folders(relative))
        copy = copy_of(raw, kind, digest)
        if is_new := not copy.exists():
            copies_made.append(copy)
            _copy(file, copy)
        if (after := file.path.stat()).st_size != status.st_size or after.st_mtime_ns != status.st_mtime_ns:
            if is_new:  # someone began to write it while it was read
                copy.unlink()
            continue
        note_seen(db, kind, relative, status, digest)
        # A catalogue that goes back to earlier content is an update like any other.
        if digest != seen.get(relative.as_posix()) and (kind != "events" or digest not in loaded):
            loaded.add(digest)
            batches.append(Batch(digest, file.name, copy, kept_at=file.arrived if file.digest else ""))
    # Events have no order of arrival, so neither names nor dates may decide which copy of an event is kept.
    return sorted(batches, key=lambda batch: batch.digest) if kind == "events" else batches


def note_seen(db: DuckDBPyConnection, kind: Kind, relative: Path, status: os.stat_result, digest: str) -> None:
    db.execute("delete from seen_files where kind = ? and path = ?", [kind, relative.as_posix()])
    db.execute(
        "insert into seen_files values (?, ?, ?, ?, ?)",
        [kind, relative.as_posix(), status.st_size, status.st_mtime_ns, digest],
    )


def record(
    db: DuckDBPyConnection, kind: Kind, batch: Batch, settings: str, readings: list[Reading], counts: Counts
) -> None:
    number = one_value(db, "select coalesce(max(number), 0) + 1 from batches where kind = ?", kind)
    understood = _READINGS.dump_json(readings).decode()
    db.execute(
        "insert into batches values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [kind, number, batch.digest, batch.name, settings, understood, *astuple(counts), batch.log_end],
    )


def all_readings(db: DuckDBPyConnection, kind: Kind) -> list[Reading]:
    rows = db.execute("select readings from batches where kind = ? order by file", [kind]).fetchall()
    return [reading for (readings,) in rows for reading in _READINGS.validate_json(readings)]


def _copy(file: RawFile, copy: Path) -> None:
    with replacing(copy) as draft:
        if file.digest:  # nobody writes over a file that `keep` named, so a link will do and takes no space
            try:
                return draft.hardlink_to(file.path)
            except OSError:
                pass
        shutil.copyfile(file.path, draft)
    return None
