"""Dagster's own store in the home."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import dagster as dg
from dagster._core.storage.event_log import SqliteEventLogStorage

from recsys_assets import storage
from recsys_assets.errors import RecsysError
from recsys_assets.home import Home
from recsys_assets.ingest.sql import is_out_of_room

_FIRST_CONFIG = """\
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
# For the terminal, which would get a DEBUG line for each event. The UI has them all the same.
CONFIG = _FIRST_CONFIG + "python_logs:\n  python_log_level: WARNING\n"
_RUNS_KEPT = 200
_IN_PROGRESS = [dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]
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
        if (file := home.dagster / "dagster.yaml").is_file() and file.read_bytes() == _FIRST_CONFIG.encode():
            storage.write_text(file, CONFIG)  # nobody has changed it since an earlier release wrote it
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


def home_tag(home: Home) -> dict[str, str]:
    return {"recsys/home": str(home.root)}


@contextmanager
def as_the_writer(instance: dg.DagsterInstance, run_id: str, home: Home) -> Iterator[None]:
    """Hold the home's lock, and note there which run does. A note that is found is a killed run's, which never ends.

    It is not a tag, since a re-executed run inherits those. A team's own instance is left alone: it is theirs to tidy.
    """
    is_own = Path(instance.root_directory).resolve() == home.dagster
    if is_own:
        instance.add_run_tags(run_id, home_tag(home))
    with home.writing():
        if is_own:
            killed = instance.get_run_by_id(_writer(home) or run_id)
            if killed and killed.run_id != run_id and not killed.is_finished:
                instance.report_run_failed(killed, "Its process was killed. A later run has taken over.")
            for run in [run for run in _runs_of(instance, home) if run.is_finished][_RUNS_KEPT:]:
                instance.delete_run(run.run_id)
                _remove_run_files(instance, run.run_id)
        storage.write_text(home.writer_file, run_id)
        try:
            yield
        finally:
            home.writer_file.unlink(missing_ok=True)


def end_abandoned_runs(home: Home) -> None:
    """Once `recsys ui` has stopped, no process is left of the runs that it started, so they would never end."""
    with open_instance(home.dagster) as instance:
        for run in _runs_of(instance, home, _IN_PROGRESS):
            if run.remote_job_origin:  # a `recsys run` has none, and may well be alive
                instance.report_run_canceled(run, "`recsys ui` was stopped. Its next start finishes the work.")


def _writer(home: Home) -> str | None:
    with suppress(FileNotFoundError):
        return home.writer_file.read_text(errors="replace")
    return None


def _runs_of(
    instance: dg.DagsterInstance, home: Home, statuses: list[dg.DagsterRunStatus] | None = None
) -> Sequence[dg.DagsterRun]:
    """The newest first. SQLite files are one home's, wherever it was moved, but several may share a PostgreSQL."""
    is_shared = not isinstance(instance.event_log_storage, SqliteEventLogStorage)
    return instance.get_runs(dg.RunsFilter(statuses=statuses, tags=home_tag(home) if is_shared else None))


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
