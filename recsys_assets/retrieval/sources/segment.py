"""What is popular among users with the same profile features. It needs no history."""

import numpy as np
from scipy import sparse

from recsys_assets.dataset.log import Log
from recsys_assets.dataset.requests import Requests
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.tokens import BUCKETS
from recsys_assets.dataset.vocabulary import take_known
from recsys_assets.interests.rows import strongest
from recsys_assets.retrieval.neighbours import WEIGHTINGS, Neighbours, Starts
from recsys_assets.retrieval.source import Context, Scores, Source, source
from recsys_assets.storage import Weights

_COUNT = 25
_ITEMS_OF_A_SEGMENT = 1000
_FADING = 0.25  # the fraction of the log in which an engagement's weight falls by e
_SHRINKAGE = 50  # engagements


@source("segment")
class Segment(Source):
    def __init__(self, context: Context, fitted: Weights) -> None:
        super().__init__(context, fitted)
        self.fractions = Neighbours(_fractions(self.log))
        trend = self.log.trend(_FADING)
        self.usual = trend + 1e-3 * trend.mean()

    def propose(self, requests: Requests, allowed: np.ndarray) -> np.ndarray:
        return self.fractions.best(requests.cached(self._starts), "all", _COUNT, requests.excluded, allowed)

    def score(self, requests: Requests, items: np.ndarray) -> Scores:
        fraction = self.fractions.scores(requests.cached(self._starts), requests.events, items)["all"]
        return {"popularity": fraction, "lift": fraction / self.usual[items]}

    def _starts(self, requests: Requests) -> Starts:
        tokens = _as_sequences(take_known(self.log.user_tokens, requests.users))
        weights = (1 / tokens.lengths[tokens.owners]).astype(np.float32)
        return Starts(tokens, np.tile(weights[:, None], len(WEIGHTINGS)))


def _fractions(log: Log) -> sparse.csr_array:
    """[tokens, items]: each item's fraction of the engagements of the users who have the token."""
    histories = log.histories
    if not log.user_tokens.any():
        return sparse.csr_array((BUCKETS, len(log.items)), dtype=np.float32)
    engagements = histories.matrix(len(log.items), np.exp((log.share_before(histories.times) - 1) / _FADING))
    counts = (_as_sequences(log.user_tokens).matrix(BUCKETS).T @ engagements).tocsr()
    counts.data /= np.repeat(counts.sum(axis=1) + _SHRINKAGE, np.diff(counts.indptr))
    return strongest(counts, _ITEMS_OF_A_SEGMENT)


def _as_sequences(tokens: np.ndarray) -> Sequences:
    present = tokens > 0
    return Sequences.of_lengths(present.sum(axis=1), tokens[present], np.zeros(present.sum()))
