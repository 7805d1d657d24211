"""How a call reaches the workers: its large arguments go as files in a folder that all nodes share."""

import dataclasses
import hashlib
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from recsys_assets import storage
from recsys_assets.errors import RecsysError
from recsys_assets.home import Home

T = TypeVar("T")


@dataclass(frozen=True)
class Stored:
    """Stands for an argument that is on disk already."""

    kind: type
    path: Path

    @classmethod
    def of(cls, home: Home, kind: type, name: str) -> "Stored":
        return cls(kind, home.folder(name, home.require(name).version))

    def load(self) -> Any:
        if not self.path.exists():
            raise RecsysError(
                f"{socket.gethostname()} can't see {self.path}. "
                "If it is a Ray node, set ray.storage to a folder that every node has at the same path."
            )
        if self.kind is np.ndarray:
            return np.asarray(np.load(self.path, mmap_mode="c", allow_pickle=False))
        return storage.load(self.kind, self.path)


def unpacked(call: partial[T]) -> partial[T]:
    return partial(call.func, *(part.load() if isinstance(part, Stored) else part for part in call.args))


@dataclass(frozen=True)
class Exchange:
    folder: Path
    sees_home: bool

    def packed(self, call: partial[T]) -> partial[T]:
        """The call with only paths and small values left in it. Its arguments must be positional."""
        return partial(call.func, *(self._put(part, self.folder / str(place)) for place, part in enumerate(call.args)))

    def _put(self, part: Any, path: Path) -> Any:
        if isinstance(part, Stored):
            return part if self.sees_home else Stored(part.kind, shutil.copytree(part.path, path))
        if isinstance(part, np.ndarray):
            np.save(path := path.with_suffix(".npy"), part, allow_pickle=False)
        elif dataclasses.is_dataclass(part):
            storage.save(part, path)
        else:
            return part
        return Stored(type(part), path)


@contextmanager
def exchange(home: Home, shared: str) -> Iterator[Exchange]:
    """A folder for one call. Hold the home's lock: this also clears away what a killed run left."""
    owner = hashlib.blake2b(f"{socket.gethostname()}:{home.root}".encode(), digest_size=8).hexdigest()
    parent = (home.root / Path(shared).expanduser()) / f".draft-ray-{owner}"
    shutil.rmtree(parent, ignore_errors=True)
    try:
        parent.mkdir(exist_ok=True)
    except OSError as error:
        raise RecsysError(f"Can't write in ray.storage, {parent.parent}: {error.strerror}. Give a folder.") from error
    try:
        yield Exchange(Path(tempfile.mkdtemp(dir=parent)), sees_home=not shared)
    finally:
        shutil.rmtree(parent, ignore_errors=True)  # NFS keeps files that are still mapped
