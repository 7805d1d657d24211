"""Parquet, read in place and with its own types."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from recsys_assets.errors import RecsysError
from recsys_assets.ingest.formats.limits import check_columns
from recsys_assets.ingest.formats.sheet import Field, File, Sheet
from recsys_assets.ingest.sql import cause, file_literal

_MARK = b"PAR1"
_UNREADABLE = (OSError, UnicodeError, pa.ArrowException, duckdb.Error)


def is_parquet(file: File) -> bool:
    """Also if one end of it is damaged, or both are and it has the name."""
    with file.path.open("rb") as stream:
        start = stream.read(512)
        stream.seek(max(file.path.stat().st_size - len(_MARK), 0))
        end = stream.read()
    is_binary = b"\0" in start or "\ufffd" in start[:100].decode(errors="replace")[:-1]
    return start.startswith(_MARK) or (is_binary and (end == _MARK or file.name.lower().endswith(".parquet")))


def read_parquet(db: DuckDBPyConnection, file: File) -> Sheet:
    with naming_damage(file):
        schema = pq.read_schema(file.path)
        check_columns(file.name, len(schema))
        aliases = [f"__{position}" for position in range(len(schema))]
        scan = f"read_parquet({file_literal(file.path)}, hive_partitioning = false) as file({', '.join(aliases)})"
        kinds = db.sql(f"from {scan}").types
    fields = [
        Field(name, alias, str(kind), nested=kind.id in ("list", "array", "struct", "map"), shape=_shape(kind))
        for name, alias, kind in zip(schema.names, aliases, kinds, strict=True)
    ]
    rows = f"select file_row_number + 1 as __line, null::text as __problem, * from {scan}"
    return Sheet(file, fields, rows, "row", typed=True)


@contextmanager
def naming_damage(file: File) -> Iterator[None]:
    """Parquet is read in place, so any query may be the one to meet a damaged page."""
    try:
        yield
    except _UNREADABLE:
        if is_parquet(file):
            _check_whole(file)
        raise


def _check_whole(file: File) -> None:
    try:
        with pq.ParquetFile(file.path) as opened:
            for batch in opened.iter_batches():
                batch.validate(full=True)
    except _UNREADABLE as error:
        reason = cause(error).replace(str(file.path), file.name)
        raise RecsysError(
            f"{file.name}: this Parquet file is damaged or was cut short ({reason}). Send it again."
        ) from None


def _shape(kind: Any) -> Any:
    if kind.id == "struct":
        return {name: _shape(part) or str(part) for name, part in kind.children}
    if kind.id in ("list", "array"):
        element = kind.children[0][1]
        return [_shape(element) or str(element)]
    return None
