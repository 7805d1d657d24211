"""The A/B test's result."""

import dagster as dg

from recsys_assets import progress
from recsys_assets.defs.project import Project, Warehouse
from recsys_assets.defs.versions import unless_current
from recsys_assets.reports.arms import Comparison, arms_text, compare_arms


@dg.asset(group_name="quality", kinds={"duckdb"}, deps=["events"])
@unless_current("serving.conversions", "serving.engaged_days")
def ab_test(project: Project, warehouse: Warehouse) -> dg.Output[Comparison]:
    """The champion's and the challenger's rates of clicks, conversions and highly engaged users, from served lists."""
    with warehouse.connect() as db:
        comparison = compare_arms(db, project.settings.serving)
    text = arms_text(comparison)
    if comparison.versions:
        progress.say(text)
    return dg.Output(comparison, metadata={"summary": dg.MetadataValue.md(text)})
