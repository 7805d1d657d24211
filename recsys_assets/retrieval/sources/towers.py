"""UIC's candidates: the towers' nearest items, within the user's interests."""

import math

import numpy as np
from scipy.special import logsumexp

from recsys_assets.dataset.requests import Requests
from recsys_assets.retrieval.source import Context, Scores, Source, source
from recsys_assets.storage import Weights

UIC = "uic"
_FOR_NOW = 0.4  # more candidates, by the vector for the request's time, as a fraction of the others
_REFERENCE_ITEMS = 512
_INTEREST_DECAY = 0.97


@source(UIC)
class Uic(Source):
    def __init__(self, context: Context, fitted: Weights) -> None:
        super().__init__(context, fitted)
        self.search = context.search
        # A systematic sample by popularity estimates each user's softmax over all items.
        fractions = (self.log.popularity + 1) / (self.log.popularity + 1).sum()
        draws = np.searchsorted(np.cumsum(fractions), (np.arange(_REFERENCE_ITEMS) + 0.5) / _REFERENCE_ITEMS)
        self.reference = self.search.vectors.numpy(force=True)[draws]
        self.log_weights = -np.log(_REFERENCE_ITEMS * fractions[draws], dtype=np.float32)
        self.log_popularity = np.log(fractions, dtype=np.float32)
        space = self.search.space
        self.cluster_fractions = np.bincount(space.clusters, fractions, space.interests.shape[1]).astype(np.float32)

    def propose(self, requests: Requests, allowed: np.ndarray) -> np.ndarray:
        users, wanted = requests.cached(self.search.user_vectors), self.context.tower_candidates
        return np.hstack(
            [
                self.search.nearest(requests, users[:, at], requests.excluded, count, allowed)
                for at, count in enumerate((wanted, math.ceil(_FOR_NOW * wanted)))
            ]
        )

    def score(self, requests: Requests, items: np.ndarray) -> Scores:
        users, space = requests.cached(self.search.user_vectors), self.search.space
        totals = logsumexp(users @ self.reference.T + self.log_weights, axis=2, keepdims=True)
        whenever, now = (self.search.scores(users, items.clip(0)) - totals).transpose(1, 0, 2)
        clusters = space.clusters[items]
        interest = np.take_along_axis(space.user_interests(requests.histories, _INTEREST_DECAY), clusters, axis=1)
        return {
            "log_probability": whenever,
            "log_probability_now": now,
            "lift": whenever - self.log_popularity[items],
            "interest": interest,
            "interest_lift": interest / self.cluster_fractions[clusters],
        }
