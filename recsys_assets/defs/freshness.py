"""Whether what is served is recent: Dagster's freshness policies judge the runs, and a check judges the events."""

from dataclasses import replace
from datetime import timedelta

import dagster as dg

from recsys_assets.defs.declaring import check
from recsys_assets.defs.project import Project
from recsys_assets.defs.publishing import snapshot
from recsys_assets.health.problems import operation_settings, staleness, timestamp
from recsys_assets.health.runs import last_event, last_runs
from recsys_assets.home import Home


def freshness_policy(home: Home) -> dg.FreshnessPolicy | None:
    """Only a live home has one. Nothing of a historical data set is ever built again."""
    hours = operation_settings(home).stale_hours
    return dg.FreshnessPolicy.time_window(timedelta(hours=hours)) if hours and last_runs(home).live else None


@check(snapshot)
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
