"""A trained UIC retriever, as it is stored."""

from dataclasses import dataclass

import numpy as np

from recsys_assets.content.basis import TextBasis
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.vocabulary import Vocabulary
from recsys_assets.interests.clusters import Clusters
from recsys_assets.interests.graph import ItemGraph
from recsys_assets.interests.pagerank import Interests
from recsys_assets.retrieval.uic.protocol import Sizes, Towers, towers_named
from recsys_assets.retrieval.uic.search import TowerSearch
from recsys_assets.retrieval.uic.space import Space
from recsys_assets.settings.models import RetrievalSettings
from recsys_assets.storage import Weights
from recsys_assets.training.loop import Curve
from recsys_assets.training.weights import restore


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
    """How much of each user's feedback training has met."""
    trained_through: int
    towers: Weights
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
        sizes = Sizes(len(self.users), len(self.items), len(self.clusters), self.basis.axes.shape[1])
        return towers_named(self.settings.towers)(sizes, self.settings)

    def search(self, log: Log, text: np.ndarray) -> TowerSearch:
        """The log may be newer than the model: items that it adds are placed by their text."""
        return TowerSearch(restore(self.untrained_towers(), self.towers), self.space(log, text), log)

    def space(self, log: Log, text: np.ndarray) -> Space:
        users = (
            self.users.rows(log.users.digests)
            if towers_named(self.settings.towers).USER_TABLES
            else np.zeros(0, np.int32)
        )
        return Space.of(log, text, self.basis, self.clusters, self.interests, users)
