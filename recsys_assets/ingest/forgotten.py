"""Keeping forgotten users out of the tables and of the raw files."""

import filecmp
import shutil
import tempfile
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

from duckdb import DuckDBPyConnection

from recsys_assets.errors import RecsysError
from recsys_assets.ingest import holding, ledger
from recsys_assets.ingest.columns import match_columns
from recsys_assets.ingest.formats.opening import open_sheets
from recsys_assets.ingest.formats.sheet import File
from recsys_assets.ingest.ledger import Batch
from recsys_assets.ingest.raw import RawFile, digest_of, kept_path, raw_files
from recsys_assets.ingest.sources import partition_folders
from recsys_assets.ingest.sql import file_literal, identifier, literal, literals, one_value
from recsys_assets.settings.input import InputSettings, Kind
from recsys_assets.storage import replacing
from recsys_assets.tombstones import Tombstones


def erase_rows(db: DuckDBPyConnection, raw: Path, table: str) -> int:
    if not (hashes := _hashes(raw)):
        return 0
    db.execute(f"delete from rejected_rows where sha256(value) in {literals(hashes)}")
    db.execute(f"delete from user_links where sha256(person) in {literals(hashes)}")
    users = f"from (select distinct user_id from {identifier(table)}) where sha256(user_id) in {literals(hashes)}"
    return int(one_value(db, f"delete from {identifier(table)} where user_id in ({users})"))


def scrub_files(db: DuckDBPyConnection, raw: Path, kind: Kind, settings: InputSettings) -> list[str]:
    """Rewrite the batches that hold forgotten users. Gives the names of those that can't be read, and so stay."""
    if kind == "items" or not (hashes := _hashes(raw)):
        return []
    unreadable, done = (
        [],
        db.execute("select batch from scrubbed where kind = ? and users = ?", [kind, len(hashes)]).fetchall(),
    )
    for batch in [*ledger.loaded_batches(db, raw, kind), *holding.held(db, raw, kind, *holding.KEPT_OUT)]:
        if (batch.digest,) in done or not batch.path.exists():
            continue
        layout = InputSettings.model_validate_json(batch.settings) if batch.settings else settings
        try:
            file = File(batch.path, batch.name, kind, getattr(layout, kind))
            _scrub(db, file, hashes, partial(_note_rewritten, db, kind, batch))
        except RecsysError:
            unreadable.append(batch.name)
        else:
            db.execute("insert into scrubbed values (?, ?, ?, false)", [kind, batch.digest, len(hashes)])
    _replace_originals(db, raw, kind)
    ledger.save(db, raw, kind)  # with the files' new names
    return unreadable


def scrub_folder(
    db: DuckDBPyConnection, raw: Path, kind: Kind, settings: InputSettings, unfinished: Collection[Path]
) -> list[str]:
    """As `scrub_files`, and also files that are not loaded yet and copies that killed loads left."""
    unreadable, folder = scrub_files(db, raw, kind, settings), raw / kind
    batches = [*ledger.loaded_batches(db, raw, kind), *holding.held(db, raw, kind, *holding.KEPT_OUT)]
    listed = {batch.path for batch in batches if batch.path.exists()}
    copies = sorted(ledger.copy_of(raw, kind, "any").parent.glob("[!.]*"))
    strays = [RawFile(copy, copy.name, "", copy.name) for copy in copies if copy not in listed]
    by_size = {path: path.stat().st_size for path in listed}
    for file in [*strays, *raw_files(folder)]:
        size = file.path.stat().st_size
        alike = (copy for copy in listed if by_size[copy] == size)
        if not size or file.path in unfinished or any(filecmp.cmp(copy, file.path, shallow=False) for copy in alike):
            continue
        try:
            sheets = File(file.path, file.name, kind, getattr(settings, kind))
            if _scrub(db, sheets, _hashes(raw), partial(_kept_name, file, folder)) and not file.digest:
                file.path.unlink()
        except RecsysError:
            unreadable.append(file.path.relative_to(folder).as_posix())
    return unreadable


def _kept_name(file: RawFile, folder: Path) -> Path:
    """It has the digest from before the rewrite, so the file still counts once if it is sent again."""
    if file.digest:
        return file.path
    digest = digest_of(file.path, partition_folders(file.path.relative_to(folder)))
    return kept_path(file.path.parent, file.arrived, digest, file.path.name)


def _note_rewritten(db: DuckDBPyConnection, kind: Kind, batch: Batch) -> Path:
    db.execute("insert into scrubbed values (?, ?, 0, true)", [kind, batch.digest])
    return batch.path


def _hashes(raw: Path) -> list[str]:
    return sorted(Tombstones(raw).hashes())


def _scrub(db: DuckDBPyConnection, file: File, hashes: list[str], target: Callable[[], Path]) -> bool:
    """If the file has any of these users, write the rest of it to `target()`.

    Whatever its format was, it becomes Parquet with the same columns, so other settings can still read it.
    """
    with tempfile.TemporaryDirectory() as scratch:
        parts: list[str] = []
        found = False
        for sheet in open_sheets(db, file):
            columns, part = match_columns(db, sheet), Path(scratch, f"{len(parts)}.parquet")
            theirs = columns.is_by(lambda id_sql: f"coalesce(sha256({id_sql}) in {literals(hashes)}, false)")
            found |= bool(one_value(db, f"select true from ({columns.rows}) where {theirs} limit 1"))
            rest = columns.as_given(left_out=theirs)
            db.execute(f"copy ({rest}) to {literal(str(part))} (format parquet)")
            parts.append(file_literal(part))
        if found:
            with replacing(target()) as draft:
                whole = f"from read_parquet([{', '.join(parts)}], union_by_name = true, hive_partitioning = false)"
                db.execute(f"copy ({whole}) to {literal(str(draft))} (format parquet)")
    return found


def _replace_originals(db: DuckDBPyConnection, raw: Path, kind: Kind) -> None:
    """A dropped file is renamed as one that `keep` wrote: its sender may append to the old name."""
    query = """select path, size, modified, batch from seen_files
        where kind = $1 and batch in (select batch from scrubbed where kind = $1 and rewritten)"""
    seen = {path: rest for path, *rest in db.execute(query, [kind]).fetchall()}
    for file in raw_files(raw / kind):
        if not (entry := seen.get(file.path.relative_to(raw / kind).as_posix())):
            continue
        *stamp, digest = entry
        copy, status = ledger.copy_of(raw, kind, digest), file.path.stat()
        is_newer = not file.digest and stamp != [status.st_size, status.st_mtime_ns]  # the next load sees to it
        if is_newer or not copy.exists() or filecmp.cmp(copy, file.path):
            continue
        target = file.path if file.digest else kept_path(file.path.parent, file.arrived, digest, file.path.name)
        with replacing(target) as draft:
            shutil.copy2(copy, draft)
            ledger.note_seen(db, kind, target.relative_to(raw / kind), draft.stat(), digest)
        if target != file.path:
            file.path.unlink()
