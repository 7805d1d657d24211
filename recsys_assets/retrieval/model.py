"""A trained UIC retriever, as it is stored."""

from dataclasses import dataclass

import numpy as np

from recsys_assets.content.basis import TextBasis
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.vocabulary import Vocabulary
from recsys_assets.interests.clusters import Clusters
from recsys_assets.interests.graph import ItemGraph
from recsys_assets.interests.pagerank import Interests
from recsys_assets.retrieval.id_towers import IdTowers
from recsys_assets.retrieval.search import Towers
from recsys_assets.retrieval.space import Space
from recsys_assets.retrieval.towers import HistoryTowers
from recsys_assets.settings.models import RetrievalSettings
from recsys_assets.storage import Weights
from recsys_assets.training.loop import Curve


@dataclass(frozen=True)
class UicModel:
    settings: RetrievalSettings
    graph: ItemGraph
    clusters: Clusters
    interests: Interests
    basis: TextBasis
    users: Vocabulary
    """Digests of the ids, so that a model names nobody."""
    learnt: np.ndarray
    """How many of each user's engagements training has met."""
    trained_through: int
    towers: Weights
    blend: Weights
    """Empty if the towers rank alone."""
    curve: Curve
    passes: int
    """The epochs that validation chose when these towers were trained from scratch."""

    def __post_init__(self) -> None:
        if self.graph.items != self.clusters.items:
            raise ValueError("The graph and the clusters were built on different vocabularies.")

    @property
    def items(self) -> Vocabulary:
        return self.graph.items

    def untrained_towers(self) -> Towers:
        if self.settings.towers == "ids":
            return IdTowers(len(self.users), len(self.items), len(self.clusters), self.settings)
        return HistoryTowers(len(self.items), len(self.clusters), self.basis.axes.shape[1], self.settings)

    def space(self, log: Log, text: np.ndarray) -> Space:
        users = self.users.rows(log.users.digests) if self.settings.towers == "ids" else np.zeros(0, np.int32)
        return Space.of(log, text, self.basis, self.clusters, self.interests, users)
