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

_OVERSAMPLING = 2  # each step carries this many times the clusters finally kept, as one can still overtake another
_ROWS_PER_TASK = 1024

_TopClusters = tuple[np.ndarray, np.ndarray]  # clusters and their masses, both [nodes, top_k]; padding has no mass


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
    transitions = [normalised(matrix) for matrix in edges]
    damping = (1 - settings.restart) ** len(transitions)
    steps = math.ceil(math.log(settings.tolerance) / math.log(damping))
    # A walk ends at a dead end, so an item with no edges has its own cluster.
    stop_probability = np.where(transitions[0].sum(axis=1) > 0, 1 - damping, 1)

    # Dividing by popularity before the walk gives the same result as after it, and truncation keeps the right clusters.
    debiasing = _global_pagerank(transitions, stop_probability, steps, labels)[labels] ** -settings.debias
    top_k = min(count, _OVERSAMPLING * settings.per_item)
    scores = labels.astype(np.int32)[:, None], debiasing.astype(np.float32)[:, None]
    restart = scores[0][:, 0].copy(), (stop_probability * debiasing).astype(np.float32)
    no_restart = restart[0][:0], restart[1][:0]  # users are in no cluster
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for _ in progress.track(range(steps), "PageRank"):
            for transition in transitions[:0:-1]:
                scores = _propagate(pool, transition, scores, 1.0, no_restart, count, top_k)
            scores = _propagate(pool, transitions[0], scores, damping, restart, count, top_k)

    columns, masses = (np.ascontiguousarray(part[:, : settings.per_item]) for part in scores)
    starts = np.arange(len(labels) + 1, dtype=np.int32) * masses.shape[1]
    of_items = sparse.csr_array((masses.ravel(), columns.ravel(), starts), (len(labels), count))
    of_items.eliminate_zeros()
    of_items.sort_indices()
    return Interests(normalised(of_items))


def _global_pagerank(
    transitions: list[sparse.csr_array], stop_probability: np.ndarray, steps: int, labels: np.ndarray
) -> np.ndarray:
    """Each cluster's PageRank when the walk restarts anywhere."""
    active, stopped = np.ones(len(labels), np.float32), np.zeros(len(labels))
    for _ in range(steps):
        stopped += active * stop_probability
        active = (active * (1 - stop_probability)).astype(np.float32)
        for transition in transitions:
            active = transition.T @ active
    return np.bincount(labels, stopped + active)


def _propagate(
    pool: ThreadPoolExecutor,
    transition: sparse.csr_array,
    scores: _TopClusters,
    damping: float,
    restart: tuple[np.ndarray, np.ndarray],
    count: int,
    top_k: int,
) -> _TopClusters:
    """`restart + damping * transition @ scores`, cut to each row's `top_k` strongest, in falling order."""
    rows = transition.shape[0]
    result = np.zeros((rows, top_k), np.int32), np.zeros((rows, top_k), np.float32)
    edges = transition.indptr.astype(np.int64), transition.indices.astype(np.int32, copy=False), transition.data

    def fill(first: int) -> None:
        _propagate_rows(first, min(first + _ROWS_PER_TASK, rows), edges, scores, damping, restart, count, result)

    list(pool.map(fill, range(0, rows, _ROWS_PER_TASK)))
    return result


@numba.njit(cache=True, nogil=True)
def _propagate_rows(
    first: int,
    last: int,
    edges: tuple[np.ndarray, np.ndarray, np.ndarray],
    scores: _TopClusters,
    damping: float,
    restart: tuple[np.ndarray, np.ndarray],
    count: int,
    result: _TopClusters,
) -> None:
    (indptr, indices, probabilities), (clusters, masses), top_k = edges, scores, result[0].shape[1]
    totals, seen = np.zeros(count, np.float32), np.zeros(count + 1, np.uint32)
    candidates, chosen = np.zeros(count, np.float32), np.zeros(top_k, np.int64)
    for row in range(first, last):
        found = 0
        if len(restart[0]):
            seen[0], totals[restart[0][row]], found = restart[0][row], restart[1][row], 1
        for edge in range(indptr[row], indptr[row + 1]):
            other = np.uint32(indices[edge])  # an unsigned index needs no check for wraparound
            probability = np.float32(damping * probabilities[edge])
            for place in range(clusters.shape[1]):
                cluster, mass = np.uint32(clusters[other, place]), probability * masses[other, place]
                seen[np.uint32(found)] = cluster
                found += (totals[cluster] == 0) & (mass > 0)
                totals[cluster] += mass
        for place in range(found):
            candidates[place], totals[seen[place]] = totals[seen[place]], 0
        for place in range(select(candidates[:found], top_k, chosen)):
            result[0][row, place], result[1][row, place] = seen[chosen[place]], candidates[chosen[place]]
