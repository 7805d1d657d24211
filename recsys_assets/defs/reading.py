"""How a team's own assets read ours."""

from typing import Any

import dagster as dg
import duckdb

from recsys_assets.defs.assets import ASSETS
from recsys_assets.errors import RecsysError
from recsys_assets.home import Home
from recsys_assets.ingest.sql import identifier
from recsys_assets.operation.access import explaining_locks
from recsys_assets.operation.plan import PLAN, Plan


class HomeIOManager(dg.ConfigurableIOManager):
    """Loads a table as Arrow, or as the pandas or Polars frame that the reader's annotation asks for."""

    root: str
    key_prefix: list[str]

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        """The run has stored it already, while it held the home's lock."""

    def load_input(self, context: dg.InputContext) -> Any:
        home, name = Home(self.root), "/".join(context.asset_key.path[len(self.key_prefix) :])
        pointer = home.require(name)
        if kind := ASSETS[name].value_type:
            return home.load(kind, name)
        if name in ("champion", PLAN):
            return int(pointer.version) if name == "champion" else pointer.read(Plan)
        # The lock makes it wait for a run, where DuckDB's own would make one of the two fail.
        with home.writing(), explaining_locks(home.warehouse), duckdb.connect(home.warehouse, read_only=True) as db:
            if (name,) not in db.sql("show tables").fetchall():
                raise RecsysError(f"{home.warehouse} has no table {name}. Materialize it first.")
            rows = db.sql(f"from {identifier(name)}")
            library = getattr(context.dagster_type.typing_type, "__module__", "").partition(".")[0]
            return rows.df() if library == "pandas" else rows.pl() if library == "polars" else rows.to_arrow_table()
