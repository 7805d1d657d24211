"""Reading the user and item pairs that `recsys score` is asked about."""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from recsys_assets.errors import RecsysError
from recsys_assets.ingest.columns import Columns, match_columns
from recsys_assets.ingest.formats.opening import open_sheets
from recsys_assets.ingest.formats.sheet import File
from recsys_assets.ingest.names import ROLES, plain
from recsys_assets.ingest.sources import Source, local_files
from recsys_assets.ingest.sql import cause, limit_memory
from recsys_assets.ingest.staging import Fault, clean, id_faults, stage
from recsys_assets.ingest.times import time_sql
from recsys_assets.ingest.values import is_nothing
from recsys_assets.scratch import spooled
from recsys_assets.settings.input import EventInput, InputSettings
from recsys_assets.settings.root import DEFAULT_MEMORY_GB

_ASKED = ("user_id", "item_id", "timestamp")
_ROWS_AT_ONCE = 1 << 17


@dataclass(frozen=True)
class Questions:
    """Both tables are mapped from disk."""

    table: pa.Table
    """The file's own rows and columns, in order."""
    clean: pa.Table
    """The same rows as user_id, item_id, timestamp (UTC, null if absent) and features."""


def read_questions(source: Source, settings: InputSettings, memory_gb: float = DEFAULT_MEMORY_GB) -> Questions:
    with tempfile.TemporaryDirectory() as scratch, duckdb.connect(Path(scratch, "questions.duckdb")) as db:
        limit_memory(db, memory_gb)
        parts = [part for path in local_files(source, Path(scratch)) for part in _read_file(db, path, settings)]
    if not parts:
        raise RecsysError(f"{source}: the file is empty. Give rows of user_id and item_id.")
    try:
        table = pa.concat_tables([part.table for part in parts], promote_options="permissive" if parts[1:] else "none")
    except pa.ArrowException as error:
        raise RecsysError(f"{source}: the files' columns differ: {cause(error)}. Score them one at a time.") from None
    return Questions(table, pa.concat_tables(part.clean for part in parts))


def _read_file(db: DuckDBPyConnection, path: Path, settings: InputSettings) -> Iterator[Questions]:
    """A file whose columns have our own names is read as it stands; any other is laid out like the log."""
    unasked: dict[str, Any] = {role: "" for role in ROLES["events"] if role not in _ASKED}
    layout = settings.events.model_copy(update=unasked | {"where": None})
    time = layout.timestamp if isinstance(layout.timestamp, str) else None
    standard = EventInput(features=layout.features, timestamp=time, **unasked)
    if standard != layout:
        with contextlib.suppress(RecsysError):
            first = next(open_sheets(db, File(path, str(path), "events", standard)), None)
            if first and {"user_id", "item_id"} <= {field.name for field in first.fields}:
                layout = standard
    for sheet in open_sheets(db, File(path, str(path), "events", layout)):
        if time and plain(time) not in {plain(field.name) for field in sheet.fields}:  # a question needs no time
            file = replace(sheet.file, layout=layout.model_copy(update={"timestamp": None}))
            sheet = replace(sheet, file=file)
        yield _read_sheet(db, match_columns(db, sheet, as_written=True), settings)


def _read_sheet(db: DuckDBPyConnection, columns: Columns, settings: InputSettings) -> Questions:
    sheet = columns.sheet
    stage(db, columns)
    values = {name: f"staged.{name}" for name in ("user_id", "item_id", "features")} | {"timestamp": "null::timestamp"}
    faults = id_faults(columns)
    if "timestamp" in columns.roles:
        values |= {"timestamp": time_sql(db, columns, "timestamp", settings), "no_time": is_nothing("timestamp")}
        faults.append(Fault("unreadable time", "timestamp is null and not no_time", "timestamp"))
    clean(db, values, faults)
    # In a text file an empty line is no row.
    rows = "cleaned" if sheet.typed else "(from cleaned where not __blank)"
    bad = f"select __line, __reason, __value from {rows} where __reason is not null order by __line limit 1"
    for line, reason, value in db.execute(bad).fetchall():
        raise RecsysError(
            f"{sheet.place(line)}: {reason}{f' ({value!r})' if value else ''}. Correct or remove the row."
        )
    asked = _spooled(db.sql(f"select user_id, item_id, timestamp, features from {rows} order by __line"))
    if sheet.typed:
        with pq.ParquetFile(sheet.file.path, pre_buffer=False) as file:
            return Questions(spooled(file.schema_arrow, file.iter_batches()), asked)
    own = [field for field in sheet.fields if field.own]
    cells = ", ".join(f"{field.sql} as c{position}" for position, field in enumerate(own))
    table = db.sql(f"select {cells} from ({sheet.rows}) semi join {rows} using (__line) order by __line")
    return Questions(_spooled(table).rename_columns([columns.label(field) for field in own]), asked)


def _spooled(rows: DuckDBPyRelation) -> pa.Table:
    reader = rows.to_arrow_reader(_ROWS_AT_ONCE)
    return spooled(reader.schema, reader)
