"""Outside ids as row numbers."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

UNKNOWN = -1


@dataclass(frozen=True)
class Vocabulary:
    """Distinct text ids. An id's position is its row in every array built on this vocabulary."""

    ids: pa.Array

    @classmethod
    def of(cls, ids: Iterable[str]) -> "Vocabulary":
        return cls(pa.array(list(ids), pa.string()))

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.ids.to_pylist())}

    @cached_property
    def digests(self) -> "Vocabulary":
        """The same rows under one-way names."""
        return Vocabulary.of(hashlib.blake2b(name.encode(), digest_size=8).hexdigest() for name in self.ids.to_pylist())

    def rows(self, ids: "Iterable[str] | Vocabulary") -> np.ndarray:
        """Each id's row here, or `UNKNOWN`."""
        if isinstance(ids, Vocabulary):  # without a Python object for each id
            found = pc.index_in(ids.ids, value_set=self.ids).fill_null(UNKNOWN)
            return np.array(found, np.int32)
        known = self._rows
        return np.fromiter((known.get(name, UNKNOWN) for name in ids), np.int32)

    def rows_of_column(self, ids: pa.ChunkedArray) -> np.ndarray:
        """`rows`, for a column in which ids repeat."""
        encoded = ids.cast(pa.string()).combine_chunks().dictionary_encode(null_encoding="encode")
        return np.asarray(self.rows(encoded.dictionary.to_pylist())[encoded.indices.to_numpy()])

    def names(self, rows: np.ndarray) -> list[str]:
        return list(self.ids.take(rows).to_pylist())


def take_known(values: np.ndarray, rows: np.ndarray, fill: float = 0) -> np.ndarray:
    """`values[rows]`, with `fill` where a row is `UNKNOWN`."""
    if not len(values):
        return np.full((*rows.shape, *values.shape[1:]), fill, values.dtype)
    taken = np.asarray(values.take(rows, axis=0))
    taken[rows == UNKNOWN] = fill
    return taken
