"""The resources that assets share."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import dagster as dg
import duckdb
from dagster_duckdb import DuckDBResource
from pydantic import PrivateAttr

from recsys_assets.defs.instance import as_the_writer
from recsys_assets.health.runs import Outcome
from recsys_assets.home import Home
from recsys_assets.ingest.sql import limit_memory
from recsys_assets.operation.access import claim_warehouse, explaining_locks
from recsys_assets.operation.upkeep import managed_run
from recsys_assets.parts import import_plugins
from recsys_assets.scratch import scratch_in
from recsys_assets.settings.file import read_settings
from recsys_assets.settings.root import Settings


class Project(dg.ConfigurableResource):
    """A home and its settings. A run holds the home's lock, and reads the settings once."""

    root: str
    _settings: Settings = PrivateAttr()

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator["Project"]:
        assert context.instance and context.run
        home, instance, run_id = self.home, context.instance, context.run.run_id
        with home.writing(), managed_run(home) as outcome, as_the_writer(instance, run_id), scratch_in(home.root):
            self._settings = read_settings(home.settings_file)[0]
            import_plugins(self._settings.plugins)
            home.prepare()
            claim_warehouse(home)
            try:
                yield self
            finally:
                _note_outcome(outcome, instance, run_id)

    @property
    def home(self) -> Home:
        return Home(self.root)

    @property
    def settings(self) -> Settings:
        return self._settings


def _note_outcome(outcome: Outcome, instance: dg.DagsterInstance, run_id: str) -> None:
    """Dagster tells a resource nothing of the steps' errors, so they are read from the run's log."""
    kinds = {dg.DagsterEventType.STEP_FAILURE, dg.DagsterEventType.ASSET_MATERIALIZATION}
    for entry in instance.all_logs(run_id, of_type=kinds):
        event = entry.get_dagster_event()
        if event.asset_key:
            outcome.complete |= event.asset_key.path[-1] == "champion"
        elif not outcome.error:
            error = event.step_failure_data.error
            cause = (error.cause or error).message.strip() if error else ""
            outcome.error = f"The step {event.step_key} failed. {cause}"


class Warehouse(DuckDBResource):
    """The home's DuckDB file. If another program opens it in the middle of a run, this waits for a while."""

    _memory_gb: float = PrivateAttr()

    def setup_for_execution(self, context: dg.InitResourceContext) -> None:
        self._memory_gb = read_settings(Home(Path(self.database).parent).settings_file)[0].memory_gb

    @contextmanager
    def connect(self) -> Iterator[duckdb.DuckDBPyConnection]:
        # Closed on failure too: an open file would keep every other process out.
        with explaining_locks(self.database), self.get_connection() as connection, closing(connection):
            limit_memory(connection, self._memory_gb)
            yield connection

    def has(self, table: str) -> bool:
        with self.connect() as db:
            return (table,) in db.sql("show tables").fetchall()
