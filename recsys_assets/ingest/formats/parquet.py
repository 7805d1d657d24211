"""Parquet, read in place and with its own types."""

import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from recsys_assets.ingest.formats.limits import check_columns
from recsys_assets.ingest.formats.sheet import Field, File, Sheet
from recsys_assets.ingest.sql import file_literal, literal


def read_parquet(db: DuckDBPyConnection, file: File) -> Sheet:
    schema = pq.read_schema(file.path)
    check_columns(file.name, len(schema))
    aliases = [f"__{position}" for position in range(len(schema))]
    scan = f"read_parquet({file_literal(file.path)}, hive_partitioning = false) as file({', '.join(aliases)})"
    fields, parts = [], []
    for name, alias, kind in zip(schema.names, aliases, db.sql(f"from {scan}").types, strict=True):
        fields.append(Field(name, alias, str(kind), nested=kind.id in ("list", "array", "struct", "map")))
        for key, part in kind.children if kind.id == "struct" else []:
            parts.append(Field(f"{name}.{key}", f"{alias}[{literal(key)}]", str(part), nested=True, own=False))
    rows = f"select file_row_number + 1 as __line, null::text as __problem, * from {scan}"
    return Sheet(file, fields + parts, rows, "row", typed=True)
