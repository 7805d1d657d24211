"""Whether this run continues from the last one's models and interests."""

from recsys_assets import progress
from recsys_assets.content.codes import rows_with_text
from recsys_assets.content.text import ItemTexts
from recsys_assets.dataset.splits import Dataset
from recsys_assets.defs.code import digest
from recsys_assets.defs.declaring import Built, asset
from recsys_assets.defs.project import Project
from recsys_assets.home import Home
from recsys_assets.lineage import (
    TableRecord,
)
from recsys_assets.operation.plan import Plan, next_plan


@asset(group="backtest", ins={"past": "backtest/dataset"}, always=True)
def training_plan(past: Dataset, item_text_embeddings: ItemTexts, project: Project) -> Built[None]:
    """When models are next trained, and interests clustered, from scratch. The jobs `retrain` and `recluster` ask
    for it now."""
    home, texts, settings, asked = project.home, item_text_embeddings, project.settings, project.options
    source = digest(home.read(TableRecord, "events").reading, texts.space, settings.text.categories)
    described = len(rows_with_text(texts))
    plan = next_plan(
        home, past.log, described, source, settings.operation, retrain=asked.retrain, recluster=asked.recluster
    )
    if plan.generation > Plan.of(home).generation > 0:
        progress.say(f"Training from scratch, because {plan.reason}")
    metadata = {
        "trainings_from_scratch": plan.generation,
        "reason_for_the_last": plan.reason,
        "days_with_events_since": plan.days,
        "clusterings_from_scratch": plan.clustering,
    }
    return Built(None, metadata, plan, version=str(plan.generation))


def generation(home: Home) -> int:
    return Plan.of(home).generation


def clustering(home: Home) -> int:
    return Plan.of(home).clustering
