"""The jobs, and the sensors and schedule that start them. Those read pointers, and never the warehouse."""

from typing import Any

import dagster as dg

from recsys_assets.defs.instance import home_tag
from recsys_assets.defs.project import RunOptions
from recsys_assets.defs.scope import Scope
from recsys_assets.health.problems import operation_settings
from recsys_assets.health.runs import KILLED, last_runs
from recsys_assets.health.webhook import notify
from recsys_assets.home import Home
from recsys_assets.lineage import TableRecord
from recsys_assets.operation.arrivals import arrivals
from recsys_assets.operation.plan import reclustering
from recsys_assets.operation.simulation import origins
from recsys_assets.operation.status import home_problems

Tick = dg.RunRequest | dg.SkipReason
_RUNNING = dg.DefaultSensorStatus.RUNNING


def jobs(scope: Scope, assets: dg.AssetsDefinition) -> dict[str, Any]:
    """By their plain names. Each selects this home's assets, and no others."""
    purposes = {
        "refresh": ("Load what is new, and bring every asset up to date.", RunOptions()),
        "retrain": ("Refresh, and train the models from scratch.", RunOptions(retrain=True)),
        "recluster": ("Refresh, and cluster the interests from scratch.", RunOptions(recluster=True)),
    }
    return {
        name: dg.define_asset_job(
            scope.named(name),
            selection=[assets],
            description=description,
            config=dg.RunConfig(ops={assets.op.name: options}),
            run_tags=home_tag(scope.home),
        )
        for name, (description, options) in purposes.items()
    }


def sensors(scope: Scope, jobs: dict[str, Any]) -> list[dg.SensorDefinition]:
    home = scope.home
    no_events = dg.SkipReason(f"There are no events in {home.raw / 'events'} yet.")

    @dg.sensor(name=scope.named("new_files"), job=jobs["refresh"], minimum_interval_seconds=15, default_status=_RUNNING)
    def new_files(context: dg.SensorEvaluationContext) -> Tick:
        """Refreshes when a raw file or `recsys.toml` is new or has changed, and to finish a run that was killed."""
        if not origins(home):
            return no_events
        found = {kind: arrivals(home, kind, operation_settings(home)) for kind in ("events", "items", "users")}
        stamps, runs = [arrived.stamp for arrived in found.values()], last_runs(home)
        if runs.failing and runs.error == KILLED:  # once, in case it is the run itself that uses up the memory
            return _once(context, home, f"{' '.join(stamps)} killed since {runs.last_good}")
        if stamps != [home.read(TableRecord, kind).arrivals for kind in found]:
            return _once(context, home, " ".join(stamps))
        if unfinished := [path.name for arrived in found.values() for path in arrived.unfinished]:
            return dg.SkipReason(f"Still being written: {', '.join(unfinished)}.")
        return dg.SkipReason("No raw file or setting has changed since the last load.")

    @dg.sensor(
        name=scope.named("reclustering_due"),
        job=jobs["recluster"],
        minimum_interval_seconds=60,
        default_status=_RUNNING,
    )
    def reclustering_due(context: dg.SensorEvaluationContext) -> Tick:
        """Clusters from scratch when enough is new, or the interests no longer fit the graph."""
        due, figures = reclustering(home, operation_settings(home))
        return (
            _once(context, home, home.require("backtest/interest_clusters").version) if due else dg.SkipReason(figures)
        )

    @dg.sensor(
        name=scope.named("needs_attention"), job=jobs["refresh"], minimum_interval_seconds=300, default_status=_RUNNING
    )
    def needs_attention(context: dg.SensorEvaluationContext) -> Tick:
        """Tells the webhook what no run can, such as a killed run or stale lists. Refreshes to rebuild damaged files
        and to finish forgetting a user."""
        if not origins(home):
            return no_events
        notify(home)
        found = home_problems(home)
        if mendable := [problem for problem in found if problem.kind in ("damage", "forgetting")]:
            return _once(context, home, repr(mendable))
        context.update_cursor(None)
        return dg.SkipReason(" ".join(problem.summary for problem in found) or "Nothing needs attention.")

    return [new_files, reclustering_due, needs_attention]


def daily_schedule(scope: Scope, refresh: Any) -> dg.ScheduleDefinition:
    home = scope.home

    @dg.schedule(
        name=scope.named("daily"),
        job=refresh,
        cron_schedule=f"0 {scope.operation().hour} * * *",
        execution_timezone="UTC",
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def daily() -> Tick:
        """Refreshes once a day, which also finishes a run that failed."""
        if not (origins(home) or scope.sources):
            return dg.SkipReason(f"There are no events in {home.raw / 'events'} yet.")
        return dg.SkipReason("A run is in progress.") if home.root.exists() and home.busy else dg.RunRequest()

    return daily


def _once(context: dg.SensorEvaluationContext, home: Home, state: str) -> Tick:
    """One run for each state, so that a failure isn't repeated every few seconds."""
    if home.busy:
        return dg.SkipReason("A run is in progress.")
    if context.cursor == state:
        return dg.SkipReason("A run for this was started already. If it failed, the daily run tries again.")
    context.update_cursor(state)
    return dg.RunRequest()
