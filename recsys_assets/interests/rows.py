"""Cutting and scaling the rows of a sparse matrix."""

import numpy as np
from numba import njit
from scipy import sparse


def strongest(matrix: sparse.csr_array, count: int) -> sparse.csr_array:
    """Each row's `count` largest entries; of equal ones, those stored first."""
    indptr = np.zeros_like(matrix.indptr)
    np.cumsum(np.minimum(np.diff(matrix.indptr), count), out=indptr[1:])
    kept = _strongest(matrix.indptr.astype(np.int64), matrix.data.astype(np.float32, copy=False), count, indptr[-1])
    return sparse.csr_array((matrix.data[kept], matrix.indices[kept], indptr), matrix.shape)


def normalised(matrix: sparse.csr_array) -> sparse.csr_array:
    """float32 rows that sum to 1; an empty row stays empty."""
    totals = matrix.sum(axis=1).astype(np.float32)
    fractions = np.repeat(np.where(totals > 0, totals, 1), np.diff(matrix.indptr))
    np.divide(matrix.data, fractions, out=fractions)
    # Unsorted indices can't be shared: scipy may sort them in place, under the other matrix's data.
    return sparse.csr_array(
        (fractions, matrix.indices, matrix.indptr), matrix.shape, copy=not matrix.has_canonical_format
    )


def membership(labels: np.ndarray, count: int) -> sparse.csr_array:
    """[len(labels), count], with a 1 at each row's label; a negative label gives an empty row."""
    rows = np.flatnonzero(labels >= 0).astype(np.int32)
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, labels[rows])), (len(labels), count))


@njit(cache=True, nogil=True)
def select(values: np.ndarray, count: int, chosen: np.ndarray) -> int:
    """Write the positions of the `count` largest values to `chosen`, largest first, and say how many there are."""
    held = 0
    for position in range(len(values)):
        value = values[position]
        if held == count and value <= values[chosen[held - 1]]:
            continue
        held = min(held + 1, count)
        place = held - 1
        while place and values[chosen[place - 1]] < value:
            chosen[place] = chosen[place - 1]
            place -= 1
        chosen[place] = position
    return held


@njit(cache=True, nogil=True)
def _strongest(indptr: np.ndarray, data: np.ndarray, count: int, total: int) -> np.ndarray:
    kept, filled = np.empty(total, np.int64), 0
    for row in range(len(indptr) - 1):
        for _ in range(select(data[indptr[row] : indptr[row + 1]], count, kept[filled:])):
            kept[filled] += indptr[row]
            filled += 1
    return kept
