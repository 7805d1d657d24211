"""How good and how steady the results are."""

from dataclasses import asdict, astuple
from typing import Any

import dagster as dg

from recsys_assets.content.text import ItemTexts
from recsys_assets.dataset.splits import Dataset
from recsys_assets.defs.code import digest
from recsys_assets.defs.declaring import Built, asset, check
from recsys_assets.defs.metadata import markdown, readable
from recsys_assets.defs.models import BACKTEST
from recsys_assets.defs.project import Project, Warehouse
from recsys_assets.evaluation.backtest import Evaluation, evaluate
from recsys_assets.evaluation.methods import FINAL
from recsys_assets.evaluation.personal import Tuning, tune
from recsys_assets.evaluation.scores import MAIN, K
from recsys_assets.evaluation.served import read_served, record_served
from recsys_assets.interests.clusters import Clusters
from recsys_assets.lineage import (
    ListsRecord,
    StabilityRecord,
    TableRecord,
)
from recsys_assets.operation.continuity import ClusterChange, cluster_change, record_change
from recsys_assets.operation.plan import PLAN
from recsys_assets.recommender.training import Backtested
from recsys_assets.reports.summary import quality


def from_backtest(**names: str) -> dict[str, str]:
    return {argument: f"{BACKTEST}/{name}" for argument, name in names.items()}


@asset(
    group="quality",
    kind="duckdb",
    ins=from_backtest(earlier="interest_clusters"),
    settings=["operation.collapse"],
    table="interest_history",
)
def cluster_stability(
    interest_clusters: Clusters, earlier: Clusters, dataset: Dataset, project: Project, warehouse: Warehouse
) -> Built[ClusterChange]:
    """ARI, births, splits and merges since the last run or, on the first run, the backtest. The table
    `interest_history` keeps them."""
    home, settings, log = project.home, project.settings, dataset.log
    last = home.last(ClusterChange, "cluster_stability")
    # Fewer interests are no collapse where the user asked for another clustering, or took events away.
    intent = digest(settings.graph, settings.clusters, home.read(TableRecord, "events").reading)
    limit = (
        settings.operation.collapse if last and home.read(StabilityRecord, "cluster_stability").intent == intent else 0
    )
    change = cluster_change(last.reference if last else earlier, interest_clusters, limit)
    with warehouse.connect() as db:
        record_change(db, change, home.require("interest_clusters").version, log.end if log.timed else None)
    metadata = {
        **asdict(change.stability),
        "compared_with": "the last run" if last else "the backtest",
    }
    return Built(change, metadata, StabilityRecord(intent))


@check(cluster_stability, blocking=True)
def interests_did_not_collapse(cluster_stability: ClusterChange) -> dg.AssetCheckResult:
    """The items are still spread over about as many interests as before."""
    metadata = {"retained": cluster_stability.retained, "largest_share": cluster_stability.stability.largest_share}
    return dg.AssetCheckResult(
        passed=not cluster_stability.collapsed,
        description=collapse_message(cluster_stability) if cluster_stability.collapsed else None,
        metadata=readable(metadata),
    )


def collapse_message(change: ClusterChange) -> str:
    return (
        f"The interests have collapsed: their effective number is {change.retained:.0%} of the last good run's, and "
        f"the largest holds {change.stability.largest_share:.0%} of the items. The champion stays. Look at the newest "
        "batches (`recsys batches`), try `recsys run --recluster`, or accept it by lowering operation.collapse."
    )


@asset(
    group="quality",
    ins=from_backtest(past="dataset"),
    deps=[PLAN],
    settings=["split", "seed", "ranking.label", "preset"],
    ignoring=[f"{BACKTEST}/dataset"],
)
def baseline_settings(past: Dataset, project: Project) -> Built[Tuning]:
    """The settings of item-kNN, EASE and ALS, chosen on the validation window. They last until the next full
    retrain."""
    tuning = tune(past, K, project.settings.seed)
    rows = [(name, choice.penalty, choice.half_life or "none") for name, choice in tuning.choices.items()]
    return Built(tuning, metadata={"chosen": markdown(["baseline", "penalty", "half-life in items"], rows)})


@asset(group="quality", ins=from_backtest(past="dataset", backtested="final_ranker"), settings=["split", "seed"])
def evaluation(
    dataset: Dataset,
    past: Dataset,
    backtested: Backtested,
    item_text_embeddings: ItemTexts,
    baseline_settings: Tuning,
    project: Project,
) -> Built[Evaluation]:
    """The backtest's models on the held-out window, beside popularity, item-kNN, EASE and ALS."""
    result = evaluate(dataset.log, past, backtested.model, item_text_embeddings, project.settings, baseline_settings)
    metadata: dict[str, Any] = {
        "conclusion": result.verdict,  # the UI sorts by name. MLflow has every figure.
        "gain_over_best_baseline": result.gain.mean,
        MAIN: result.lists[FINAL][MAIN].mean,
        "summary": dg.MetadataValue.md(quality(result)),
    }
    return Built(result, metadata=metadata)


@asset(group="quality", kind="duckdb", table="served_quality")
def served_quality(dataset: Dataset, project: Project, warehouse: Warehouse) -> Built[None]:
    """The last run's `recommendations`, scored on the events that have come since. The table has a row for each run."""
    last, has_lists = project.home.read(ListsRecord, "recommendations"), warehouse.has("recommendations")
    with warehouse.connect() as db:
        if has_lists and last.made is not None and last.champion is not None:
            record_served(db, dataset.log, last.made, last.champion, project.settings)
        rows = map(astuple, read_served(db)[:10])
    header = ["made", "scored until", "version", "users", MAIN, "recent popular"]
    return Built(None, metadata={"latest": markdown(header, rows)})
