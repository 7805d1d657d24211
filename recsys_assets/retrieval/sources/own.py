"""The user's own items, for lists with repeats."""

import numpy as np
from scipy import sparse

from recsys_assets.dataset.requests import Requests
from recsys_assets.retrieval.neighbours import WEIGHTINGS, Neighbours, Starts
from recsys_assets.retrieval.source import Context, Source, source
from recsys_assets.storage import Weights

_COUNT = 150
_FADING = 0.25  # the fraction of the log in which an engagement's weight falls by e


@source("own")
class Own(Source):
    def __init__(self, context: Context, fitted: Weights) -> None:
        super().__init__(context, fitted)
        self.themselves = Neighbours(sparse.eye_array(len(self.log.items), format="csr"))

    def propose(self, requests: Requests, allowed: np.ndarray) -> np.ndarray:
        histories = requests.histories
        if not requests.repeats:
            return np.zeros((len(requests), 0), np.int32)
        weights = histories.strengths * np.exp((self.log.share_before(histories.times) - 1) / _FADING)
        starts = Starts(histories, np.tile(weights.astype(np.float32)[:, None], len(WEIGHTINGS)))
        return self.themselves.best(starts, "all", _COUNT, requests.excluded, allowed)
