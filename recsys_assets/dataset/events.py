"""Users' whole histories, and the view of them that models learn from."""

import math
import re
from dataclasses import dataclass
from enum import IntEnum

import numba
import numpy as np

from recsys_assets.dataset.sequences import Sequences

DAY = 86_400


class Level(IntEnum):
    """What an event says of the item."""

    NEGATIVE = -1
    IGNORED = 0
    """Nothing, but the user has met the item."""
    VIEW = 1
    INTENT = 2
    CONVERSION = 3

    @classmethod
    def of_positive(cls, event_type: str | None) -> "Level":
        return next((level for level, words in _WORDS.items() if words.search((event_type or "").lower())), cls.VIEW)


_WORDS = {
    Level.INTENT: re.compile("cart|basket|bag|checkout|wish|fav|like|save|bookmark|share|follow"),
    Level.CONVERSION: re.compile("purchas|buy|bought|order|transaction|install|download|subscri|conver|booking|booked"),
}
# A strength is the product of these. Models learn their own weight for each range of strengths, so only the order and
# the rough spacing matter.
_PER_LEVEL = 0.5
_PER_RATING = 0.75
_PER_LOG_AMOUNT = 0.15
_LIKED = 0.3  # 3.5 stars of 5, or 7 points of 10


@dataclass(frozen=True)
class Events(Sequences):
    """Every event but the impressions, by user. The values are items."""

    levels: np.ndarray  # int8
    labelled: np.ndarray  # bool: a positive of the type that lists aim at
    ratings: np.ndarray  # float32: from -1 to 1 over the log's scale, or NaN
    quantities: np.ndarray  # float32: never negative; NaN if the log has none
    baskets: np.ndarray  # uint32: a hash of the basket or session, or 0

    @classmethod
    def plain(cls, items: Sequences) -> "Events":
        """Positive events of which nothing more is known."""
        count = len(items.values)
        unknown = np.full(count, np.nan, np.float32)
        levels, labelled, baskets = np.ones(count, np.int8), np.ones(count, bool), np.zeros(count, np.uint32)
        return cls(items.offsets, items.values, items.times, levels, labelled, unknown, unknown, baskets)

    def feedback(self) -> "Feedback":
        """One entry for each user, item and day. All entries of an item that the user came to dislike are negative."""
        # The kernel's tables are as long as the number of distinct items here, not as the catalogue.
        small = len(self.values) < self.values.max(initial=0)
        items = np.unique(self.values, return_inverse=True)[1].astype(np.int32) if small else self.values
        kept, strengths, labelled, firsts = _condense(
            self.offsets, items, self.times, self.levels, self.labelled, self.ratings, self.quantities
        )
        entries = Feedback(
            self.offsets, self.values, self.times, strengths, labelled, self.ratings < _LIKED, firsts, self.baskets
        )
        return entries.where(kept)


@dataclass(frozen=True)
class Feedback(Sequences):
    strengths: np.ndarray  # float32: 1 for a plain view, more for more, and -1 against the item
    labelled: np.ndarray  # bool
    lukewarm: np.ndarray  # bool: rated, but not highly
    firsts: np.ndarray  # bool: false for a repeat
    baskets: np.ndarray

    def positives(self) -> "Feedback":
        liked = self.strengths > 0
        return self if liked.all() else self.where(liked)


@numba.njit(cache=True, nogil=True)
def _condense(
    offsets: np.ndarray,
    items: np.ndarray,
    times: np.ndarray,
    levels: np.ndarray,
    labelled: np.ndarray,
    ratings: np.ndarray,
    quantities: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    count, size = len(items), items.max() + 1 if len(items) else 0
    kept, firsts, any_labelled = np.zeros(count, np.bool_), np.zeros(count, np.bool_), np.zeros(count, np.bool_)
    strengths, amounts = np.zeros(count, np.float32), np.zeros(count, np.float32)
    latest, owned, disliked = np.full(size, -1, np.int64), np.zeros(size, np.float32), np.zeros(size, np.bool_)
    highest = np.zeros(size, np.int8)
    for user in range(len(offsets) - 1):
        for place in range(offsets[user], offsets[user + 1]):
            item, level, rating, quantity = items[place], levels[place], ratings[place], quantities[place]
            if level == Level.IGNORED:
                continue
            if latest[item] < offsets[user]:
                firsts[place], owned[item], disliked[item], highest[item] = True, 0, False, 0
            if level == Level.NEGATIVE:
                # Sending back part of what was bought is no dislike. An unknown quantity is all of it.
                owned[item] = owned[item] - quantity if 0 < quantity < owned[item] and math.isnan(rating) else 0
                disliked[item] = owned[item] == 0
                if not firsts[place]:
                    continue
            elif level == Level.CONVERSION or not math.isnan(rating):  # a mere view doesn't take a dislike back
                disliked[item] = False
            if firsts[place] or times[place] // DAY != times[latest[item]] // DAY:
                kept[place], latest[item] = True, place
            if level > 0:
                entry, strength = latest[item], 1 + _PER_LEVEL * (level - 1)
                strengths[entry] = max(
                    strengths[entry], strength * (1 if math.isnan(rating) else 1 + _PER_RATING * rating)
                )
                amounts[entry] += quantity if quantity > 1 else 1
                # A cart and then a purchase both give the quantity, which was bought only once.
                if level > highest[item]:
                    highest[item], owned[item] = level, 0
                owned[item] += quantity if quantity > 0 and level == highest[item] else 0
                any_labelled[entry] |= labelled[place]
        for place in range(offsets[user], offsets[user + 1]):
            if kept[place] and (disliked[items[place]] or not amounts[place]):
                strengths[place], any_labelled[place] = -1, False
                kept[place] = disliked[items[place]]
            elif kept[place]:
                strengths[place] *= 1 + _PER_LOG_AMOUNT * math.log(amounts[place])
    return kept, strengths, any_labelled, firsts
