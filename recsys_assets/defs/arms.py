"""The A/B test's result."""

import dagster as dg

from recsys_assets import progress
from recsys_assets.defs.declaring import Built, asset
from recsys_assets.defs.project import Project, Warehouse
from recsys_assets.reports.arms import Comparison, arms_text, compare_arms


@asset(group="quality", kind="duckdb", deps=["events"], settings=["serving.conversions", "serving.engaged_days"])
def ab_test(project: Project, warehouse: Warehouse) -> Built[Comparison]:
    """The champion's and the challenger's rates of clicks, conversions and highly engaged users, from served lists."""
    with warehouse.connect() as db:
        comparison = compare_arms(db, project.settings.serving)
    text = arms_text(comparison)
    if comparison.versions:
        progress.say(text)
    return Built(comparison, metadata={"summary": dg.MetadataValue.md(text)})
