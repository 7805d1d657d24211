"""The ids in the catalogue or the user file, with those in files that will be loaded after today's events."""

from contextlib import suppress
from pathlib import Path

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyConnection

from recsys_assets.errors import RecsysError
from recsys_assets.ingest import ledger
from recsys_assets.ingest.columns import match_columns
from recsys_assets.ingest.formats.opening import open_sheets
from recsys_assets.ingest.formats.sheet import File
from recsys_assets.ingest.names import IDS
from recsys_assets.settings.input import InputSettings, Kind


def listed_ids(db: DuckDBPyConnection, raw: Path, settings: InputSettings, kind: Kind) -> pa.Table:
    """One column, `id`."""
    (key,) = IDS[kind]
    parts = [db.sql(f"select {key} as id from {'listed_items' if kind == 'items' else kind}").to_arrow_table()]
    for file in ledger.unseen_files(db, raw, kind):
        # On a connection of its own, since a failure would end the load's transaction. Its own load reports it.
        with db.cursor() as reader, suppress(RecsysError, duckdb.Error):
            for sheet in open_sheets(reader, File(file.path, file.name, kind, getattr(settings, kind))):
                columns = match_columns(reader, sheet)
                ids = f"select {columns.roles[key].text} as id from ({columns.rows}) where __wanted"
                parts.append(reader.sql(ids).to_arrow_table())
    return pa.concat_tables(parts)
