"""The folder that holds all of a user's state."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout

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


class Home:
    def __init__(self, root: str | os.PathLike[str] | None = None) -> None:
        self.root = Path(root or os.environ.get("RECSYS_HOME") or "data").expanduser().resolve()
        self.settings_file = self.root / "recsys.toml"
        self.raw = self.root / "raw"
        self.warehouse = self.root / "warehouse.duckdb"
        self.artifacts = self.root / "artifacts"
        self.text_cache = self.root / "text-cache"
        self.mlflow = self.root / "mlflow"
        self.dagster = self.root / "dagster"
        self.reports = self.root / "reports"
        self.format_file = self.root / "format"
        self.lock_file = self.root / ".lock"
        if self.root.exists() and not self.root.is_dir():
            raise RecsysError(f"The home {self.root} is a file. Give --home a folder.")
        if self.format_file.is_file() and (found := self.format_file.read_text().strip()) != str(FORMAT):
            raise RecsysError(f"{self.root} has format {found}, and this version reads format {FORMAT}. Upgrade it.")

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Be the only writer. The lock is the operating system's, so it dies with its process."""
        self.root.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.lock_file, is_singleton=True)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            progress.say(f"Waiting for another run on {self.root} to finish.")
            lock.acquire()
        try:
            if not self.format_file.exists():
                storage.write_text(self.format_file, f"{FORMAT}\n")
            yield
        finally:
            lock.release()

    def pointer(self, name: str) -> Pointer | None:
        path = self.artifacts / name / POINTER
        return Pointer(**json.loads(path.read_bytes())) if path.exists() else None

    def require(self, name: str) -> Pointer:
        if pointer := self.pointer(name):
            return pointer
        raise RecsysError(f"{self.root} has no {name} yet. Build it with `recsys run`, or give another --home.")

    def folder(self, name: str, version: str) -> Path:
        return self.artifacts / name / version

    def load(self, kind: type[T], name: str) -> T:
        return storage.load(kind, self.folder(name, self.require(name).version))

    def last(self, kind: type[T], name: str) -> T | None:
        return self.load(kind, name) if self.pointer(name) else None

    def store(self, name: str, version: str, value: Any) -> None:
        """Write a version once. It is not current until `point` says so."""
        if not self.folder(name, version).exists():
            with storage.replacing(self.folder(name, version)) as draft:
                storage.save(value, draft)

    def point(self, name: str, pointer: Pointer) -> None:
        """Make a version current. The one before stays, for readers who are on it and for a run that is undone."""
        before = self.pointer(name)
        storage.write_text(self.artifacts / name / POINTER, json.dumps(asdict(pointer)))
        if before and before.version != pointer.version:
            for path in (self.artifacts / name).iterdir():
                if path.name not in (POINTER, pointer.version, before.version):
                    storage.discard(path)
