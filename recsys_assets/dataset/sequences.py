"""Many timed lists in three flat arrays: users' histories, or the events of each item."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numba
import numpy as np
from scipy import sparse

from recsys_assets.dataset.vocabulary import UNKNOWN, take_known


@dataclass(frozen=True)
class Sequences:
    """Row `r` is `values[offsets[r] : offsets[r + 1]]`, oldest first. Times are Unix seconds.

    A subclass adds more arrays that run beside `values`.
    """

    offsets: np.ndarray  # int64 [rows + 1]
    values: np.ndarray  # int32
    times: np.ndarray  # int64

    @staticmethod
    def of_lengths(lengths: np.ndarray, values: np.ndarray, times: np.ndarray) -> "Sequences":
        values, times = np.require(values, np.int32, ["C", "W"]), np.require(times, np.int64, ["C", "W"])
        return Sequences(offsets_of(lengths), values, times)

    @staticmethod
    def empty(rows: int) -> "Sequences":
        return Sequences.of_lengths(np.zeros(rows, int), np.empty(0), np.empty(0))

    @property
    def plain_values(self) -> "Sequences":
        """Without a subclass's arrays."""
        return Sequences(self.offsets, self.values, self.times)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def owners(self) -> np.ndarray:
        """The row of each value."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.lengths)

    def owners_of(self, block: slice) -> np.ndarray:
        """`owners[block]`, without the others."""
        first, last = np.searchsorted(self.offsets, [block.start, block.stop - 1], side="right") - 1
        edges = self.offsets[first : last + 2].clip(block.start, block.stop)
        return np.repeat(np.arange(first, last + 1, dtype=np.int32), np.diff(edges))

    @property
    def places_from_end(self) -> np.ndarray:
        """For each value, 0 if it is its row's newest, 1 for the one before, and so on."""
        return np.repeat(self.offsets[1:] - 1, self.lengths) - np.arange(len(self.values))

    def first_times(self, empty: int) -> np.ndarray:
        return take_known(self.times, np.where(self.lengths > 0, self.offsets[:-1], UNKNOWN), empty)

    def last_times(self, empty: int) -> np.ndarray:
        return take_known(self.times, np.where(self.lengths > 0, self.offsets[1:] - 1, UNKNOWN), empty)

    @property
    def columns(self) -> list[np.ndarray]:
        return [getattr(self, field.name) for field in fields(self)[1:]]

    def take(self, rows: np.ndarray, counts: np.ndarray | None = None) -> Self:
        """These rows, or each one's first `counts` values. An `UNKNOWN` row is empty."""
        lengths = take_known(self.lengths, rows) if counts is None else counts
        places = ranges(self.offsets[rows], lengths)
        return type(self)(offsets_of(lengths), *(column[places] for column in self.columns))

    def where(self, keep: np.ndarray) -> Self:
        return type(self)(offsets_of(keep)[self.offsets], *(column[keep] for column in self.columns))

    def newest(self, count: int) -> Self:
        """At most `count` values of each row."""
        return self if self.lengths.max(initial=0) <= count else self.where(self.places_from_end < count)

    def followed_by(self, later: Self) -> Self:
        """Each row, and then the same row of `later`."""
        ends = np.repeat(self.offsets[1:], later.lengths)
        joined = (np.insert(own, ends, new) for own, new in zip(self.columns, later.columns, strict=True))
        return type(self)(self.offsets + later.offsets, *joined)

    def stacked(self, more: Self) -> Self:
        """These rows, and then those of `more`."""
        columns = map(np.append, self.columns, more.columns)
        return type(self)(np.append(self.offsets, self.offsets[-1] + more.offsets[1:]), *columns)

    def sums(self, amounts: np.ndarray) -> np.ndarray:
        """Each row's total of `amounts`, which run beside the values."""
        return np.bincount(self.owners, amounts, len(self))

    def with_values(self, values: np.ndarray, time: int = 0) -> "Sequences":
        """Each row followed by its known ones of [rows, n] values."""
        known = values != UNKNOWN
        counts = known.sum(axis=1)
        ends = np.repeat(self.offsets[1:], counts)
        joined = np.insert(self.values, ends, values[known]), np.insert(self.times, ends, time)
        return Sequences.of_lengths(self.lengths + counts, *joined)

    def transposed(self, columns: int) -> "Sequences":
        """For each value, the rows that hold it, by time."""
        order = np.lexsort((self.times, self.values))
        return Sequences.of_lengths(np.bincount(self.values, minlength=columns), self.owners[order], self.times[order])

    def matrix(self, columns: int, weights: np.ndarray | None = None) -> sparse.csr_array:
        data = np.ones(len(self.values), np.float32) if weights is None else weights.astype(np.float32)
        # A copy, because scipy sorts indices in place and ours are in order of time.
        return sparse.csr_array((data, self.values, self.offsets), shape=(len(self), columns), copy=True)

    def count_before(self, rows: np.ndarray, times: np.ndarray | int) -> np.ndarray:
        """How many of each row's values came strictly before its time. The arguments broadcast."""
        rows, times = np.broadcast_arrays(rows, times)
        flat = _count_before(self.offsets, self.times, rows.astype(np.int32).ravel(), times.astype(np.int64).ravel())
        return flat.reshape(rows.shape)

    def recent(
        self, rows: np.ndarray, counts: np.ndarray, length: int, round_to: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Values and times of the newest `length` among each row's first `counts`, newest first.

        Both are [rows, width], and `UNKNOWN` past a row's end. The width is the one needed, rounded up within `length`.
        """
        places = self.recent_places(rows, counts, length, round_to)
        return take_known(self.values, places, UNKNOWN), take_known(self.times, places, UNKNOWN)

    def recent_places(self, rows: np.ndarray, counts: np.ndarray, length: int, round_to: int = 1) -> np.ndarray:
        """Where the values of `recent` stand."""
        back = np.arange(np.clip(-(-counts.max(initial=0) // round_to) * round_to, 1, length))
        return np.where(back < counts[:, None], (self.offsets[rows] + counts - 1)[:, None] - back, UNKNOWN)

    def contains(self, values: np.ndarray) -> np.ndarray:
        """For [rows, n] values, whether each is in its row."""
        columns = max(values.max(initial=0), self.values.max(initial=0)) + 1
        return _contains(self.offsets, self.values, np.require(values, np.int32, "C"), columns)

    def first_absent(self, ranking: np.ndarray, count: int) -> np.ndarray:
        """For each row, the first `count` values of `ranking` that it doesn't hold, padded with `UNKNOWN`."""
        head = np.concatenate([ranking[: count + self.lengths.max(initial=0)], np.full(count, UNKNOWN, np.int32)])
        tiled = np.tile(head, (len(self), 1))
        absent = ~self.contains(tiled)
        return tiled[absent & (np.cumsum(absent, axis=1) <= count)].reshape(len(self), count)


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`arange(start, start + length)` for each pair, joined."""
    ends = np.cumsum(lengths)
    return np.repeat(starts - ends + lengths, lengths) + np.arange(lengths.sum())


@numba.njit(cache=True, nogil=True)
def _count_before(offsets: np.ndarray, times: np.ndarray, rows: np.ndarray, limits: np.ndarray) -> np.ndarray:
    counts = np.zeros(len(rows), np.int32)
    for index, row in enumerate(rows):
        if row == UNKNOWN:
            continue
        low, size, limit = offsets[row], offsets[row + 1] - offsets[row], limits[index]
        while size > 0:  # no branch on the comparison, which a CPU can't predict
            half = size >> 1
            low += (times[low + half] < limit) * (size - half)
            size = half
        counts[index] = low - offsets[row]
    return counts


@numba.njit(cache=True, nogil=True)
def _contains(offsets: np.ndarray, values: np.ndarray, asked: np.ndarray, columns: int) -> np.ndarray:
    found = np.zeros(asked.shape, np.bool_)
    holder = np.zeros(columns, np.int32)
    for row in range(len(asked)):
        for place in range(offsets[row], offsets[row + 1]):
            holder[values[place]] = row + 1
        for column, value in enumerate(asked[row]):
            found[row, column] = value != UNKNOWN and holder[value] == row + 1
    return found
