"""Arrays too long for memory, in scratch files. The files have no names, so even a killed process leaves none."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa

_folders: list[Path] = []


@contextmanager
def scratch_in(folder: Path) -> Iterator[None]:
    """Keep scratch files on this folder's disk. Otherwise they go to the system's temporary folder."""
    _folders.append(folder)
    try:
        yield
    finally:
        _folders.remove(folder)


def scratch_file() -> IO[bytes]:
    return tempfile.TemporaryFile(dir=_folders[-1] if _folders else None)


def joined(pieces: Iterable[Sequence[np.ndarray]], empty: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Each column of the pieces as one mapped array. `empty` gives the columns' types and widths."""
    with ExitStack() as stack:
        files, rows = [stack.enter_context(scratch_file()) for _ in empty], 0
        for piece in pieces:
            rows += len(piece[0])
            for file, column, like in zip(files, piece, empty, strict=True):
                # Written and not assigned, since a full disk kills a process that writes to a mapping.
                file.write(np.ascontiguousarray(column, like.dtype).ravel().data)
        return [_mapped(file, like.dtype, (rows, *like.shape[1:])) for file, like in zip(files, empty, strict=True)]


def spooled(schema: pa.Schema, batches: Iterable[pa.RecordBatch | pa.Table]) -> pa.Table:
    """The batches as one mapped table."""
    with scratch_file() as file:
        with pa.ipc.new_stream(file, schema) as writer:
            for batch in batches:
                writer.write(batch)
        return pa.ipc.open_stream(pa.py_buffer(_mapped(file, np.dtype(np.uint8), (file.tell(),)))).read_all()


def _mapped(file: IO[bytes], kind: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    file.flush()
    return np.asarray(np.memmap(file, kind, "r+", shape=shape)) if all(shape) else np.zeros(shape, kind)


class Bins:
    """Sorts records into bins in a file, to be read back one bin at a time. `sizes` is the most that each holds."""

    def __init__(self, file: IO[bytes], kind: np.dtype, sizes: np.ndarray) -> None:
        self._file, self._kind = file, kind
        self._starts, self._counts = np.cumsum(sizes) - sizes, np.zeros_like(sizes)

    def add(self, records: np.ndarray, bins: np.ndarray) -> None:
        counts = np.bincount(bins)
        ordered, ends = records.take(np.argsort(bins, kind="stable")), np.cumsum(counts)
        for number in np.flatnonzero(counts):
            self._file.seek((self._starts[number] + self._counts[number]) * self._kind.itemsize)
            self._file.write(ordered[ends[number] - counts[number] : ends[number]].tobytes())
            self._counts[number] += counts[number]

    def __iter__(self) -> Iterator[np.ndarray]:
        for number in np.flatnonzero(self._counts):
            self._file.seek(self._starts[number] * self._kind.itemsize)
            yield np.frombuffer(self._file.read(self._counts[number] * self._kind.itemsize), self._kind)
