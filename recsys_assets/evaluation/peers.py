"""Item-kNN, EASE and ALS. Each is fitted on histories over `items` columns, and scores weighted histories."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.vocabulary import Vocabulary
from recsys_assets.interests.graph import build_graph
from recsys_assets.retrieval.sources import linear
from recsys_assets.settings.models import GraphSettings

Scorer = Callable[[sparse.csr_array], np.ndarray]
"""From [users, items] weights to as many scores."""

_PLAIN_COSINE = GraphSettings(neighbours=100, window=200, closeness=1e9, backward=1, user_damping=0)
_FACTORS, _ITERATIONS, _CONFIDENCE = 64, 6, 20.0


def item_knn(histories: Sequences, items: Vocabulary, shrinkage: float, seed: int) -> Scorer:
    neighbours = build_graph(histories, items, _PLAIN_COSINE.model_copy(update={"shrinkage": shrinkage})).neighbours
    return lambda weights: (weights @ neighbours).toarray()


def ease(histories: Sequences, items: Vocabulary, penalty: float, seed: int) -> Scorer:
    links = linear.ease(histories.matrix(len(items)), penalty)
    return lambda weights: weights @ links


def als(histories: Sequences, items: Vocabulary, penalty: float, seed: int) -> Scorer:
    """implicit's. A user's vector is solved from their history when they ask, so newcomers get one too."""
    from implicit.cpu.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):  # implicit has threads of its own
        model = AlternatingLeastSquares(_FACTORS, penalty, _CONFIDENCE, iterations=_ITERATIONS, random_state=seed)
        model.fit(sparse.csr_matrix(histories.matrix(len(items))), show_progress=False)

    def score(weights: sparse.csr_array) -> np.ndarray:
        with threadpool_limits(1, "blas"):
            users = model.recalculate_user(np.arange(weights.shape[0]), sparse.csr_matrix(weights))
        return users @ model.item_factors.T

    return score


@dataclass(frozen=True)
class Peer:
    fit: Callable[[Sequences, Vocabulary, float, int], Scorer]
    penalties: tuple[float, ...]
    """Those that validation chooses from."""
    most_items: int
    most_items_in_tuning: int


PEERS = {
    "Item-kNN": Peer(item_knn, (3, 100), 50_000, 50_000),
    "EASE": Peer(ease, (100, 1000, 10_000), 4000, 2000),
    "ALS": Peer(als, (50, 400), 50_000, 50_000),
}
