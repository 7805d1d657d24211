"""Sums over a stretch of each user's past, for the features that compare a candidate with it."""

from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import register_jitable

from recsys_assets.dataset.log import DAY, NO_TIME
from recsys_assets.dataset.vocabulary import UNKNOWN


class Past(NamedTuple):
    """Group `g` owns `rows[spans[g, 0] : spans[g, 1]]`."""

    spans: np.ndarray  # int64 [groups, 2]
    rows: np.ndarray  # int32
    clicked: np.ndarray  # bool, beside `rows`


@numba.njit(cache=True, nogil=True)
def by_key(past: Past, keys: np.ndarray, asked: np.ndarray, key_count: int) -> np.ndarray:
    """How many of the past's rows, and of its clicked ones, have each key of each asked row.

    `keys` is [rows, n], with 0 for none. `asked` is [groups, candidates]. Gives [2, groups, candidates, n].
    """
    found = np.zeros((2, asked.shape[0], asked.shape[1], keys.shape[1]), np.float32)
    counts = np.zeros((key_count, 2), np.float32)
    for group in range(len(asked)):
        first, last = past.spans[group, 0], past.spans[group, 1]
        for place in range(first, last):
            for slot in range(keys.shape[1]):
                key = keys[past.rows[place], slot]
                counts[key, 0] += 1
                counts[key, 1] += past.clicked[place]
        counts[0, 0] = counts[0, 1] = 0
        for column in range(asked.shape[1]):
            if asked[group, column] != UNKNOWN:
                for slot in range(keys.shape[1]):
                    key = keys[asked[group, column], slot]
                    found[0, group, column, slot], found[1, group, column, slot] = counts[key, 0], counts[key, 1]
        for place in range(first, last):
            for slot in range(keys.shape[1]):
                key = keys[past.rows[place], slot]
                counts[key, 0] = counts[key, 1] = 0
    return found


@numba.njit(cache=True, nogil=True, fastmath=True)
def sums(past: Past, table: np.ndarray) -> np.ndarray:
    """The sum of `table` over the past's rows, and over its clicked ones: [2, groups, width]."""
    found = np.zeros((2, len(past.spans), table.shape[1]), np.float32)
    for group in range(len(past.spans)):
        for place in range(past.spans[group, 0], past.spans[group, 1]):
            row, total = table[past.rows[place]], found[np.int64(past.clicked[place]), group]
            for column in range(len(row)):
                total[column] += row[column]
    found[0] += found[1]
    return found


@register_jitable
def birth(published: Any, first_engaged: Any, refresh: Any) -> Any:
    """When an item was published or else, if that was known by the refresh, first engaged with.

    Without branches, so that it serves arrays as well as a kernel's scalars.
    """
    otherwise = (first_engaged < refresh) * first_engaged + (first_engaged >= refresh) * NO_TIME
    return (published != NO_TIME) * published + (published == NO_TIME) * otherwise


@numba.njit(cache=True, nogil=True)
def by_age(
    past: Past, times: np.ndarray, published: np.ndarray, first_engaged: np.ndarray, end: int, band_starts: np.ndarray
) -> np.ndarray:
    """The past's rows, and its clicked ones, by the item's age when shown: [2, groups, bands]. Band 0 has no date."""
    found = np.zeros((2, len(past.spans), len(band_starts) + 1), np.float32)
    for group in range(len(past.spans)):
        for place in range(past.spans[group, 0], past.spans[group, 1]):
            item, time, band = past.rows[place], times[place], 0
            born = birth(published[item], first_engaged[item], time - (time - end) % DAY)
            if born != NO_TIME:
                for start in band_starts:
                    band += max(time - born, 0) >= start
            found[0, group, band] += 1
            found[1, group, band] += past.clicked[place]
    return found
