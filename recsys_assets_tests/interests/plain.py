"""Slow versions of the kernels, on dense matrices, written as the papers state them."""

from collections import deque

import numpy as np

from recsys_assets.interests.louvain import NONE


def modularity(adjacency, labels, resolution=1.0):
    """Q = 1/2m * sum_ij (A_ij - resolution * k_i k_j / 2m) * [c_i = c_j] (Blondel et al. 2008, equation 1)."""
    degrees, total = adjacency.sum(axis=1), adjacency.sum()
    return ((adjacency - resolution * np.outer(degrees, degrees) / total) * (labels[:, None] == labels)).sum() / total


def move_nodes(adjacency, labels, order, resolution, cap, previous, inertia):
    """Louvain's first phase: each node in turn joins the community that most raises the objective.

    After a move, the node's neighbours outside its new community are visited again (Traag et al. 2019).
    """
    degrees = adjacency.sum(axis=1)

    def objective(labels):
        reward = inertia * degrees[labels == previous].sum()
        return modularity(adjacency, labels, resolution) + 2 * reward / degrees.sum()

    queue = deque(order)
    while queue:
        node = queue.popleft()
        neighbours, alone = np.flatnonzero(adjacency[node]), max(labels.max(), previous.max()) + 1
        choices = {*labels[neighbours], previous[node], alone} - {NONE}
        moves = [np.where(np.arange(len(labels)) == node, label, labels) for label in choices]
        best = max((move for move in moves if np.sum(move == move[node]) <= cap), key=objective)
        if objective(best) > objective(labels) + 1e-9:
            labels = best
            queue.extend([other for other in neighbours if labels[other] != labels[node] and other not in queue])
    return labels


def aggregate(adjacency, labels):
    """Louvain's second phase: a node for each community, joined by the sum of the weights between them."""
    membership = np.eye(labels.max() + 1)[labels]
    return membership.T @ adjacency @ membership


def top_k(matrix, count):
    """Zero all but each row's `count` largest entries; of equal ones, the first stay."""
    ranks = np.argsort(np.argsort(-matrix, axis=1, kind="stable"), axis=1)
    return matrix * (ranks < count)


def interests(adjacency, labels, restart, steps, carried, kept):
    """Personalized PageRank from every item, summed by cluster: X = restart * C + (1 - restart) * P X."""
    transition = adjacency / adjacency.sum(axis=1, keepdims=True)
    scores = membership = np.eye(labels.max() + 1)[labels]
    for _ in range(steps):
        scores = top_k(restart * membership + (1 - restart) * transition @ scores, carried)
    scores = top_k(scores, kept)
    return scores / scores.sum(axis=1, keepdims=True)
