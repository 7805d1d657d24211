"""Whether this run continues from the last one's models and interests."""

from dataclasses import asdict

import dagster as dg

from recsys_assets import progress
from recsys_assets.content.codes import rows_with_text
from recsys_assets.content.text import ItemTexts
from recsys_assets.dataset.splits import Dataset
from recsys_assets.defs.project import Project
from recsys_assets.defs.versions import digest, record, versioned
from recsys_assets.operation.plan import PLAN, Plan, next_plan


@dg.asset(group_name="backtest", ins={"past": dg.AssetIn(["backtest", "dataset"])})
def training_plan(
    context: dg.AssetExecutionContext, past: Dataset, item_text_embeddings: ItemTexts, project: Project
) -> dg.Output[None]:
    """When models are next trained, and interests clustered, from scratch. The run tags `retrain` and `recluster` ask
    for it now."""
    home, texts = project.home, item_text_embeddings
    source = digest(home.require("events").facts["reading"], texts.space, project.settings.text.categories)
    plan = next_plan(home, past.log, len(rows_with_text(texts)), source, project.settings.operation, context.run.tags)
    if plan.generation > Plan.of(home).generation > 0:
        progress.say(f"Training from scratch, because {plan.reason}")
    output = versioned(project, str(plan.generation), None, asdict(plan))
    record(home, PLAN, output.metadata)
    return output


def generation(project: Project) -> int:
    return Plan.of(project.home).generation


def clustering(project: Project) -> int:
    return Plan.of(project.home).clustering
