"""What a run gives its assets."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

import dagster as dg
import duckdb
from dagster_duckdb import DuckDBResource
from pydantic import Field

from recsys_assets.home import Home
from recsys_assets.ingest.sql import limit_memory
from recsys_assets.lineage import Lineage
from recsys_assets.operation.access import explaining_locks
from recsys_assets.settings.root import Settings


class RunOptions(dg.Config):
    """What may be set for one run, in Dagster's launchpad. Settings that last are in the home's `recsys.toml`."""

    retrain: bool = Field(default=False, description="Train the models from scratch.")
    recluster: bool = Field(default=False, description="Cluster the interests from scratch.")


@dataclass(frozen=True)
class Project:
    home: Home
    settings: Settings
    options: RunOptions
    run_id: str
    command_start: str | None
    """If `recsys run` started the run, when."""
    asset: str
    """The one being built, by its name in the home."""
    lineage: Lineage
    """What it is being built from."""


class Warehouse(DuckDBResource):
    """The home's DuckDB file. If another program opens it in the middle of a run, this waits for a while."""

    memory_gb: float

    @contextmanager
    def connect(self) -> Iterator[duckdb.DuckDBPyConnection]:
        # Closed on failure too: an open file would keep every other process out.
        with explaining_locks(self.database), self.get_connection() as connection, closing(connection):
            limit_memory(connection, self.memory_gb)
            yield connection

    def has(self, table: str) -> bool:
        with self.connect() as db:
            return (table,) in db.sql("show tables").fetchall()
