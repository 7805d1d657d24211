"""Opening the warehouse, which has room for one program at a time."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from recsys_assets import progress, storage
from recsys_assets.errors import RecsysError
from recsys_assets.home import Home
from recsys_assets.ingest.sql import identifier

# DuckDB has no class of errors for damage alone, and a refused permission or a full disk must not cost the file.
_DAMAGE = re.compile(
    r"not a valid DuckDB|corrupt|checksum|could not read (enough|all) bytes|replaying WAL", re.IGNORECASE
)


@contextmanager
def explaining_locks(database: object) -> Iterator[None]:
    try:
        yield
    except (duckdb.IOException, duckdb.ConnectionException) as error:
        if isinstance(error, duckdb.IOException) and "lock on file" not in str(error):
            raise
        cause = str(error).partition(". See also")[0]
        raise RecsysError(f"Another program has {database} open. Close it there and run again. {cause}") from error


def claim_warehouse(home: Home, *, verify: bool = False) -> None:
    """Make sure that it exists and nobody has it open. Closing it also folds a killed run's log into the file.

    A damaged one is replaced by an empty one, which the next load fills from `raw/`. To `verify` is to read it all.
    """
    if home.warehouse.exists() and _is_damaged(home, verify):
        if home.outdated:  # its record of the batches is nowhere else
            raise RecsysError(f"{home.warehouse} is damaged. Restore it from a backup, or delete it and run again.")
        progress.say(f"{home.warehouse} is damaged. It will be rebuilt.")
        home.warehouse.unlink()
    if not home.warehouse.exists():
        Path(f"{home.warehouse}.wal").unlink(missing_ok=True)  # the lost file's
        with storage.replacing(home.warehouse) as draft:  # DuckDB refuses a file whose header was cut short
            duckdb.connect(draft).close()
    storage.remove(home.spill)  # a killed run's


def _is_damaged(home: Home, verify: bool) -> bool:
    try:
        with explaining_locks(home.warehouse), duckdb.connect(home.warehouse) as db:
            tables = db.sql("select table_name from duckdb_tables where schema_name = 'main'").fetchall()
            for (table,) in tables if verify else ():
                db.sql(f"select max(hash(columns(*))) from {identifier(table)}").fetchall()  # checks each block
    except duckdb.Error as error:
        if not _DAMAGE.search(str(error).replace(str(home.warehouse), "")):
            raise
        return True
    return False
