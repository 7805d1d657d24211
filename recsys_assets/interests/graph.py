"""The co-engagement graph: items joined by the users they share."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numba
import numpy as np
import pyarrow as pa
from scipy import sparse

from recsys_assets.dataset.events import Feedback
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.vocabulary import Vocabulary
from recsys_assets.pieces import Map, on_threads
from recsys_assets.settings.models import GraphSettings

_EDGES_IN_A_BLOCK = 1 << 17
_FEWEST_IN_A_BLOCK = 64
_IN_ONE_BASKET = np.float32(0.5)  # the least closeness of such a pair: a basket has no order


@dataclass(frozen=True)
class ItemGraph:
    items: Vocabulary
    neighbours: sparse.csr_array
    """[items, items], float32. A row holds an item's strongest neighbours, so the matrix need not be symmetric."""


def build_graph(
    histories: Sequences, items: Vocabulary, settings: GraphSettings, spread: Map = on_threads
) -> ItemGraph:
    """Join items that stand near each other in a history, and keep each item's strongest neighbours.

    If the histories are `Feedback`, a pair counts by the geometric mean of its strengths, and for more within a basket.
    The window bounds the work for a heavy user. Rows are summed one at a time, so memory is that of the result.
    """
    count = len(items)
    longest = int(histories.lengths.max(initial=1))
    distances = np.arange(min(settings.window or longest, longest) + 1)
    closeness = (1 / (1 + distances / settings.closeness)).astype(np.float32)
    user_weights = (np.maximum(histories.lengths, 1) ** -settings.user_damping).astype(np.float32)
    owners = histories.owners
    weights, baskets = user_weights[owners], np.zeros(len(owners), np.uint32)
    if isinstance(histories, Feedback):
        weights, baskets = weights * histories.strengths, histories.baskets
    totals = np.bincount(histories.values, weights, count)
    scale = ((totals + settings.shrinkage * weights.mean()).clip(1e-9) ** -0.5).astype(np.float32)
    places = np.argsort(histories.values, kind="stable")
    starts = np.concatenate([[0], np.cumsum(np.bincount(histories.values, minlength=count))])
    keep = min(settings.neighbours or count, count)
    step = max(_FEWEST_IN_A_BLOCK, _EDGES_IN_A_BLOCK // keep)
    block = partial(
        _block, starts, places, owners, histories.offsets, histories.values,
        np.sqrt(weights), baskets, closeness, settings.backward, scale, keep,
    )  # fmt: skip
    tables = spread(block, [(first, min(first + step, count)) for first in range(0, count, step)])
    rows = [_as_matrix(batch, count) for table in tables for batch in table.to_batches()]
    neighbours = sparse.vstack(rows, format="csr")
    neighbours.sort_indices()
    if not settings.weighted:
        neighbours.data[:] = 1
    return ItemGraph(items, neighbours)


def _block(*arguments: Any) -> pa.Table:
    """A row for each item of a block. The arguments are the kernel's, but the block's bounds come last, as a pair."""
    *shared, (first, last) = arguments
    weights, neighbours, offsets = _strongest_neighbours(first, last, *shared)
    columns = [pa.ListArray.from_arrays(offsets, values) for values in (weights, neighbours)]
    return pa.table(columns, names=["weights", "neighbours"])


def _as_matrix(rows: pa.RecordBatch, count: int) -> sparse.csr_array:
    weights, neighbours = (column.flatten().to_numpy() for column in rows.columns)
    offsets = rows["weights"].offsets.to_numpy()
    return sparse.csr_array((weights, neighbours, offsets - offsets[0]), shape=(len(rows), count))


@numba.njit(cache=True, nogil=True)
def _strongest_neighbours(
    first: int,
    last: int,
    starts: np.ndarray,
    places: np.ndarray,
    owners: np.ndarray,
    offsets: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    baskets: np.ndarray,
    closeness: np.ndarray,
    backward: float,
    scale: np.ndarray,
    keep: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    window = len(closeness) - 1
    sums, touched = np.zeros(len(scale), np.float32), np.empty(len(scale) + 1, np.int32)
    data, indices = np.empty((last - first) * keep, np.float32), np.empty((last - first) * keep, np.int32)
    indptr = np.zeros(last - first + 1, np.int32)
    for item in range(first, last):
        found = 0
        for place in places[starts[item] : starts[item + 1]]:
            user = owners[place]
            for other in range(max(offsets[user], place - window), min(offsets[user + 1], place + window + 1)):
                if values[other] != item:
                    neighbour = values[other]
                    touched[found] = neighbour
                    found += sums[neighbour] == 0
                    weight = closeness[other - place] if other > place else backward * closeness[place - other]
                    if baskets[place] and baskets[place] == baskets[other]:
                        weight = max(closeness[abs(other - place)], _IN_ONE_BASKET)
                    sums[neighbour] += weights[place] * weights[other] * weight
        strengths = np.empty(found, np.float32)
        for index in range(found):
            strengths[index] = sums[touched[index]] * scale[touched[index]] * scale[item]
            sums[touched[index]] = 0
        floor = np.partition(strengths, found - keep)[found - keep] if found > keep else np.float32(0)
        size, ties = indptr[item - first], keep - np.count_nonzero(strengths > floor)
        for index in range(found):
            if strengths[index] > floor or (strengths[index] == floor and ties > 0):
                ties -= strengths[index] == floor
                data[size], indices[size] = strengths[index], touched[index]
                size += 1
        indptr[item - first + 1] = size
    return data[: indptr[-1]].copy(), indices[: indptr[-1]].copy(), indptr
