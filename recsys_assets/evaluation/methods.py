"""The models and the baselines, all standing at one cut."""

import numpy as np

from recsys_assets.dataset.requests import Requests
from recsys_assets.evaluation.baselines import own_most_chosen, popular
from recsys_assets.evaluation.peers import PEERS
from recsys_assets.evaluation.personal import Choice, Personal
from recsys_assets.evaluation.scores import Estimate, K
from recsys_assets.recommender.kinds import Kinds
from recsys_assets.recommender.pipeline import Pipeline

POPULAR, RECENT = POPULARITY = "Popular", "Recent popular"
OWN = "The user's most chosen"
RETRIEVAL, FINAL = MODELS = "UIC", "UIC + PCR-CA"


def gains_of(scores: dict[str, np.ndarray]) -> dict[str, Estimate]:
    """The final lists' over each baseline's, from each method's scores by user."""
    return {method: Estimate.of(scores[FINAL] - own) for method, own in scores.items() if method not in MODELS}


def strongest_rival(gains: dict[str, Estimate]) -> str:
    return min(gains, key=lambda method: gains[method].mean)


class Methods:
    """The peers are those in `choices`."""

    def __init__(self, pipeline: Pipeline, recent_share: float, choices: dict[str, Choice], seed: int) -> None:
        self.pipeline, self.log, self.recent_share, self.choices = pipeline, pipeline.log, recent_share, choices
        self.peers = {
            name: Personal(name, self.log, choice.penalty, PEERS[name].most_items, seed)
            for name, choice in choices.items()
        }

    def lists(self, requests: Requests) -> dict[str, np.ndarray]:
        """[requests, K] items by method, for requests that have histories."""
        lists = self._popular(requests)
        for name, peer in self.peers.items():
            lists[name] = peer.lists(requests, self.choices[name].half_life, lists[RECENT])
        pipeline = self.pipeline
        return lists | {
            RETRIEVAL: pipeline.lists(requests, K, "retrieval").items,
            FINAL: pipeline.lists(requests, K).items,
        }

    def first_lists(self, requests: Requests) -> dict[str, np.ndarray]:
        """For requests without histories, of which the peers can make nothing."""
        served = Kinds(self.pipeline).lists("for_you", requests, K, "ranking", self.pipeline.eligible)
        return self._popular(requests) | {FINAL: served.items}

    def repeat_lists(self, requests: Requests) -> dict[str, np.ndarray]:
        """For requests with repeats."""
        lists = self._popular(requests)
        return lists | {OWN: own_most_chosen(requests, lists[RECENT]), FINAL: self.pipeline.lists(requests, K).items}

    def _popular(self, requests: Requests) -> dict[str, np.ndarray]:
        return {POPULAR: popular(self.log, requests, K), RECENT: popular(self.log, requests, K, self.recent_share)}
