"""One step on a co-engagement graph from the user's history."""

from dataclasses import replace

import numpy as np

from recsys_assets.dataset.log import Log
from recsys_assets.dataset.requests import Requests
from recsys_assets.interests.graph import build_graph
from recsys_assets.interests.rows import normalised
from recsys_assets.retrieval.neighbours import Neighbours, as_matrix, as_weights, history_starts
from recsys_assets.retrieval.source import Context, Scores, Source, source
from recsys_assets.settings.models import GraphSettings
from recsys_assets.storage import Weights

_COUNT = 50
_FADING = 0.06  # the fraction of the log in which an engagement's weight falls by e
_FAINTEST = 0.01
_RECENT_GRAPH = GraphSettings(closeness=20, backward=1, shrinkage=10)


@source("co_engagement")
class CoEngagement(Source):
    """On UIC's own graph."""

    def __init__(self, context: Context, fitted: Weights) -> None:
        super().__init__(context, fitted)
        self.steps = Neighbours.on_rows(normalised(context.uic.graph.neighbours), context.model_rows)

    def propose(self, requests: Requests, allowed: np.ndarray) -> np.ndarray:
        return self.steps.best(requests.cached(history_starts), "recent", _COUNT, requests.excluded, allowed)

    def score(self, requests: Requests, items: np.ndarray) -> Scores:
        return self.steps.scores(requests.cached(history_starts), requests.events, items, two_steps=True)


@source("recent_co_engagement")
class RecentCoEngagement(CoEngagement):
    """On a graph in which older engagements fade, and which leans towards what is popular now."""

    def __init__(self, context: Context, fitted: Weights) -> None:
        Source.__init__(self, context, fitted)
        self.steps = Neighbours.on_rows(as_matrix(fitted), context.model_rows)

    @classmethod
    def fit(cls, log: Log) -> Weights:
        histories = log.histories
        fading = np.exp((log.share_before(histories.times) - 1) / _FADING, dtype=np.float32)
        recent = replace(histories, strengths=histories.strengths * fading).where(fading > _FAINTEST)
        neighbours = build_graph(recent, log.items, _RECENT_GRAPH).neighbours
        popularity = np.bincount(recent.values, recent.strengths, len(log.items))
        neighbours.data *= popularity[neighbours.indices] ** 0.25
        return as_weights(normalised(neighbours))
