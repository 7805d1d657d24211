"""Louvain (Blondel et al. 2008) that is deterministic, size-capped and warm-started.

It maximises modularity plus a reward for each node that stays in the community it started in. Later rounds fold
well-knit pieces of communities, as Leiden does (Traag et al. 2019), so that a community can also split.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from scipy import sparse

NONE = -1
_ROUNDS = 2
_LEAST_GAIN = 1e-7  # of a node's degree, so that rounding can't send it back and forth


class _Level(NamedTuple):
    """A graph whose nodes each stand for some of the original ones."""

    indptr: np.ndarray
    indices: np.ndarray
    weights: np.ndarray
    degrees: np.ndarray
    sizes: np.ndarray
    homes: np.ndarray
    loyalties: np.ndarray  # what a node gains by being in its home community


def louvain(
    links: sparse.csr_array,
    resolution: float = 1.0,
    *,
    max_size: int | None = None,
    start: np.ndarray | None = None,
    inertia: float = 0.0,
    seed: int = 0,
) -> np.ndarray:
    """Dense community labels for a symmetric graph. `start` holds each node's earlier label, or `NONE`."""
    count = links.shape[0]
    cap = min(max_size or count, count)
    degrees = np.asarray(links.sum(axis=1, dtype=np.float64))
    homes = np.full(count, NONE, np.int32) if start is None else dense(start)
    graph = _Level(
        links.indptr.astype(np.int64),
        links.indices.astype(np.int32, copy=False),
        links.data.astype(np.float32, copy=False),
        degrees,
        np.ones(count, np.int32),
        homes,
        inertia * degrees,
    )
    order = np.random.default_rng(seed).permutation(count).astype(np.int32)
    return dense(_louvain(graph, order, resolution / (degrees.sum() or 1.0), cap))


def modularity(links: sparse.csr_array, labels: np.ndarray, resolution: float = 1.0) -> float:
    degrees = links.sum(axis=1, dtype=np.float64)
    total = degrees.sum()
    if not total:
        return 0.0
    inside = links.data[np.repeat(labels, np.diff(links.indptr)) == labels[links.indices]].sum(dtype=np.float64)
    return float(inside / total - resolution * np.square(np.bincount(labels, degrees) / total).sum())


def dense(labels: np.ndarray) -> np.ndarray:
    """The same groups numbered from 0 without gaps, in the same order. `NONE` stays."""
    used = np.bincount(labels[labels != NONE]) > 0
    return np.append(np.cumsum(used) - 1, NONE).astype(np.int32)[labels]


@njit(cache=True, nogil=True)
def _louvain(graph: _Level, order: np.ndarray, penalty: float, cap: int) -> np.ndarray:
    count = len(order)
    # Labels below `count` are homes, which a warm start keeps; the rest give each node a community of its own.
    slots = 2 * count
    labels, taken, warm = _sequence(count), np.zeros(count, np.int32), False
    for node in order:
        home = graph.homes[node]
        labels[node] += count
        if home != NONE and taken[home] < cap:
            labels[node], warm = home, True
            taken[home] += 1

    for round_number in range(_ROUNDS):
        level, visits, communities, folded = graph, order, labels.copy(), _sequence(count)
        while True:
            _move(level, communities, visits, penalty, cap, slots, communities[:0])
            pieces = communities
            if warm or round_number:
                pieces = _sequence(len(visits))
                _move(level, pieces, visits, penalty, cap, slots, communities)
            level, communities, parents = _fold(level, pieces, communities, visits, slots)
            for node in range(count):
                folded[node] = parents[folded[node]]
            if len(communities) == len(visits):
                break
            visits = _sequence(len(communities))
        for node in range(count):
            labels[node] = communities[folded[node]]
    _move(graph, labels, order, penalty, cap, slots, labels[:0])
    return labels


@njit(cache=True, nogil=True)
def _move(
    level: _Level, labels: np.ndarray, order: np.ndarray, penalty: float, cap: int, slots: int, fences: np.ndarray
) -> None:
    """Move nodes to their best community, revisiting only the neighbours of those that moved.

    With `fences`, a node sees only the neighbours behind its own fence, and has no home.
    """
    indptr, indices, weights, degrees, sizes, homes, loyalties = level
    count, fenced = len(order), len(fences) > 0
    volumes, members, pull = np.zeros(slots), np.zeros(slots, np.int32), np.zeros(slots)
    for node in range(count):
        volumes[labels[node]] += degrees[node]
        members[labels[node]] += sizes[node]
    queue, resting, seen = order.copy(), np.zeros(count, np.bool_), np.zeros(count + 2, np.int32)
    head, tail, waiting, vacant = 0, 0, count, slots - 1
    while waiting:
        node = queue[head]
        head, waiting, resting[node] = (head + 1) % count, waiting - 1, True
        current, degree, found = labels[node], degrees[node], 0
        for edge in range(indptr[node], indptr[node + 1]):
            other = indices[edge]
            if other != node and weights[edge] > 0 and not (fenced and fences[other] != fences[node]):
                label = labels[other]
                seen[found] = label
                found += pull[label] == 0  # no branch: it would be mispredicted half the time
                pull[label] += weights[edge]
        if not fenced and homes[node] != NONE:
            seen[found] = homes[node]
            found += pull[homes[node]] == 0
            pull[homes[node]] += loyalties[node]

        volumes[current] -= degree
        members[current] -= sizes[node]
        best, best_gain = current, pull[current] - penalty * degree * volumes[current] + _LEAST_GAIN * degree
        if best_gain < 0 and members[current]:  # better off alone
            while members[vacant]:
                vacant = vacant - 1 if vacant > slots // 2 else slots - 1
            best, best_gain = vacant, 0.0
        for label in seen[:found]:
            gain = pull[label] - penalty * degree * volumes[label]
            if gain > best_gain and members[label] + sizes[node] <= cap:
                best, best_gain = label, gain
            pull[label] = 0
        volumes[best] += degree
        members[best] += sizes[node]

        if best != current:
            labels[node] = best
            for other in indices[indptr[node] : indptr[node + 1]]:
                if resting[other] and labels[other] != best and not (fenced and fences[other] != fences[node]):
                    queue[tail], resting[other] = other, False
                    tail, waiting = (tail + 1) % count, waiting + 1


@njit(cache=True, nogil=True)
def _fold(
    level: _Level, pieces: np.ndarray, communities: np.ndarray, order: np.ndarray, slots: int
) -> tuple[_Level, np.ndarray, np.ndarray]:
    """Make each piece one node. Returns that graph, its nodes' communities, and each old node's new one."""
    # A piece's nodes are chained through `following`. Entries are one above the number, so that 0 is "none".
    numbers, count = np.zeros(slots, np.int32), 0
    parents, first, following = order.copy(), np.zeros(len(order), np.int32), order.copy()
    for node in order:
        if not numbers[pieces[node]]:
            count += 1
            numbers[pieces[node]] = count
        parent = parents[node] = numbers[pieces[node]] - 1
        following[node], first[parent] = first[parent], node + 1

    room = min(len(level.indices), count * count) + 1
    indptr, indices, weights = np.zeros(count + 1, np.int64), np.empty(room, np.int32), np.empty(room, np.float32)
    degrees, sizes, loyalties = np.zeros(count), np.zeros(count, np.int32), np.zeros(count)
    labels, homes, pull, filled = np.zeros(count, np.int32), np.zeros(count, np.int32), np.zeros(count), 0
    for parent in range(count):
        node = first[parent] - 1
        labels[parent], homes[parent] = communities[node], NONE
        while node != NONE:
            degrees[parent] += level.degrees[node]
            sizes[parent] += level.sizes[node]
            if level.homes[node] == labels[parent]:
                homes[parent] = labels[parent]
                loyalties[parent] += level.loyalties[node]
            for edge in range(level.indptr[node], level.indptr[node + 1]):
                other = parents[level.indices[edge]]
                if level.weights[edge] > 0:
                    indices[filled] = other
                    filled += pull[other] == 0
                    pull[other] += level.weights[edge]
            node = following[node] - 1
        for edge in range(indptr[parent], filled):
            weights[edge], pull[indices[edge]] = pull[indices[edge]], 0
        indptr[parent + 1] = filled
    return _Level(indptr, indices[:filled], weights[:filled], degrees, sizes, homes, loyalties), labels, parents


@njit(cache=True, nogil=True)
def _sequence(count: int) -> np.ndarray:
    numbers = np.zeros(count, np.int32)
    for number in range(count):
        numbers[number] = number
    return numbers
