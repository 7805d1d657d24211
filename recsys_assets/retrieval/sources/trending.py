"""What is popular of late, at several scales."""

import numpy as np

from recsys_assets.dataset.requests import Requests
from recsys_assets.retrieval.source import Context, Source, source
from recsys_assets.storage import Weights

_COUNTS = {0.002: 30, 0.015: 50, 0.1: 50}  # by the fraction of the log in which an engagement's weight falls by e


@source("trending")
class Trending(Source):
    def __init__(self, context: Context, fitted: Weights) -> None:
        super().__init__(context, fitted)
        self.orders = {
            fading: np.argsort(-self.log.trend(fading), kind="stable").astype(np.int32) for fading in _COUNTS
        }

    def propose(self, requests: Requests, allowed: np.ndarray) -> np.ndarray:
        excluded = requests.excluded
        return np.hstack(
            [excluded.first_absent(order[allowed[order]], _COUNTS[fading]) for fading, order in self.orders.items()]
        )
