"""Scoring by a sparse matrix: a weighted sum of the rows that a history picks."""

from dataclasses import dataclass

import numba
import numpy as np
from scipy import sparse

from recsys_assets.dataset.requests import Requests
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.retrieval.source import Scores
from recsys_assets.storage import Weights

WEIGHTINGS = ("recent", "last", "all", "liked")
_WIDTH = len(WEIGHTINGS)
_DECAYS = np.array([0.9, 0.5, 0.995], np.float32)  # by place in the history
_LONGEST_HISTORY = 200


@dataclass(frozen=True)
class Starts:
    """For each request, some rows of a matrix, with a weight for each of the `WEIGHTINGS`."""

    rows: Sequences
    weights: np.ndarray  # float32 [entries, weightings]


def history_starts(requests: Requests) -> Starts:
    """The `liked` weights are signed: an item counts for or against by how it stands to the user's others."""
    feedback = requests.feedback.newest(_LONGEST_HISTORY)
    strengths, owners = feedback.strengths, feedback.owners
    fading = _DECAYS ** feedback.places_from_end[:, None] * strengths.clip(0)[:, None]
    usual = feedback.sums(strengths.clip(0)) / (feedback.lengths + 3)
    weights = np.column_stack([fading, strengths - usual[owners]])
    totals = np.column_stack([feedback.sums(np.abs(column)) for column in weights.T])
    return Starts(feedback, (weights / totals.clip(1e-9)[owners]).astype(np.float32))


class Neighbours:
    def __init__(self, matrix: sparse.csr_array) -> None:
        """The columns are items."""
        self._matrix = matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data.astype(np.float32)
        self._items = matrix.shape[1]

    @classmethod
    def on_rows(cls, matrix: sparse.csr_array, model_rows: np.ndarray) -> "Neighbours":
        """From an item-to-item matrix on the model's rows."""
        known = np.flatnonzero(model_rows != UNKNOWN)
        shape = len(model_rows), matrix.shape[0]
        moved = sparse.csr_array((np.ones(len(known), np.float32), (known, model_rows[known])), shape)
        return cls((moved @ matrix @ moved.T).tocsr())

    def best(self, starts: Starts, weighting: str, count: int, excluded: Sequences, allowed: np.ndarray) -> np.ndarray:
        """[requests, count] items with the highest positive sums, in no order."""
        weights = np.ascontiguousarray(starts.weights[:, WEIGHTINGS.index(weighting)])
        rows = starts.rows
        return _best(
            *self._matrix, rows.offsets, rows.values, weights, excluded.offsets, excluded.values, allowed, count
        )

    def scores(self, starts: Starts, seen: Sequences, items: np.ndarray, *, two_steps: bool = False) -> Scores:
        """Each weighting's sum as a fraction of the best unseen item's, and two of the sums themselves.

        `two_steps` adds the sum over each item's own neighbours, which reaches further in a sparse graph.
        """
        rows = starts.rows
        sums, tops, meeting = _sums(
            *self._matrix,
            self._items,
            rows.offsets,
            rows.values,
            starts.weights,
            seen.offsets,
            seen.values,
            items,
            two_steps,
        )
        scores = {f"{name}_of_best": sums[..., at] / tops[:, at, None] for at, name in enumerate(WEIGHTINGS)}
        return scores | {"recent": sums[..., 0], "all": sums[..., 2]} | ({"two_steps": meeting} if two_steps else {})


def as_weights(matrix: sparse.csr_array) -> Weights:
    return {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}


def as_matrix(weights: Weights) -> sparse.csr_array:
    size = len(weights["indptr"]) - 1
    return sparse.csr_array((weights["data"], weights["indices"], weights["indptr"]), (size, size))


@numba.njit(cache=True, nogil=True, fastmath=True)
def _best(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    offsets: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    excluded_offsets: np.ndarray,
    excluded: np.ndarray,
    allowed: np.ndarray,
    count: int,
) -> np.ndarray:
    best = np.full((len(offsets) - 1, count), UNKNOWN, np.int32)
    sums, marks = np.zeros(len(allowed), np.float32), np.zeros(len(allowed), np.int32)
    touched, values = np.empty(len(allowed) + 1, np.uint32), np.empty(len(allowed) + 1, np.float32)
    for user in range(len(best)):
        found = 0
        for entry in range(offsets[user], offsets[user + 1]):
            if abs(weights[entry]) > 1e-4:
                for edge in range(indptr[rows[entry]], indptr[rows[entry] + 1]):
                    item = indices[edge]
                    touched[found] = item
                    found += marks[item] != user + 1
                    marks[item] = user + 1
                    sums[item] += weights[entry] * data[edge]
        for item in excluded[excluded_offsets[user] : excluded_offsets[user + 1]]:
            sums[item] = 0
        usable = 0
        for index in range(found):
            item = touched[index]
            touched[usable], values[usable] = item, sums[item]
            usable += sums[item] > 0 and allowed[item]
            sums[item] = 0
        floor = np.partition(values[:usable], usable - count)[usable - count] if usable > count else np.float32(0)
        size, ties = 0, count - np.count_nonzero(values[:usable] > floor)
        for index in range(usable):
            if values[index] > floor or (values[index] == floor and ties > 0):
                ties -= values[index] == floor
                best[user, size] = touched[index]
                size += 1
    return best


@numba.njit(cache=True, nogil=True, fastmath=True)
def _sums(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    columns: int,
    offsets: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    seen_offsets: np.ndarray,
    seen: np.ndarray,
    items: np.ndarray,
    two_steps: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    users, candidates = items.shape
    found, tops = np.zeros((users, candidates, _WIDTH), np.float32), np.full((users, _WIDTH), 1e-9, np.float32)
    meeting = np.zeros((users, candidates), np.float32)
    sums, marks = np.zeros((columns, _WIDTH), np.float32), np.zeros(columns, np.int32)
    touched = np.empty(columns + 1, np.uint32)
    for user in range(users):
        count = 0
        for entry in range(offsets[user], offsets[user + 1]):
            for edge in range(indptr[rows[entry]], indptr[rows[entry] + 1]):
                item = indices[edge]
                touched[count] = item
                count += marks[item] != user + 1
                marks[item] = user + 1
                for column in range(_WIDTH):
                    sums[item, column] += weights[entry, column] * data[edge]
        for place in range(candidates):
            candidate = items[user, place]
            if candidate != UNKNOWN:
                for column in range(_WIDTH):
                    found[user, place, column] = sums[candidate, column]
                if two_steps:
                    total = np.float32(0)
                    for edge in range(indptr[candidate], indptr[candidate + 1]):
                        total += data[edge] * sums[indices[edge], 0]
                    meeting[user, place] = total
        for met in seen[seen_offsets[user] : seen_offsets[user + 1]]:
            for column in range(_WIDTH):
                sums[met, column] = 0
        for item in touched[:count]:
            for column in range(_WIDTH):
                tops[user, column] = max(tops[user, column], sums[item, column])
                sums[item, column] = 0
    return found, tops, meeting
