"""The models and the baselines, all standing at one cut."""

import numpy as np

from recsys_assets.dataset.lists import answered
from recsys_assets.dataset.log import Queries
from recsys_assets.evaluation.baselines import popular
from recsys_assets.evaluation.peers import PEERS
from recsys_assets.evaluation.personal import Choice, Personal
from recsys_assets.evaluation.scores import Estimate, K
from recsys_assets.recommender.fallback import Fallback
from recsys_assets.recommender.stages import Stages

POPULAR, RECENT = POPULARITY = "Popular", "Recent popular"
RETRIEVAL, FINAL = MODELS = "UIC", "UIC + PCR-CA"


def gains_of(scores: dict[str, np.ndarray]) -> dict[str, Estimate]:
    """The final lists' over each baseline's, from each method's scores by user."""
    return {method: Estimate.of(scores[FINAL] - own) for method, own in scores.items() if method not in MODELS}


def strongest_rival(gains: dict[str, Estimate]) -> str:
    return min(gains, key=lambda method: gains[method].mean)


class Methods:
    """The peers are those in `choices`."""

    def __init__(self, stages: Stages, recent_share: float, choices: dict[str, Choice], seed: int) -> None:
        self.stages, self.log, self.recent_share, self.choices = stages, stages.log, recent_share, choices
        self.peers = {
            name: Personal(name, self.log, choice.penalty, PEERS[name].most_items, seed)
            for name, choice in choices.items()
        }

    def lists(self, queries: Queries) -> dict[str, np.ndarray]:
        """[queries, K] items by method, for queries that have histories."""
        lists = self._popular(queries)
        for name, peer in self.peers.items():
            lists[name] = peer.lists(queries, self.choices[name].half_life, lists[RECENT])
        stages, (retrieved, final) = self.stages, np.empty((2, len(queries), K), np.int32)

        def both(part: Queries) -> tuple[np.ndarray, np.ndarray]:
            found = stages.personal(part, stages.depth(K), "retrieval")
            return found.items[:, :K], stages.ranked(part, found, K).items

        for rows, items in answered(queries, both, "recommending"):
            retrieved[rows], final[rows] = items
        return lists | {RETRIEVAL: retrieved, FINAL: final}

    def first_lists(self, queries: Queries) -> dict[str, np.ndarray]:
        """For queries without histories. The peers have nothing to go by, and the models serve their fallback."""
        fallback = Fallback(self.stages.retriever, self.log.eligible(self.log.end))
        return self._popular(queries) | {FINAL: fallback.lists(K, queries.histories, None).items}

    def _popular(self, queries: Queries) -> dict[str, np.ndarray]:
        return {POPULAR: popular(self.log, queries, K), RECENT: popular(self.log, queries, K, self.recent_share)}
