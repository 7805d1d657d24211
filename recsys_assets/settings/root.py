"""All settings together, and the presets."""

from typing import Any, Literal

from pydantic import Field, model_validator

from recsys_assets.settings.codebook import CodebookSettings
from recsys_assets.settings.input import InputSettings
from recsys_assets.settings.interests import ClusterSettings, InterestSettings
from recsys_assets.settings.models import GraphSettings, RankingSettings, RetrievalSettings, SplitSettings
from recsys_assets.settings.operation import OperationSettings
from recsys_assets.settings.ray import RaySettings
from recsys_assets.settings.report import ReportSettings
from recsys_assets.settings.section import Section
from recsys_assets.settings.serving import ServingSettings
from recsys_assets.settings.simulation import SimulationSettings
from recsys_assets.settings.text import TextSettings

DEFAULT_MEMORY_GB = 4.0
PAPER: dict[str, dict[str, Any]] = {
    "text": {"categories": False},
    "graph": {"neighbours": 0, "window": 0, "weighted": False},
    "clusters": {"neighbours": 0, "size_cap": 0, "min_size": 1, "ratio": 0.1, "inertia": 0},
    "interests": {"method": "user_item_pagerank", "debias": 0, "restart": 0.15, "per_item": 32},
    "retrieval": {
        "towers": "ids",
        "blend": False,
        "select_by": "recall",
        "negatives": 4,
        "batch_size": 4096,
        "learning_rate": 0.005,
        "weight_decay": 0.0005,
        "dropout": 0.1,
        "averaging": 0,
        "epochs": 100,
        "patience": 10,
        "least_gain": 0,
        "search_share": 0.5,
        "search_at_least": 1,
    },
    "ranking": {
        "final": "pcr_ca",
        "sampled_rows": 4_000_000,
        "batch_size": 2048,
        "attention_width": 32,
        "attention_inputs": 0,
        "features": False,
        "products": False,
        "joint_items": 0,
        "joint_every": 1,
        "id_dropout": 0,
        "dropout": 0,
        "epochs": 1,
        "learning_rate": 0.001,
        "weight_decay": 0,
        "averaging": 0,
    },
    "codebook": {"shared_latent": True, "epochs": 100, "items_per_epoch": 100_000, "learning_rate": 0.001},
}


class Settings(Section):
    """General."""

    preset: Literal["default", "paper"] = "default"
    """`paper` is both papers' methods as written. What you set yourself wins over a preset."""
    simulated: bool = False
    """Fill the home with the simulated app store. Such a home takes no real events."""
    plugins: tuple[str, ...] = ()
    """Python modules to import, which register candidate sources, features or towers of your own."""
    seed: int = Field(0, ge=0, lt=2**31)
    """The same input, settings and seed give the same lists on the same machine."""
    list_length: int = Field(50, ge=1)
    """Items for each user in the `recommendations` table."""
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    """Where texts are embedded, models trained and batches scored: `cpu`, `cuda`, `cuda:N`, or `auto` for CUDA if it
    is there. Requests are always answered on the CPU."""
    memory_gb: float = Field(DEFAULT_MEMORY_GB, ge=0.25)
    """The working memory of a step. What doesn't fit goes to disk, in the home."""
    input: InputSettings = InputSettings()
    simulation: SimulationSettings = SimulationSettings()
    text: TextSettings = TextSettings()
    codebook: CodebookSettings = CodebookSettings()
    split: SplitSettings = SplitSettings()
    graph: GraphSettings = GraphSettings()
    clusters: ClusterSettings = ClusterSettings()
    interests: InterestSettings = InterestSettings()
    retrieval: RetrievalSettings = RetrievalSettings()
    ranking: RankingSettings = RankingSettings()
    operation: OperationSettings = OperationSettings()
    report: ReportSettings = ReportSettings()
    serving: ServingSettings = ServingSettings()
    ray: RaySettings = RaySettings()

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, chosen: Any) -> Any:
        if not isinstance(chosen, dict) or chosen.get("preset") != "paper":
            return chosen
        merged = dict(chosen)
        for name, preset in PAPER.items():
            if isinstance(own := chosen.get(name, {}), dict):
                merged[name] = preset | own
        return merged

    def flat(self) -> dict[str, Any]:
        """Every setting by its dotted name."""
        return _flatten(self, "")


def _flatten(section: Section, prefix: str) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in section:
        flat |= _flatten(value, f"{prefix}{name}.") if isinstance(value, Section) else {prefix + name: value}
    return flat
