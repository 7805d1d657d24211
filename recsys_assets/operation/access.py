"""Opening the warehouse, which has room for one program at a time."""

from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from recsys_assets import storage
from recsys_assets.errors import RecsysError
from recsys_assets.home import Home


@contextmanager
def explaining_locks(database: object) -> Iterator[None]:
    try:
        yield
    except (duckdb.IOException, duckdb.ConnectionException) as error:
        if isinstance(error, duckdb.IOException) and "lock on file" not in str(error):
            raise
        cause = str(error).partition(". See also")[0]
        raise RecsysError(f"Another program has {database} open. Close it there and run again. {cause}") from error


def claim_warehouse(home: Home) -> None:
    """Make sure that it exists and nobody has it open. Closing it also folds a killed run's log into the file."""
    if not home.warehouse.exists():
        with storage.replacing(home.warehouse) as draft:  # DuckDB refuses a file whose header was cut short
            duckdb.connect(draft).close()
    with explaining_locks(home.warehouse):
        duckdb.connect(home.warehouse).close()
    storage.remove(home.spill)  # a killed run's
