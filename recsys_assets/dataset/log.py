"""Everything known at one moment, as arrays."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.vocabulary import Vocabulary
from recsys_assets.scratch import joined

BLOCK = 1 << 17
DAY = 86_400
NO_TIME = -(2**62)
"""Stands for a time that isn't known. It is before every real one."""


@dataclass(frozen=True)
class Catalogue:
    items: Vocabulary
    titles: pa.Array
    categories: pa.Array
    published: np.ndarray  # int64 [items], or NO_TIME
    available: np.ndarray  # bool [items]
    tokens: np.ndarray  # [items, n]: categories and features


class Piece(NamedTuple):
    """Some impressions, in order of user and time."""

    users: np.ndarray
    items: np.ndarray
    times: np.ndarray
    clicked: np.ndarray
    requests: np.ndarray
    tokens: np.ndarray


@dataclass(frozen=True)
class Impressions:
    """One entry for each item shown in a request. The arrays run beside `shown.values`, and are mapped from disk."""

    shown: Sequences  # items, by user
    clicked: np.ndarray  # bool
    requests: np.ndarray  # uint32; tells apart one user's requests
    tokens: np.ndarray  # [entries, n]: request features

    @classmethod
    def of_pieces(cls, pieces: Iterable[Piece], users: int, width: int) -> "Impressions":
        """Join pieces that have `width` columns of tokens. Columns that hold only padding are left off."""
        lengths, used = np.zeros(users, np.int64), np.zeros(width, bool)

        def columns() -> Iterator[tuple[np.ndarray, ...]]:
            for piece in pieces:
                if len(piece.users):
                    lengths[piece.users[0] : piece.users[-1] + 1] += np.bincount(piece.users - piece.users[0])
                    used[~used] = piece.tokens[:, ~used].any(axis=0)
                    yield piece[1:]

        empty = [np.zeros(0, kind) for kind in (np.int32, np.int64, np.bool_, np.uint32)]
        items, times, clicked, requests, tokens = joined(columns(), [*empty, np.zeros((0, width), np.int16)])
        tokens = tokens[:, : len(np.trim_zeros(used, "b"))]
        return cls(Sequences.of_lengths(lengths, items, times), clicked, requests, tokens)

    def __len__(self) -> int:
        return len(self.clicked)

    def blocks(self) -> list[slice]:
        """The entries in blocks, of which only one need be in memory."""
        return [slice(start, min(start + BLOCK, len(self))) for start in range(0, len(self), BLOCK)]

    def where(self, keep: np.ndarray) -> "Impressions":
        return self.filtered(lambda block: keep[block])

    def between(self, start: int, end: int) -> "Impressions":
        """From the time `start` until before `end`."""
        times = self.shown.times
        return self.filtered(lambda block: (start <= times[block]) & (times[block] < end))

    def filtered(self, keep: Callable[[slice], np.ndarray]) -> "Impressions":
        """`keep` gives a block's mask, so that no array in memory is as long as the log."""
        columns = self.shown.values, self.shown.times, self.clicked, self.requests, self.tokens

        def piece(block: slice) -> Piece:
            kept = np.flatnonzero(keep(block))
            return Piece(self.shown.owners_of(block)[kept], *(column[block].take(kept, axis=0) for column in columns))

        return Impressions.of_pieces(map(piece, self.blocks()), len(self.shown), self.tokens.shape[1])


@dataclass(frozen=True)
class Queries:
    """Who wants a list, and when."""

    histories: Sequences
    users: np.ndarray  # rows in the log, or UNKNOWN
    now: np.ndarray  # int64

    def __len__(self) -> int:
        return len(self.users)

    def take(self, rows: np.ndarray) -> "Queries":
        return Queries(self.histories.take(rows), self.users[rows], self.now[rows])

    def recent(self, length: int) -> tuple[np.ndarray, np.ndarray]:
        return self.histories.recent(np.arange(len(self)), self.histories.lengths, length)

    def batches(self, size: int) -> list[np.ndarray]:
        """Rows in batches of similar history length, which need little padding."""
        order = np.argsort(self.histories.lengths, kind="stable")
        return [order[start : start + size] for start in range(0, len(order), size)]


@dataclass(frozen=True)
class Log:
    catalogue: Catalogue
    users: Vocabulary
    user_tokens: np.ndarray  # [users, n]
    histories: Sequences
    """Each user's engaged items. An item stands once, at the first engagement."""
    impressions: Impressions
    end: int
    """Every event is before this time. It is "now" for a request that gives none."""
    timed: bool
    """False if the events came without times, and were given random ones."""

    @property
    def items(self) -> Vocabulary:
        return self.catalogue.items

    @cached_property
    def by_item(self) -> Sequences:
        return self.histories.transposed(len(self.items))

    @cached_property
    def popularity(self) -> np.ndarray:
        return np.bincount(self.histories.values, minlength=len(self.items))

    @cached_property
    def first_engaged(self) -> np.ndarray:
        """Each item's first engagement, or the end of the log."""
        return self.by_item.first_times(self.end)

    @cached_property
    def clock(self) -> np.ndarray:
        """Times that cut the engagements into equal shares. A share means the same on a slow log and a busy one."""
        return np.quantile(self.histories.times, np.linspace(0, 1, 1025), method="lower")

    def share_before(self, times: np.ndarray) -> np.ndarray:
        return np.minimum(np.searchsorted(self.clock, times) / (len(self.clock) - 1), 1)

    def time_at(self, shares: np.ndarray | float) -> np.ndarray:
        return self.clock[np.rint(np.clip(shares, 0, 1) * (len(self.clock) - 1)).astype(int)]

    def recent_popularity(self, share: float) -> np.ndarray:
        """Each item's engagements among the newest `share` of them all."""
        return self.popularity - self.by_item.count_before(np.arange(len(self.items)), self.time_at(1 - share))

    def eligible(self, now: int) -> np.ndarray:
        """Items that a list may hold. An engagement proves an item is out, whatever its date says."""
        return self.catalogue.available & ((self.catalogue.published <= now) | (self.popularity > 0))

    def last_refresh(self, times: np.ndarray) -> np.ndarray:
        """The newest daily refresh at or before each time, counting back from the end of the log."""
        return np.minimum(self.end + (times - self.end) // DAY * DAY, self.end)

    def queries(self, users: np.ndarray) -> Queries:
        return Queries(self.histories.take(users), users, np.full(len(users), self.end))

    def before(self, end: int) -> "Log":
        """The same vocabularies, with only the earlier events."""
        histories = self.histories.where(self.histories.times < end)
        return replace(self, histories=histories, impressions=self.impressions.between(NO_TIME, end), end=end)
