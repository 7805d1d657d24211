"""The newest items, which have had no time to become popular."""

import numpy as np

from recsys_assets.dataset.log import NO_TIME
from recsys_assets.dataset.requests import Requests
from recsys_assets.retrieval.source import Context, Source, source
from recsys_assets.storage import Weights

_COUNT = 30


@source("new")
class New(Source):
    def __init__(self, context: Context, fitted: Weights) -> None:
        super().__init__(context, fitted)
        appeared = self.log.appeared
        self.order = np.argsort(-appeared, kind="stable")[: np.count_nonzero(appeared != NO_TIME)].astype(np.int32)

    def propose(self, requests: Requests, allowed: np.ndarray) -> np.ndarray:
        return requests.excluded.first_absent(self.order[allowed[self.order]], _COUNT)
