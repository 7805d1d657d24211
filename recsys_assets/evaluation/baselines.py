"""The lists that a model has to beat."""

import numpy as np

from recsys_assets.dataset.log import Log, Queries
from recsys_assets.dataset.splits import Dataset

_RECENT_SHARES = (0.003, 0.01, 0.03, 0.1, 0.3)


def popular(log: Log, queries: Queries, k: int, share: float = 1.0) -> np.ndarray:
    """The unseen items with most engagements among the newest `share` of them all."""
    ranking = np.lexsort((-log.popularity, -log.recent_popularity(share))).astype(np.int32)
    ranking = ranking[log.eligible(log.end)[ranking]]
    items = np.empty((len(queries), k), np.int32)
    for rows in queries.batches(256):
        items[rows] = queries.histories.take(rows).first_absent(ranking, k)
    return items


def best_recent_share(dataset: Dataset, k: int) -> float:
    """How far back "recent" should look. The baseline is tuned on the same validation stretch as the models."""
    cases = dataset.validation.take(np.flatnonzero(dataset.validation.after_cut))
    return max(
        _RECENT_SHARES, key=lambda share: cases.quality(popular(dataset.training, cases.queries, k, share))[1].sum()
    )
