"""A trained PCR-CA ranker, as it is stored."""

from dataclasses import dataclass, field

from recsys_assets.content.autoencoder import AutoEncoder
from recsys_assets.dataset.vocabulary import Vocabulary
from recsys_assets.ranking.features.protocol import require_features
from recsys_assets.ranking.features.rows import NAMES, Reference
from recsys_assets.ranking.pcr_ca.calibration import Calibration
from recsys_assets.ranking.pcr_ca.network import PcrCa
from recsys_assets.settings.codebook import CodebookSettings
from recsys_assets.settings.models import RankingSettings
from recsys_assets.storage import Weights
from recsys_assets.training.loop import Curve
from recsys_assets.training.weights import restore


@dataclass(frozen=True)
class PcrCaModel:
    settings: RankingSettings
    codebook: CodebookSettings
    text_width: int
    items: Vocabulary
    """The items that have an ID vector."""
    reference: Reference
    trained_through: int
    on_impressions: bool
    """Only then is a score a probability."""
    weights: Weights = field(default_factory=dict)
    curve: Curve = field(default_factory=list)
    passes: int = 0
    """The epochs that validation chose when this network was trained from scratch."""
    calibration: Calibration = field(default_factory=Calibration)
    features: tuple[str, ...] = NAMES
    """The names of the network's inputs."""

    def require_inputs(self) -> None:
        require_features("PCR-CA", self.features, NAMES, in_order=True)

    def network(self) -> PcrCa:
        self.require_inputs()
        network = PcrCa(len(self.items), AutoEncoder(self.text_width, self.codebook), self.settings)
        return restore(network, self.weights)
