"""Finding damaged files, and removing them so that a run builds them again."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from recsys_assets import progress, storage
from recsys_assets.home import POINTER, Home
from recsys_assets.lineage import Lineage
from recsys_assets.storage import Damaged

SERVED = ("champion", "snapshot")

Finding = tuple[Damaged, Path | None]
"""The damage, and what has to go before it can be rebuilt."""


def find_damage(home: Home, *, quick: bool) -> list[Damaged]:
    """A `quick` search doesn't read the large files."""
    findings = [*_in_artifacts(home, artifact_names(home), quick), *_in_text_cache(home, quick)]
    return [damage for damage, _ in findings]


def find_served_damage(home: Home) -> list[Damaged]:
    return [damage for damage, _ in _in_artifacts(home, SERVED, quick=True)]


def remove_damage(home: Home) -> None:
    """Hold the lock."""
    artifacts = _in_artifacts(home, artifact_names(home), quick=False)
    for damage, part in [*artifacts, *_in_text_cache(home, False), *_in_experiments(home), *_in_dagster(home)]:
        progress.say(f"{damage.path} {damage.fault}. It will be rebuilt.")
        if part and part.exists():
            storage.discard(part)


def artifact_names(home: Home, prefix: str = "") -> Iterator[str]:
    """Those with a pointer, and those with a stored version that has lost it."""
    for folder in sorted((home.artifacts / prefix).glob("[!.]*/")):
        if (folder / POINTER).exists() or any(folder.glob(f"[!.]*/{storage.PLAIN_FIELDS}")):
            yield prefix + folder.name
        else:
            yield from artifact_names(home, f"{prefix}{folder.name}/")


def _in_artifacts(home: Home, names: Iterable[str], quick: bool) -> Iterator[Finding]:
    for name in names:
        if not (pointer := home.pointer(name)):
            path = home.artifacts / name / POINTER
            yield Damaged(path, "is damaged" if path.exists() else "is missing"), None
            continue
        folder = home.folder(name, pointer.version)
        if folder.exists() or name in SERVED or pointer.read(Lineage).stored:  # a table has only its pointer
            yield from _in_folder(folder, quick)


def _in_folder(folder: Path, quick: bool) -> Iterator[Finding]:
    try:
        storage.verify(folder, quick=quick)
    except Damaged as damage:
        yield damage, folder


def _in_text_cache(home: Home, quick: bool) -> Iterator[Finding]:
    for path in sorted(home.text_cache.rglob("[!.]*.parquet")):
        try:
            with pq.ParquetFile(path, page_checksum_verification=True) as file:
                file.read([] if quick else None)
        except (pa.ArrowException, OSError, ValueError) as error:
            if getattr(error, "errno", None):  # the system's refusal. Arrow's own complaints have no number.
                raise
            yield Damaged(path), path


def _in_experiments(home: Home) -> Iterator[Finding]:
    stored = {path.parent for path in home.experiments.rglob(storage.PLAIN_FIELDS) if ".draft-" not in str(path)}
    for folder in sorted(folder for folder in stored if folder.parent not in stored):
        yield from _in_folder(folder, quick=True)


def _in_dagster(home: Home) -> Iterator[Finding]:
    """Dagster makes a missing database again, empty."""
    for path in sorted(home.dagster.rglob("*.db")):
        try:
            with closing(sqlite3.connect(path)) as db:
                db.execute("select count(*) from sqlite_master").fetchall()
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                yield Damaged(path), path
