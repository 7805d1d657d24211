"""A trained UIC retriever, as it is stored."""

from dataclasses import dataclass

from recsys_assets.dataset.vocabulary import Vocabulary
from recsys_assets.interests.clusters import Clusters
from recsys_assets.interests.graph import ItemGraph
from recsys_assets.interests.pagerank import Interests
from recsys_assets.retrieval.items import TextBasis
from recsys_assets.retrieval.towers import Towers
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
    towers: Weights
    blend: Weights
    """Empty if the towers rank alone."""
    curve: Curve
    trained_through: int

    def __post_init__(self) -> None:
        if self.graph.items != self.clusters.items:
            raise ValueError("The graph and the clusters were built on different vocabularies.")

    @property
    def items(self) -> Vocabulary:
        return self.graph.items

    def untrained_towers(self) -> Towers:
        return Towers(len(self.items), len(self.clusters), self.basis.axes.shape[1], self.settings)
