"""The resources that assets share."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import dagster as dg
import duckdb
from dagster_duckdb import DuckDBResource
from pydantic import PrivateAttr

from recsys_assets.errors import RecsysError
from recsys_assets.home import Home
from recsys_assets.settings.file import read_settings
from recsys_assets.settings.root import Settings


class Project(dg.ConfigurableResource):
    """A home and its settings. A run holds the home's lock, and reads the settings once."""

    root: str
    _settings: Settings = PrivateAttr()

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator["Project"]:
        with self.home.writing():
            self._settings = read_settings(self.home.settings_file)[0]
            yield self

    @property
    def home(self) -> Home:
        return Home(self.root)

    @property
    def settings(self) -> Settings:
        return self._settings


class Warehouse(DuckDBResource):
    """The home's DuckDB file."""

    @contextmanager
    def connect(self) -> Iterator[duckdb.DuckDBPyConnection]:
        try:
            # Closed on failure too: an open file would keep every other process out.
            with self.get_connection() as connection, closing(connection):
                yield connection
        except duckdb.IOException as error:
            if "lock" not in str(error):
                raise
            raise RecsysError(
                f"Another program has {self.database} open. Close it there and run again. {error}"
            ) from error
