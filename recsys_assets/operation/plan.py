"""When models and interests continue from their last state, and when they start again."""

from dataclasses import dataclass, replace
from typing import Self

from recsys_assets.dataset.log import DAY, Log
from recsys_assets.home import Home
from recsys_assets.lineage import ClusteringRecord
from recsys_assets.settings.operation import OperationSettings

PLAN = "training_plan"
_OUTGROWN = 2


@dataclass(frozen=True)
class Plan:
    generation: int = 0
    """Counts the full retrains. A model continues only from one of its own generation."""
    clustering: int = 0
    """Counts the clusterings from scratch."""
    reason: str = ""
    """For the last full retrain. The next three are as they were then."""
    source: str = ""
    engagements: int = 0
    described: int = 0
    days: int = 0
    """Days with new events since."""
    day: int = 0
    dataset: str = ""

    @classmethod
    def of(cls, home: Home) -> Self:
        return home.read(cls, PLAN)


def next_plan(
    home: Home, log: Log, described: int, source: str, settings: OperationSettings, *, retrain: bool, recluster: bool
) -> Plan:
    """`source` stands for how the log and the texts were read, and `described` counts the items with text."""
    last, engagements = Plan.of(home), len(log.histories.values)
    day, dataset = log.end // DAY, home.require("backtest/dataset").version
    plan = replace(last, days=last.days + (day > last.day), day=day, dataset=dataset)
    is_new = dataset != last.dataset

    obsolete = ""
    if source != last.source:
        obsolete = "the input settings, the text model or the loaded batches changed" if last.source else "first run"
    elif engagements > _OUTGROWN * last.engagements or described > _OUTGROWN * last.described:
        obsolete = "the log or the catalogue has more than doubled"
    due = f"{plan.days} days with new events have passed" if is_new and plan.days >= settings.retrain_days else ""
    if reason := obsolete or ("it was asked for" if retrain else due):
        plan = Plan(last.generation + 1, last.clustering, reason, source, engagements, described, 0, day, dataset)
    afresh = bool(obsolete) or recluster or (is_new and reclustering(home, settings)[0])
    return replace(plan, clustering=last.clustering + afresh)


def reclustering(home: Home, settings: OperationSettings) -> tuple[bool, str]:
    """Whether the last run's interests are due for clustering from scratch, and the figures that decide it."""
    last = home.read(ClusteringRecord, "backtest/interest_clusters")
    if not last.engagements_when_fresh:
        return False, "There are no interests yet."
    growth = last.engagements / last.engagements_when_fresh - 1
    drift = 1 - last.modularity / last.modularity_when_fresh if last.modularity_when_fresh > 0 else 0.0
    return growth >= settings.recluster_growth or drift >= settings.recluster_drift, (
        f"Since the last clustering from scratch, engagements have changed by {growth:+.0%} "
        f"(the limit is +{settings.recluster_growth:.0%}) and modularity by {-drift:+.0%} "
        f"(the limit is -{settings.recluster_drift:.0%})."
    )
