"""The folder that holds all of a user's state."""

import json
import os
import re
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from recsys_assets import erasure, progress, storage
from recsys_assets.errors import RecsysError
from recsys_assets.tombstones import Tombstones, hashed

T = TypeVar("T")

FORMAT = 2
POINTER = "current.json"
_NAME = re.compile(r"[A-Za-z0-9_]+")


@dataclass(frozen=True)
class Pointer:
    """Which version of an artifact is current, and its records of `lineage.py`."""

    version: str
    facts: dict[str, Any] = field(default_factory=dict)
    """The records' fields, as they are stored."""

    @classmethod
    def of(cls, version: str, *records: Any) -> "Pointer":
        return cls(version).updated(*records)

    def updated(self, *records: Any) -> "Pointer":
        stored = [to_jsonable_python(record, fallback=lambda number: number.item()) for record in records if record]
        return Pointer(self.version, self.facts | {name: value for each in stored for name, value in each.items()})

    def read(self, kind: type[T]) -> T:
        names = [each.name for each in fields(kind)]  # type: ignore[arg-type]
        return kind(**{name: self.facts[name] for name in names if name in self.facts})


_POINTERS = TypeAdapter(Pointer)


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise RecsysError(f"A home's name has only letters, digits and _, so {name!r} won't do.")


class Home:
    def __init__(self, root: str | os.PathLike[str] | None = None) -> None:
        self.root = Path(root or os.environ.get("RECSYS_HOME") or "data").expanduser().resolve()
        self.settings_file = self.root / "recsys.toml"
        self.raw = self.root / "raw"
        self.warehouse = self.root / "warehouse.duckdb"
        self.spill = Path(f"{self.warehouse}.tmp")  # DuckDB's own choice
        self.artifacts = self.root / "artifacts"
        self.text_cache = self.root / "text-cache"
        self.mlflow = self.root / "mlflow"
        self.dagster = self.root / "dagster"
        self.experiments = self.root / "experiment-cache"
        self.reports = self.root / "reports"
        self.format_file = self.root / "format"
        self.name_file = self.root / "name"
        self.runs_file = self.root / "runs.json"
        self.alerts_file = self.root / ".alerts.json"
        self.lock_file = self.root / ".lock"
        self.writer_file = self.root / ".writer"
        self.tombstones = Tombstones(self.raw)
        if self.root.exists() and not self.root.is_dir():
            raise RecsysError(f"The home {self.root} is a file. Give --home a folder.")
        if (found := self._format() or FORMAT) > FORMAT:
            raise RecsysError(f"{self.root} has format {found}, and this version reads up to {FORMAT}. Upgrade it.")

    def _format(self) -> int | None:
        """None if the file is missing or damaged."""
        text = self.format_file.read_bytes().strip() if self.format_file.is_file() else b""
        return int(text) if text.isdigit() else None

    @property
    def outdated(self) -> bool:
        """An earlier version built it, and a run has to upgrade it."""
        return (self._format() or FORMAT) < FORMAT

    @property
    def exists(self) -> bool:
        return any(path.exists() for path in self.parts)

    @property
    def name(self) -> str | None:
        """It scopes the home's names in what several homes share, such as an MLflow server."""
        if not self.name_file.is_file():
            return None
        if not _NAME.fullmatch(name := self.name_file.read_text(errors="replace").strip()):
            raise RecsysError(f"{self.name_file} must hold the home's name. Write it there again.")
        return name

    def take_name(self, name: str) -> None:
        check_name(name)
        if name != self.name:
            if (self.artifacts / "champion").exists() or (self.mlflow / "owner").exists():
                raise RecsysError(f"{self.root} has models under its present name. Name a home before its first run.")
            storage.write_text(self.name_file, f"{name}\n")

    @property
    def parts(self) -> list[Path]:
        """What the product keeps here. Anything else is the user's."""
        folders = [self.raw, self.artifacts, self.text_cache, self.mlflow, self.dagster, self.experiments]
        return [*folders, self.settings_file, self.format_file, self.warehouse, Path(f"{self.warehouse}.wal")]

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Be the only writer. The lock is the operating system's, so it dies with its process."""
        existed, lock = self.root.exists(), FileLock(self.lock_file, is_singleton=True)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            progress.say(f"Waiting for another run on {self.root} to finish.")
            lock.acquire()
        try:
            yield
        finally:
            if lock.lock_counter == 1 and not self.exists:  # no home came of it
                self.lock_file.unlink(missing_ok=True)
                if not existed and not any(self.root.iterdir()):
                    self.root.rmdir()
            lock.release()

    @property
    def busy(self) -> bool:
        try:
            with FileLock(self.lock_file, blocking=False):
                return False
        except Timeout:
            return True

    def prepare(self) -> None:
        """Mark the format, and clear away what a killed writer left half done. Hold the lock."""
        if not self._format():
            storage.write_text(self.format_file, f"{FORMAT}\n")
        for folder in (self.raw, self.artifacts, self.text_cache, self.mlflow):
            for draft in list(folder.rglob(".draft-*")):
                storage.remove(draft)
        for draft in [*self.root.glob(".draft-*/"), *self.root.glob(".draft-*.duckdb*")]:  # others may be an export's
            storage.remove(draft)

    def pointer(self, name: str) -> Pointer | None:
        """None if it is missing or damaged. Either way a run writes it again."""
        try:
            return _POINTERS.validate_python(storage.read_file(self.artifacts / name / POINTER))
        except (storage.Damaged, ValidationError):
            return None

    def read(self, kind: type[T], name: str) -> T:
        """One of the pointer's records, or its defaults if there is no pointer."""
        return pointer.read(kind) if (pointer := self.pointer(name)) else kind()

    def require(self, name: str) -> Pointer:
        if self.outdated:
            command = f"recsys run --home {shlex.quote(str(self.root))}"
            raise RecsysError(f"{self.root} was built by an earlier version. Run `{command}` once to upgrade it.")
        if pointer := self.pointer(name):
            return pointer
        if (path := self.artifacts / name / POINTER).exists():
            raise storage.Damaged(path)
        if any(path.parent.glob("[!.]*")) or (self.artifacts / "champion").exists():
            raise storage.Damaged(path, "is missing")
        raise RecsysError(f"{self.root} has no {name} yet. Build it with `recsys run`, or give another --home.")

    def folder(self, name: str, version: str) -> Path:
        return self.artifacts / name / version

    def load(self, kind: type[T], name: str) -> T:
        pending = {hashed(user_id) for user_id in self.tombstones.pending()} if name == "snapshot" else set()
        folder = self.folder(name, self.require(name).version)
        if not (rows := erasure.rows_of(folder / erasure.LOG, pending) if pending else []):
            return storage.load(kind, folder)
        # A user is forgotten from the moment that it is asked for. Mapped files outlive their names.
        with tempfile.TemporaryDirectory() as scratch:
            erasure.copy_without(folder, Path(scratch, name), rows, erasure.LOG)
            return storage.load(kind, Path(scratch, name))

    def request_forgetting(self, user_id: str) -> None:
        if not (self.raw / "events").exists():
            raise RecsysError(f"{self.root} has no events, so there is nobody to forget. Give another --home.")
        if not user_id:
            raise RecsysError("Give the id of the user to forget.")
        self.tombstones.request(user_id)

    def last(self, kind: type[T], name: str) -> T | None:
        """None if there is none, or if it is damaged or doesn't fit the code."""
        try:
            return self.load(kind, name) if self.pointer(name) else None
        except storage.Unreadable:
            return None

    def store(self, name: str, version: str, value: Any) -> None:
        """Write a version once. It is not current until `point` says so."""
        if not self.folder(name, version).exists():
            with storage.replacing(self.folder(name, version)) as draft:
                storage.save(value, draft)

    def point(self, name: str, pointer: Pointer) -> None:
        """Make a version current."""
        if pointer != self.pointer(name):
            storage.write_text(self.artifacts / name / POINTER, json.dumps(asdict(pointer)))

    def prune(self) -> None:
        """Keep each artifact's current version and the newest other one, which a reader may still be on."""
        for path in list(self.artifacts.rglob(POINTER)):
            if not (current := self.pointer(path.parent.relative_to(self.artifacts).as_posix())):
                continue
            others = [folder for folder in path.parent.glob("*/") if folder.name != current.version]
            for folder in sorted(others, key=lambda folder: folder.stat().st_mtime_ns)[:-1]:
                storage.discard(folder)
