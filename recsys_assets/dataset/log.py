"""Everything known at one moment, as arrays."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.vocabulary import Vocabulary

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


@dataclass(frozen=True)
class Impressions:
    """One entry for each item shown in a request. The arrays run beside `shown.values`."""

    shown: Sequences  # items, by user
    clicked: np.ndarray  # bool
    requests: np.ndarray  # uint32; tells apart one user's requests
    tokens: np.ndarray  # [entries, n]: request features

    def __len__(self) -> int:
        return len(self.clicked)

    def blocks(self) -> list[slice]:
        """The entries in pieces. A stored log is mapped from disk, so only one piece need be in memory."""
        return [slice(start, min(start + BLOCK, len(self))) for start in range(0, len(self), BLOCK)]

    def where(self, keep: np.ndarray) -> "Impressions":
        return Impressions(self.shown.where(keep), self.clicked[keep], self.requests[keep], self.tokens[keep])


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
        impressions = self.impressions.where(self.impressions.shown.times < end)
        return replace(self, histories=histories, impressions=impressions, end=end)
