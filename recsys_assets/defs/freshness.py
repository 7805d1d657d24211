"""Whether what is served is recent: Dagster's freshness policies judge the runs, and a check judges the events."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

import dagster as dg

from recsys_assets.defs.project import Project
from recsys_assets.health.problems import operation_settings, staleness, timestamp
from recsys_assets.health.runs import last_event, last_runs
from recsys_assets.home import Home

_SERVING_GROUP = "serving"


def with_freshness(home: Home, assets: Iterable[Any]) -> Sequence[Any]:
    """A run materializes even what it reuses, so the daily run keeps a historical data set fresh."""
    hours = operation_settings(home).stale_hours
    policy = dg.FreshnessPolicy.time_window(timedelta(hours=hours)) if hours else None

    def with_policy(spec: dg.AssetSpec) -> dg.AssetSpec:
        return spec.replace_attributes(freshness_policy=policy) if spec.group_name == _SERVING_GROUP else spec

    return dg.map_asset_specs(with_policy, assets)


@dg.asset_check(asset="snapshot")
def events_are_recent(project: Project) -> dg.AssetCheckResult:
    """A live home's newest event is no older than `operation.stale_hours`."""
    runs = replace(last_runs(project.home), last_good=None)  # this run is about to be it
    stale = next(staleness(project.home, runs, project.settings.operation), None)
    return dg.AssetCheckResult(
        passed=not stale,
        severity=dg.AssetCheckSeverity.WARN,
        description=stale.summary if stale else None,
        metadata={"last_event": timestamp(last_event(project.home))},
    )
