"""The folder that holds all of a user's state."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from recsys_assets import progress, storage
from recsys_assets.errors import RecsysError

T = TypeVar("T")

FORMAT = 1
POINTER = "current.json"


@dataclass(frozen=True)
class Pointer:
    """Which version of an artifact is current, and a few facts that are wanted without loading it."""

    version: str
    facts: dict[str, Any] = field(default_factory=dict)


_POINTERS = TypeAdapter(Pointer)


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
        self.lock_file = self.root / ".lock"
        if self.root.exists() and not self.root.is_dir():
            raise RecsysError(f"The home {self.root} is a file. Give --home a folder.")
        if self.format_file.is_file() and (found := self.format_file.read_text().strip()) != str(FORMAT):
            raise RecsysError(f"{self.root} has format {found}, and this version reads format {FORMAT}. Upgrade it.")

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
            if lock.lock_counter == 1 and not any(path.exists() for path in self.parts):  # no home came of it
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
        if not self.format_file.exists():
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

    def require(self, name: str) -> Pointer:
        if pointer := self.pointer(name):
            return pointer
        if (path := self.artifacts / name / POINTER).exists():
            raise storage.Damaged(path)
        if any(path.parent.glob("[!.]*")):
            raise storage.Damaged(path, "is missing")
        raise RecsysError(f"{self.root} has no {name} yet. Build it with `recsys run`, or give another --home.")

    def folder(self, name: str, version: str) -> Path:
        return self.artifacts / name / version

    def load(self, kind: type[T], name: str) -> T:
        return storage.load(kind, self.folder(name, self.require(name).version))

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
