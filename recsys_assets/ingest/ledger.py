"""Which batches are loaded, and a private copy of each.

A file in the raw folder may be overwritten or deleted. The copies let changed settings read every batch again.
"""

import os
import shutil
from collections.abc import Collection
from dataclasses import astuple, dataclass
from pathlib import Path

from duckdb import DuckDBPyConnection
from pydantic import TypeAdapter

from recsys_assets.ingest.raw import RawFile, digest_of, raw_files
from recsys_assets.ingest.sources import partition_folders
from recsys_assets.ingest.staging import Counts
from recsys_assets.settings.input import Kind
from recsys_assets.storage import replacing

_COPIES = ".loaded"


@dataclass(frozen=True)
class Batch:
    digest: str
    name: str
    path: Path
    settings: str | None = None  # what it was last read with; None if it is new
    kept_at: str = ""  # when a command was given it; "" if it was dropped in the folder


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


def copy_of(raw: Path, kind: Kind, digest: str) -> Path:
    return raw / kind / _COPIES / digest


def loaded_batches(db: DuckDBPyConnection, raw: Path, kind: Kind) -> list[Batch]:
    rows = db.execute("select batch, file, settings from batches where kind = ? order by number", [kind]).fetchall()
    return [Batch(digest, name, copy_of(raw, kind, digest), settings) for digest, name, settings in rows]


def new_batches(
    db: DuckDBPyConnection, raw: Path, kind: Kind, copies_made: list[Path], unfinished: Collection[Path]
) -> list[Batch]:
    """Raw files with content to load, each noted as seen. Copies made for them are added to `copies_made`."""
    folder = raw / kind
    seen = {row[1]: row[2:] for row in db.execute("from seen_files where kind = ?", [kind]).fetchall()}
    loaded = {batch.digest for batch in loaded_batches(db, raw, kind)}
    batches = []
    for file in raw_files(folder):
        relative, status = file.path.relative_to(folder), file.path.stat()
        size, modified, previous = seen.get(relative.as_posix(), (None, None, None))
        if (size, modified) == (status.st_size, status.st_mtime_ns) or file.path in unfinished:
            continue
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
        if digest != previous and (kind != "events" or digest not in loaded):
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
    db.execute(
        "insert into batches select $1, count(*) + 1, $2, $3, $4, $5, $6, $7, $8, $9 from batches where kind = $1",
        [kind, batch.digest, batch.name, settings, _READINGS.dump_json(readings).decode(), *astuple(counts)],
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
