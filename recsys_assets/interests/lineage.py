"""Which of today's clusters continues which of yesterday's."""

import numpy as np
from scipy import sparse

from recsys_assets.interests.louvain import NONE


def overlaps(before: np.ndarray, after: np.ndarray, shape: tuple[int, int]) -> sparse.coo_array:
    """[clusters before, clusters after]: how many items each pair shares, given both labels of the same items."""
    both = (before != NONE) & (after != NONE)
    table = sparse.coo_array((np.ones(both.sum(), np.int64), (before[both], after[both])), shape)
    table.sum_duplicates()
    return table


def forebears(table: sparse.coo_array) -> np.ndarray:
    """The earlier cluster that each later one continues, or `NONE`.

    A pair must share half of the smaller one's items. The largest overlaps go first, and no cluster is used twice.
    """
    smaller = np.minimum(np.bincount(table.row, table.data)[table.row], np.bincount(table.col, table.data)[table.col])
    pairs = np.flatnonzero(2 * table.data >= smaller)
    found, continued = np.full(table.shape[1], NONE, np.int32), set()
    for pair in pairs[np.argsort(-table.data[pairs], kind="stable")]:
        old, new = table.row[pair], table.col[pair]
        if found[new] == NONE and old not in continued:
            found[new] = old
            continued.add(old)
    return found
