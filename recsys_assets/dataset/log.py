"""Everything known at one moment, as arrays."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from recsys_assets.dataset.events import DAY as DAY
from recsys_assets.dataset.events import Events, Feedback
from recsys_assets.dataset.requests import Requests
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.vocabulary import Vocabulary
from recsys_assets.scratch import joined

BLOCK = 1 << 17
NO_TIME = -(2**62)
"""Stands for a time that isn't known. It is before every real one."""
NEVER = 2**62

_HEAD = 0.2


@dataclass(frozen=True)
class Catalogue:
    items: Vocabulary
    titles: pa.Array
    categories: pa.Array
    published: np.ndarray  # int64 [items], or NO_TIME
    available: np.ndarray  # bool [items]
    listed: np.ndarray  # bool [items]: in a catalogue file, and not only in the log
    first_logged: np.ndarray  # int64 [items]: the first event or impression, or NEVER
    tokens: np.ndarray  # [items, n]: categories and features
    attributes: pa.Array | None = None
    """Each item's map of today's values, for rules. No model may read them: some were caused by the log."""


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
class Log:
    catalogue: Catalogue
    users: Vocabulary
    user_tokens: np.ndarray  # [users, n]
    events: Events
    anonymous: Events
    """One row, of the events that have no user. They count towards popularity only."""
    impressions: Impressions
    end: int
    """Every event is before this time."""
    timed: bool
    """False if the events came without times, and were given random ones."""

    @property
    def items(self) -> Vocabulary:
        return self.catalogue.items

    @cached_property
    def feedback(self) -> Feedback:
        return self.events.feedback()

    @cached_property
    def histories(self) -> Feedback:
        """Each user's engagements: their positive feedback, repeats included."""
        return self.feedback.positives()

    @cached_property
    def by_item(self) -> Sequences:
        """Each item's engagements. The values are users, and one past the last user is anyone anonymous."""
        known, others = self.histories, self.anonymous.where(self.anonymous.levels > 0)
        values, times = np.append(known.values, others.values), np.append(known.times, others.times)
        return Sequences(np.append(known.offsets, len(values)), values, times).transposed(len(self.items))

    @property
    def popularity(self) -> np.ndarray:
        return self.by_item.lengths

    @cached_property
    def tail(self) -> np.ndarray:
        """The items outside the most popular fifth of the eligible ones, with any that tie with them."""
        counts = self.popularity[self.eligible(self.end)]
        return self.popularity <= (np.quantile(counts, 1 - _HEAD) if len(counts) else 0)

    @cached_property
    def usual_level(self) -> int:
        """That of the commonest positive event. It is taken for one whose type isn't given."""
        return int(np.bincount(self.events.levels[self.events.levels > 0], minlength=2)[1:].argmax()) + 1

    @cached_property
    def appeared(self) -> np.ndarray:
        """When each item was published or first logged; `NO_TIME` if neither is known."""
        published, logged = self.catalogue.published, self.catalogue.first_logged
        earliest = np.minimum(
            np.where(published == NO_TIME, NEVER, published), np.where(logged < self.end, logged, NEVER)
        )
        return np.where(earliest == NEVER, NO_TIME, earliest)

    @cached_property
    def first_engaged(self) -> np.ndarray:
        """Each item's first engagement, or the end of the log."""
        return self.by_item.first_times(self.end)

    @cached_property
    def clock(self) -> np.ndarray:
        """Times that cut the engagements into equal parts. A part means the same on a slow log and a busy one."""
        return np.quantile(self.by_item.times, np.linspace(0, 1, 1025), method="lower")

    def share_before(self, times: np.ndarray) -> np.ndarray:
        return np.minimum(np.searchsorted(self.clock, times) / (len(self.clock) - 1), 1)

    def time_at(self, fractions: np.ndarray | float) -> np.ndarray:
        return self.clock[np.rint(np.clip(fractions, 0, 1) * (len(self.clock) - 1)).astype(int)]

    def recent_popularity(self, fraction: float) -> np.ndarray:
        """Each item's engagements among the newest `fraction` of them all."""
        return self.popularity - self.by_item.count_before(np.arange(len(self.items)), self.time_at(1 - fraction))

    def trend(self, fading: float) -> np.ndarray:
        """Each item's fraction of the engagements, whose weights fall by e over each `fading` fraction of the log."""
        weights = np.exp(-self._ages / np.float32(fading))
        return self.by_item.sums(weights) / weights.sum()

    @cached_property
    def _ages(self) -> np.ndarray:
        """For each engagement in `by_item`, the fraction of them that came later."""
        _, moments, counts = np.unique(self.by_item.times, return_inverse=True, return_counts=True)
        return (1 - np.cumsum(counts) / counts.sum()).astype(np.float32)[moments]

    def eligible(self, now: int) -> np.ndarray:
        """Items that a list may hold. An engagement proves an item is out, whatever its date says."""
        catalogue = self.catalogue
        known = catalogue.listed | (catalogue.first_logged < self.end)
        return catalogue.available & known & ((catalogue.published <= now) | (self.popularity > 0))

    def last_refresh(self, times: np.ndarray) -> np.ndarray:
        """The newest daily refresh at or before each time, counting back from the end of the log."""
        return np.minimum(self.end + (times - self.end) // DAY * DAY, self.end)

    def requests(self, users: np.ndarray) -> Requests:
        """At the end of the log."""
        return Requests.of(self.events.take(users), users, self.end)

    def before(self, end: int) -> "Log":
        """The same vocabularies, with only the earlier events."""
        return replace(self.events_before(end), impressions=self.impressions.between(NO_TIME, end))

    def events_before(self, end: int) -> "Log":
        """As `before`, but impressions are too many to copy for every cut: their readers go by `end`."""
        events, anonymous = (part.where(part.times < end) for part in (self.events, self.anonymous))
        return replace(self, events=events, anonymous=anonymous, end=end)
