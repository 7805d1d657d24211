"""The lists that a model has to beat."""

from collections import Counter
from itertools import pairwise

import numpy as np

from recsys_assets.dataset.log import Log
from recsys_assets.dataset.requests import Requests
from recsys_assets.dataset.splits import Dataset
from recsys_assets.dataset.vocabulary import UNKNOWN

_RECENT_FRACTIONS = (0.003, 0.01, 0.03, 0.1, 0.3)


def popular(log: Log, requests: Requests, k: int, fraction: float = 1.0) -> np.ndarray:
    """The listable items with most engagements among the newest `fraction` of them all."""
    ranking = np.lexsort((-log.popularity, -log.recent_popularity(fraction))).astype(np.int32)
    ranking = ranking[log.eligible(log.end)[ranking]]
    items = np.empty((len(requests), k), np.int32)
    for rows in requests.batches(256):
        items[rows] = requests.excluded.take(rows).first_absent(ranking, k)
    return items


def own_most_chosen(requests: Requests, filler: np.ndarray) -> np.ndarray:
    """Each user's items by their number of engagements, the latest first among equals, and then the `filler` lists'."""
    histories, lists = requests.histories, filler.copy()
    for row, (start, stop) in enumerate(pairwise(histories.offsets)):
        own = [item for item, _ in Counter(histories.values[start:stop][::-1].tolist()).most_common()]
        lists[row] = [*dict.fromkeys([*own, *filler[row].tolist()]), *[UNKNOWN] * filler.shape[1]][: filler.shape[1]]
    return lists


def best_recent_share(dataset: Dataset, k: int) -> float:
    """How far back "recent" should look. The baseline is tuned on the same validation window as the models."""
    held_out = dataset.returning
    return max(
        _RECENT_FRACTIONS,
        key=lambda fraction: held_out.quality(popular(dataset.training, held_out.requests, k, fraction))[1].sum(),
    )
