"""The job, and the sensors and schedule that start it. They read only files and pointers, never the warehouse."""

import dagster as dg

from recsys_assets.health.problems import operation_settings
from recsys_assets.health.webhook import notify
from recsys_assets.home import Home
from recsys_assets.operation.arrivals import arrivals
from recsys_assets.operation.plan import RECLUSTER, reclustering
from recsys_assets.operation.simulation import origins
from recsys_assets.operation.status import home_problems

refresh = dg.define_asset_job(
    "refresh",
    description="Load new files and bring every asset up to date.",
    config={"loggers": {"console": {"config": {"log_level": "WARNING"}}}},  # the UI still has every event
)

Tick = dg.RunRequest | dg.SkipReason


def sensors(home: Home) -> list[dg.SensorDefinition]:
    @dg.sensor(job=refresh, minimum_interval_seconds=15, default_status=dg.DefaultSensorStatus.RUNNING)
    def new_files(context: dg.SensorEvaluationContext) -> Tick:
        """Refreshes when a raw file or `recsys.toml` is new or has changed."""
        if not origins(home):
            return dg.SkipReason(f"There are no events in {home.raw / 'events'} yet.")
        found = {kind: arrivals(home, kind, operation_settings(home)) for kind in ("events", "items", "users")}
        stamps = [arrived.stamp for arrived in found.values()]
        if stamps != [loaded and loaded.facts["arrivals"] for loaded in map(home.pointer, found)]:
            return _once(context, home, " ".join(stamps))
        if unfinished := [path.name for arrived in found.values() for path in arrived.unfinished]:
            return dg.SkipReason(f"Still being written: {', '.join(unfinished)}.")
        return dg.SkipReason("No raw file or setting has changed since the last load.")

    @dg.sensor(job=refresh, minimum_interval_seconds=60, default_status=dg.DefaultSensorStatus.RUNNING)
    def reclustering_due(context: dg.SensorEvaluationContext) -> Tick:
        """Clusters from scratch when enough is new, or the interests no longer fit the graph."""
        due, figures = reclustering(home, operation_settings(home))
        if not due:
            return dg.SkipReason(figures)
        return _once(context, home, home.require("backtest/interest_clusters").version, {RECLUSTER: "true"})

    @dg.sensor(job=refresh, minimum_interval_seconds=300, default_status=dg.DefaultSensorStatus.RUNNING)
    def needs_attention(context: dg.SensorEvaluationContext) -> Tick:
        """Tells the webhook what no run can, such as a killed run or stale lists. Refreshes to rebuild damaged files
        and to finish forgetting a user."""
        if not origins(home):
            return dg.SkipReason(f"There are no events in {home.raw / 'events'} yet.")
        notify(home)
        found = home_problems(home)
        if mendable := [problem for problem in found if problem.kind in ("damage", "forgetting")]:
            return _once(context, home, repr(mendable))
        context.update_cursor(None)
        return dg.SkipReason(" ".join(problem.summary for problem in found) or "Nothing needs attention.")

    return [new_files, reclustering_due, needs_attention]


def daily_schedule(home: Home) -> dg.ScheduleDefinition:
    @dg.schedule(
        job=refresh,
        cron_schedule=f"0 {operation_settings(home).hour} * * *",
        execution_timezone="UTC",
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def daily() -> Tick:
        """Refreshes once a day, which also finishes a run that failed or was killed."""
        if not origins(home):
            return dg.SkipReason(f"There are no events in {home.raw / 'events'} yet.")
        return dg.SkipReason("A run is in progress.") if home.busy else dg.RunRequest()

    return daily


def _once(context: dg.SensorEvaluationContext, home: Home, state: str, tags: dict[str, str] | None = None) -> Tick:
    """One run for each state, so that a failure isn't repeated every few seconds."""
    if home.busy:
        return dg.SkipReason("A run is in progress.")
    if context.cursor == state:
        return dg.SkipReason("A run for this was started already. If it failed, the daily run tries again.")
    context.update_cursor(state)
    return dg.RunRequest(tags=tags)
