"""Sums over a stretch of a user's past. They slide, so a user's next day costs only what came and went."""

from typing import NamedTuple

import numba
import numpy as np

from recsys_assets.dataset.log import DAY, NO_TIME
from recsys_assets.dataset.tokens import BUCKETS

AGE_STARTS = (3600 * np.array([0, 0.25, 0.6, 1.5, 3, 6, 12, 24, 48, 150, 1000, 8000, 80_000])).astype(np.int64)
TEXT_UNIT = 2048
"""Texts are whole numbers in these units, so that a sum is the same however it was reached."""

kernel = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


class Items(NamedTuple):
    """By item row. Each array has one more row, which `UNKNOWN` reads."""

    text: np.ndarray  # int16
    tokens: np.ndarray  # int16; 0 is none
    published: np.ndarray
    first_engaged: np.ndarray
    end: int


class Past(NamedTuple):
    """Group `g` owns the entries from `spans[g, 0]` up to `spans[g, 1]`."""

    spans: np.ndarray  # int64 [groups, 2]
    items: np.ndarray
    times: np.ndarray
    clicked: np.ndarray  # empty for a history


class Tally(NamedTuple):
    """Of the entries in `span`. A leading axis of 2 is for those passed over, and those clicked."""

    span: np.ndarray
    items: np.ndarray  # [items]
    tokens: np.ndarray  # [2, BUCKETS]
    text: np.ndarray  # [2, width]
    bands: np.ndarray  # [2, bands]: by the item's age when shown


@kernel
def empty_tally(items: Items) -> Tally:
    count, width = items.text.shape
    return Tally(
        np.zeros(2, np.int64),
        np.zeros(count, np.int32),
        np.zeros((2, BUCKETS), np.int32),
        np.zeros((2, width), np.int32),
        np.zeros((2, len(AGE_STARTS) + 1), np.int32),
    )


@kernel
def slide(tally: Tally, past: Past, items: Items, group: int) -> None:
    """Make it the tally of a group's entries."""
    (start, stop), (first, last) = tally.span, past.spans[group]
    if first < start or first >= stop or last < stop:
        _count(tally, past, items, start, stop, -1)
        tally.text[:], tally.bands[:] = 0, 0
        start = stop = first
    for low, high, sign in ((start, first, -1), (stop, last, 1)):
        _count(tally, past, items, low, high, sign)
        _sum(tally, past, items, low, high, sign)
    tally.span[0], tally.span[1] = first, last


@kernel
def _count(tally: Tally, past: Past, items: Items, first: int, last: int, sign: int) -> None:
    for place in range(first, last):
        item, side = past.items[place], int(len(past.clicked) and past.clicked[place])
        tally.items[item] += sign
        for slot in range(items.tokens.shape[1]):
            tally.tokens[side, np.uint16(items.tokens[item, slot])] += sign


@kernel
def _sum(tally: Tally, past: Past, items: Items, first: int, last: int, sign: int) -> None:
    text, total = items.text, tally.text
    for place in range(first, last):
        item, side = np.uint32(past.items[place]), np.uint8(len(past.clicked) and past.clicked[place])
        for column in range(text.shape[1]):
            total[side, column] += np.int32(sign) * text[item, column]
        if len(past.clicked):
            time = past.times[place]
            refresh = time - (time - items.end) % DAY
            tally.bands[side, band(age(items.published[item], items.first_engaged[item], time, refresh))] += sign


@kernel
def age(published: int, first_engaged: int, time: int, refresh: int) -> int:
    """Seconds since an item was published or else, if that was known by the refresh, first engaged with; else -1."""
    if published != NO_TIME:
        return max(time - published, 0)
    return max(time - first_engaged, 0) if first_engaged < refresh else -1


@kernel
def band(seconds: int) -> int:
    """Band 0 is for no age."""
    found = 0
    for place in range(len(AGE_STARTS)):
        found += seconds >= AGE_STARTS[place]
    return found
