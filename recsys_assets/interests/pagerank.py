"""Each item's weight on the interests, by personalized PageRank.

PageRank is linear in where it restarts, so it is solved once for each item, and a history's interests are a weighted
sum of its items'. What is passed along the edges is each item's few strongest clusters, never a dense vector.
"""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numba
import numpy as np
from scipy import sparse

from recsys_assets import progress
from recsys_assets.interests.clusters import Clusters
from recsys_assets.interests.graph import ItemGraph
from recsys_assets.interests.rows import membership, normalised, select, strongest
from recsys_assets.settings.interests import InterestSettings

_SLACK = 2  # the walk carries this many times the clusters that are kept, as one can overtake another on the way
_ROWS_PER_TASK = 1024

_Reach = tuple[np.ndarray, np.ndarray]  # clusters and their masses, both [nodes, width]; padding has no mass


@dataclass(frozen=True)
class Interests:
    of_items: sparse.csr_array
    """[items, clusters], float32; rows sum to 1."""

    def of(self, history_weights: sparse.csr_array, keep: int | None = None) -> sparse.csr_array:
        """[histories, items] to [histories, clusters], cut to the `keep` strongest. A row sums to 1, or is empty."""
        weights = history_weights @ self.of_items
        return normalised(strongest(weights, keep) if keep else weights)


def find_interests(
    graph: ItemGraph, clusters: Clusters, engagements: sparse.csr_array, settings: InterestSettings
) -> Interests:
    labels, count = clusters.labels, len(clusters)
    if settings.method == "counts" or settings.restart == 1:
        return Interests(membership(labels, count))
    # A step leads from items to items: along an edge, or to one of the item's users and on to one of theirs.
    edges = [graph.neighbours] if settings.method == "item_pagerank" else [engagements.T.tocsr(), engagements]
    hops = [normalised(matrix) for matrix in edges]
    onward = (1 - settings.restart) ** len(hops)
    steps = math.ceil(math.log(settings.tolerance) / math.log(onward))
    # A walk ends at a dead end, so an item with no edges has its own cluster.
    ending = np.where(hops[0].sum(axis=1) > 0, 1 - onward, 1)

    # Dividing by popularity before the walk gives the same result as after it, and the cuts keep the right clusters.
    worth = _popularity(hops, ending, steps, labels)[labels] ** -settings.debias
    width = min(count, _SLACK * settings.per_item)
    reach = labels.astype(np.int32)[:, None], worth.astype(np.float32)[:, None]
    own = reach[0][:, 0].copy(), (ending * worth).astype(np.float32)
    nothing = own[0][:0], own[1][:0]  # users are in no cluster
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for _ in progress.track(range(steps), "PageRank"):
            for hop in hops[:0:-1]:
                reach = _hop(pool, hop, reach, 1.0, nothing, count, width)
            reach = _hop(pool, hops[0], reach, onward, own, count, width)

    columns, masses = (np.ascontiguousarray(part[:, : settings.per_item]) for part in reach)
    starts = np.arange(len(labels) + 1, dtype=np.int32) * masses.shape[1]
    of_items = sparse.csr_array((masses.ravel(), columns.ravel(), starts), (len(labels), count))
    of_items.eliminate_zeros()
    of_items.sort_indices()
    return Interests(normalised(of_items))


def _popularity(hops: list[sparse.csr_array], ending: np.ndarray, steps: int, labels: np.ndarray) -> np.ndarray:
    """Each cluster's PageRank when the walk restarts anywhere."""
    walking, ended = np.ones(len(labels), np.float32), np.zeros(len(labels))
    for _ in range(steps):
        ended += walking * ending
        walking = (walking * (1 - ending)).astype(np.float32)
        for hop in hops:
            walking = hop.T @ walking
    return np.bincount(labels, ended + walking)


def _hop(
    pool: ThreadPoolExecutor,
    hop: sparse.csr_array,
    reach: _Reach,
    onward: float,
    own: tuple[np.ndarray, np.ndarray],
    count: int,
    width: int,
) -> _Reach:
    """`own + onward * hop @ reach`, cut to each row's `width` strongest, in falling order."""
    rows = hop.shape[0]
    result = np.zeros((rows, width), np.int32), np.zeros((rows, width), np.float32)
    edges = hop.indptr.astype(np.int64), hop.indices.astype(np.int32, copy=False), hop.data

    def fill(first: int) -> None:
        _gather(first, min(first + _ROWS_PER_TASK, rows), edges, reach, onward, own, count, result)

    list(pool.map(fill, range(0, rows, _ROWS_PER_TASK)))
    return result


@numba.njit(cache=True, nogil=True)
def _gather(
    first: int,
    last: int,
    edges: tuple[np.ndarray, np.ndarray, np.ndarray],
    reach: _Reach,
    onward: float,
    own: tuple[np.ndarray, np.ndarray],
    count: int,
    result: _Reach,
) -> None:
    (indptr, indices, chances), (clusters, masses), width = edges, reach, result[0].shape[1]
    totals, seen = np.zeros(count, np.float32), np.zeros(count + 1, np.uint32)
    candidates, chosen = np.zeros(count, np.float32), np.zeros(width, np.int64)
    for row in range(first, last):
        found = 0
        if len(own[0]):
            seen[0], totals[own[0][row]], found = own[0][row], own[1][row], 1
        for edge in range(indptr[row], indptr[row + 1]):
            other, chance = np.uint32(indices[edge]), np.float32(onward * chances[edge])  # unsigned indexes faster
            for place in range(clusters.shape[1]):
                cluster, mass = np.uint32(clusters[other, place]), chance * masses[other, place]
                seen[np.uint32(found)] = cluster
                found += (totals[cluster] == 0) & (mass > 0)
                totals[cluster] += mass
        for place in range(found):
            candidates[place], totals[seen[place]] = totals[seen[place]], 0
        for place in range(select(candidates[:found], width, chosen)):
            result[0][row, place], result[1][row, place] = seen[chosen[place]], candidates[chosen[place]]
