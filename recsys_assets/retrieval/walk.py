"""A short walk on the item graph from a user's history: more candidates, and the graph's vote on all of them."""

import numba
import numpy as np
from scipy import sparse

from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.vocabulary import UNKNOWN, Vocabulary
from recsys_assets.interests.graph import ItemGraph
from recsys_assets.interests.rows import normalised

_DECAYS = np.array([0.9, 0.5, 0.995], np.float32)  # by place in the history; the first also picks candidates
_STARTS = 100
VOTES = len(_DECAYS) + 2


class Walk:
    def __init__(self, graph: ItemGraph, items: Vocabulary) -> None:
        rows = graph.items.rows(items)
        known = np.flatnonzero(rows != UNKNOWN)
        moved = sparse.csr_array(
            (np.ones(len(known), np.float32), (known, rows[known])), (len(items), len(graph.items))
        )
        steps = (moved @ normalised(graph.neighbours) @ moved.T).tocsr()
        self._edges = steps.indptr.astype(np.int64), steps.indices.astype(np.uint32), steps.data

    def pool(
        self, histories: Sequences, seen: Sequences, offered: np.ndarray, count: int, allowed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The distinct `offered` items and the walk's best `count`, less those seen, with [users, items, VOTES].

        The votes are the chance of one step reaching the item, at each decay; of a step from the item reaching the
        history; and of the two steps meeting.
        """
        items, votes = _pool(
            *self._edges, histories.offsets, histories.values, seen.offsets, seen.values, offered, count, allowed
        )
        width = max(1, int((items != UNKNOWN).sum(axis=1).max()))
        return items[:, :width], votes[:, :width]


@numba.njit(cache=True, nogil=True, fastmath=True)
def _pool(
    indptr: np.ndarray,
    indices: np.ndarray,
    chances: np.ndarray,
    offsets: np.ndarray,
    values: np.ndarray,
    seen_offsets: np.ndarray,
    seen: np.ndarray,
    offered: np.ndarray,
    count: int,
    allowed: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    users, decays = len(offered), len(_DECAYS)
    items = np.full((users, offered.shape[1] + count), UNKNOWN, np.int32)
    votes = np.zeros((users, items.shape[1], VOTES), np.float32)
    reached = np.zeros((len(allowed), decays + 1), np.float32)  # the last column is the weight of a start
    touched, taken = np.empty(len(allowed) + 1, np.uint32), np.zeros(len(allowed), np.int32)
    for user in range(users):
        mark, size, found = user + 1, 0, 0
        for item in seen[seen_offsets[user] : seen_offsets[user + 1]]:
            taken[item] = mark
        starts = values[max(offsets[user], offsets[user + 1] - _STARTS) : offsets[user + 1]]
        weights = (1 - _DECAYS) / (1 - _DECAYS ** np.float32(max(len(starts), 1)))
        for start in starts[::-1]:
            reached[start, decays] += weights[0]
            for edge in range(indptr[start], indptr[start + 1]):
                item = indices[edge]
                touched[found] = item
                found += reached[item, 0] == 0
                for decay in range(decays):
                    reached[item, decay] += weights[decay] * chances[edge]
            weights *= _DECAYS

        strengths = np.empty(found, np.float32)
        for index, item in enumerate(touched[:found]):
            strengths[index] = reached[item, 0] * (allowed[item] and taken[item] != mark)
        floor = np.partition(strengths, found - count - 1)[found - count - 1] if found > count else np.float32(0)
        for item in np.concatenate((offered[user], touched[:found][strengths > floor].astype(np.int32))):
            if item != UNKNOWN and allowed[item] and taken[item] != mark:
                taken[item], items[user, size] = mark, item
                back, meeting = np.float32(0), np.float32(0)
                for edge in range(indptr[item], indptr[item + 1]):
                    back += chances[edge] * reached[indices[edge], decays]
                    meeting += chances[edge] * reached[indices[edge], 0]
                for decay in range(decays):
                    votes[user, size, decay] = reached[item, decay]
                votes[user, size, decays], votes[user, size, decays + 1] = back, meeting
                size += 1

        for item in touched[:found]:
            for decay in range(decays):
                reached[item, decay] = 0
        for start in starts:
            reached[start, decays] = 0
    return items, votes
