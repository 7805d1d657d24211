"""How good and how steady the results are."""

from dataclasses import asdict, dataclass

import dagster as dg

from recsys_assets.content.text import ItemTexts
from recsys_assets.dataset.splits import Dataset
from recsys_assets.defs.models import BACKTEST
from recsys_assets.defs.project import Project
from recsys_assets.defs.versions import unless_current
from recsys_assets.evaluation.backtest import Evaluation, evaluate
from recsys_assets.interests.clusters import Clusters
from recsys_assets.interests.stability import Stability, compare
from recsys_assets.ranking.model import PcrCaModel
from recsys_assets.reports.summary import quality
from recsys_assets.retrieval.model import UicModel


@dataclass(frozen=True)
class ClusterChange:
    stability: Stability
    clusters: Clusters
    """What the next run is compared with."""


def from_backtest(**names: str) -> dict[str, dg.AssetIn]:
    return {argument: dg.AssetIn([BACKTEST, name]) for argument, name in names.items()}


@dg.asset(group_name="quality", ins=from_backtest(earlier="interest_clusters"))
@unless_current()
def cluster_stability(interest_clusters: Clusters, earlier: Clusters, project: Project) -> dg.Output[ClusterChange]:
    """The adjusted Rand index between these interests and the last run's or, on the first run, the backtest's."""
    last = project.home.last(ClusterChange, "cluster_stability")
    stability = compare(last.clusters if last else earlier, interest_clusters)
    metadata = {**asdict(stability), "compared_with": "the last run" if last else "the backtest"}
    return dg.Output(ClusterChange(stability, interest_clusters), metadata=metadata)


@dg.asset(group_name="quality", ins=from_backtest(past="dataset", uic="uic_model", pcr_ca="pcr_ca_model"))
@unless_current("split", "seed")
def evaluation(
    dataset: Dataset,
    past: Dataset,
    uic: UicModel,
    pcr_ca: PcrCaModel,
    item_text_embeddings: ItemTexts,
    project: Project,
) -> dg.Output[Evaluation]:
    """The backtest's models on the held-out stretch, beside the popularity baselines."""
    settings = project.settings
    result = evaluate(dataset.log, past, uic, pcr_ca, item_text_embeddings, settings.split, settings.seed)
    metadata = {"verdict": result.verdict, "summary": dg.MetadataValue.md(quality(result)), **result.figures()}
    return dg.Output(result, metadata=metadata)
