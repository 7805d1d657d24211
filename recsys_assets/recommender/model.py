"""Everything that training makes, and that is promoted as one."""

from dataclasses import dataclass

from recsys_assets.ranking.final import FinalRanker
from recsys_assets.ranking.pcr_ca.model import PcrCaModel
from recsys_assets.retrieval.uic.model import UicModel
from recsys_assets.storage import Weights


@dataclass(frozen=True)
class Schema:
    """The pipeline's parts, by name."""

    sources: list[str]
    features: list[str]
    plugins: list[str]
    """The modules that register those which aren't built in."""


@dataclass(frozen=True)
class Model:
    uic: UicModel
    pcr_ca: PcrCaModel
    schema: Schema
    sources: Weights
    """What each source fitted, under `source/key`."""
    ranker: FinalRanker
    repeat_ranker: FinalRanker
    """For lists with repeats. It is untrained where the log has few."""

    @property
    def trained_through(self) -> int:
        return self.uic.trained_through

    @property
    def recipe(self) -> tuple[object, ...]:
        """The same for two models that differ only in the events they learnt from."""
        return self.uic.settings, self.pcr_ca.settings, self.pcr_ca.codebook, self.pcr_ca.text_width, self.schema

    def fitted(self, source: str) -> Weights:
        return {name.partition("/")[2]: array for name, array in self.sources.items() if name.startswith(f"{source}/")}
