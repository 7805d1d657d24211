"""Dagster's own store in the home."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
from dagster._core.storage.event_log import SqliteEventLogStorage

from recsys_assets import storage
from recsys_assets.errors import RecsysError
from recsys_assets.home import Home
from recsys_assets.ingest.sql import is_out_of_room

CONFIG = """\
telemetry:
  enabled: false
nux:
  enabled: false
retention:
  sensor:
    purge_after_days: 7
  schedule:
    purge_after_days: 90
"""
_RUNS_KEPT = 200
_RUN_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def dagster_home(home: Home) -> Path:
    """The folder for `DAGSTER_HOME`. Its `dagster.yaml` is the user's to change."""
    if not home.dagster.exists():
        with storage.replacing(home.dagster) as draft:  # databases that were half made could never be opened
            storage.write_text(draft / "dagster.yaml", CONFIG)
            with open_instance(draft) as instance:
                instance.get_runs_count()
                instance.all_asset_keys()
                instance.all_instigator_state()
    else:
        with open_instance(home.dagster) as instance:
            _remove_files_of_deleted_runs(instance)
    return home.dagster


def open_instance(folder: Path) -> dg.DagsterInstance:
    # Dagster would otherwise copy the terminal's output to files, through a process of its own.
    uncaptured = {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}
    try:
        return dg.DagsterInstance.local_temp(str(folder), overrides={"compute_logs": uncaptured})
    except Exception as error:  # the YAML parser, Dagster and the database's driver each raise their own kinds
        if is_out_of_room(error):
            raise
        cause = str(error.__cause__ or error).strip()
        raise RecsysError(
            f"Can't open Dagster's store: {cause}\nCheck {folder / 'dagster.yaml'}. "
            'PostgreSQL must be running, and needs `pip install ".[postgres]"`.'
        ) from error


@contextmanager
def as_the_writer(instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    """Mark the run that holds the home's lock. If one still has the mark it was killed, and would never end."""
    for run in instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED], tags={"writing": "true"})):
        instance.report_run_failed(run, "Its process was killed. A later run has taken over.")
    for record in instance.get_run_records(dg.RunsFilter(tags={"writing": "false"}))[_RUNS_KEPT:]:
        instance.delete_run(record.dagster_run.run_id)
        _remove_run_files(instance, record.dagster_run.run_id)
    instance.add_run_tags(run_id, {"writing": "true"})
    try:
        yield
    finally:
        instance.add_run_tags(run_id, {"writing": "false"})


def _remove_files_of_deleted_runs(instance: dg.DagsterInstance) -> None:
    """For the home's own store, in which people delete runs from Dagster's UI too."""
    if isinstance(events := instance.event_log_storage, SqliteEventLogStorage):
        # The files are listed before the runs, so that a run that starts meanwhile isn't taken for a deleted one.
        with_files = {*events.get_all_run_ids(), *(path.name for path in Path(instance.storage_directory()).glob("*"))}
        for run_id in filter(_RUN_ID.fullmatch, with_files - set(instance.get_run_ids())):
            _remove_run_files(instance, run_id)


def _remove_run_files(instance: dg.DagsterInstance, run_id: str) -> None:
    """`delete_run` leaves the run's compute logs, and its SQLite file of events."""
    storage.remove(Path(instance.storage_directory(), run_id))
    if isinstance(events := instance.event_log_storage, SqliteEventLogStorage):
        for suffix in ("-wal", "-shm", ""):
            storage.remove(Path(events.path_for_shard(run_id) + suffix))
