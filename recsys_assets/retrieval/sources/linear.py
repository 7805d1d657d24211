"""A sparse linear item model: EASE (Steck, 2019) among the most engaged items, cut to each one's largest weights."""

import numba
import numpy as np
from scipy import linalg, sparse

from recsys_assets.dataset.log import Log
from recsys_assets.dataset.requests import Requests
from recsys_assets.retrieval.neighbours import Neighbours, as_matrix, as_weights, history_starts
from recsys_assets.retrieval.source import Context, Scores, Source, source
from recsys_assets.storage import Weights

_COUNT = 40
_MOST_ITEMS = 3000  # the fit holds a dense matrix of these by these
_WEIGHTS_KEPT = 200
_MOST_ENGAGEMENTS = 2_000_000
_LATELY = 0.25


@source("linear")
class Linear(Source):
    def __init__(self, context: Context, fitted: Weights) -> None:
        super().__init__(context, fitted)
        self.weights = Neighbours.on_rows(as_matrix(fitted), context.model_rows)

    @classmethod
    def fit(cls, log: Log) -> Weights:
        histories = log.histories
        newest = histories.times >= log.time_at(1 - _MOST_ENGAGEMENTS / len(histories.values))
        histories, size = histories.where(histories.firsts & newest), len(log.items)
        counts = np.bincount(histories.values, minlength=size)
        order = np.argsort(-(counts + 4 * log.recent_popularity(_LATELY)), kind="stable")
        head = np.sort(order[: min(_MOST_ITEMS, np.count_nonzero(counts))])
        strengths = np.sqrt(histories.strengths / histories.strengths.mean())
        engagements = histories.matrix(size, strengths)[:, head]
        weights = ease(engagements, penalty=max(200, 4 * engagements.nnz / len(head)))
        keep = min(_WEIGHTS_KEPT, len(head))
        columns = np.argpartition(-np.abs(weights), keep - 1, axis=1)[:, :keep]
        cells = np.repeat(head, keep), head[columns.ravel()]
        return as_weights(sparse.csr_array((np.take_along_axis(weights, columns, axis=1).ravel(), cells), (size, size)))

    def propose(self, requests: Requests, allowed: np.ndarray) -> np.ndarray:
        starts = requests.cached(history_starts)
        return np.hstack(
            [self.weights.best(starts, name, _COUNT, requests.excluded, allowed) for name in ("all", "recent")]
        )

    def score(self, requests: Requests, items: np.ndarray) -> Scores:
        return self.weights.scores(requests.cached(history_starts), requests.events, items)


def ease(engagements: sparse.csr_array, penalty: float) -> np.ndarray:
    """The closed form, from [users, items] to dense [items, items] weights."""
    by_item = engagements.tocsc()
    gram = _gram(
        by_item.indptr, by_item.indices, by_item.data, engagements.indptr, engagements.indices, engagements.data
    )
    gram[np.diag_indices(len(gram))] += penalty
    factor = linalg.cholesky(gram.T, overwrite_a=True, check_finite=False)  # transposed, LAPACK needs no copy
    half = linalg.lapack.spotri(factor, overwrite_c=True)[0].T
    weights = np.ascontiguousarray(half + half.T)
    weights /= -half.diagonal()
    np.fill_diagonal(weights, 0)
    return weights


@numba.njit(cache=True, nogil=True)
def _gram(
    starts: np.ndarray,
    users: np.ndarray,
    by_item: np.ndarray,
    offsets: np.ndarray,
    items: np.ndarray,
    by_user: np.ndarray,
) -> np.ndarray:
    gram = np.zeros((len(starts) - 1, len(starts) - 1), np.float32)
    for item in range(len(gram)):
        row = gram[item]
        for entry in range(starts[item], starts[item + 1]):
            for other in range(offsets[users[entry]], offsets[users[entry] + 1]):
                row[np.uint32(items[other])] += by_item[entry] * by_user[other]
    return gram
