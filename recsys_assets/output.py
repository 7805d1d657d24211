"""Writing results as Parquet, CSV or JSON Lines."""

import os
from collections.abc import Iterator
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from recsys_assets.errors import RecsysError
from recsys_assets.progress import say
from recsys_assets.storage import replacing

_FORMATS = (".parquet", ".csv", ".jsonl", ".ndjson")
# What a spreadsheet would run. A sign or @ before a plain word (-x7_Q, @ann) computes nothing, and is a common id.
_FORMULA = r"(?s)^\s*(=|[-+@].*[^\pL\pN_.@ -]|[-+][\d. ]+-[\d. -]+$)"


def check_out(out: Path) -> None:
    if out.suffix.lower() not in _FORMATS:
        raise RecsysError(f"{out}: can't tell the format. End the name with .parquet, .csv or .jsonl.")
    if out.is_dir():
        raise RecsysError(f"{out}: this is a folder. Give a file's name.")
    if not out.parent.is_dir():
        raise RecsysError(f"{out}: the folder {out.parent} doesn't exist. Create it, or choose another.")
    if not os.access(out.parent, os.W_OK):
        raise RecsysError(f"{out}: no permission to write in {out.parent}. Choose another folder.")


def write_table(batches: pa.RecordBatchReader | pa.Table, out: Path) -> int:
    """Write `out` whole or not at all, and return its number of rows."""
    check_out(out)
    reader = batches.to_reader() if isinstance(batches, pa.Table) else batches
    write = _write_parquet if out.suffix.lower() == ".parquet" else _write_text
    try:
        with replacing(out) as draft:
            return write(reader, draft)
    except OSError as error:
        cause = error.strerror or error
        raise RecsysError(f"{out}: can't be written: {cause}. Check permissions and free space.") from None


def _write_parquet(reader: pa.RecordBatchReader, path: Path) -> int:
    rows = 0
    with pq.ParquetWriter(path, reader.schema, compression="zstd") as writer:
        for batch in reader:
            writer.write_batch(batch)
            rows += batch.num_rows
    return rows


def _write_text(reader: pa.RecordBatchReader, path: Path) -> int:
    """Batches are pulled here rather than by DuckDB, so that their producer keeps its thread and its exceptions."""
    is_csv = path.suffix.lower() == ".csv"
    names = reader.schema.names
    columns = [f"c{position}" for position in range(len(names))]  # so that no name is ever part of the SQL
    rows = formulas = 0
    with duckdb.connect() as db, path.open("w", encoding="utf-8", newline="") as file:
        db.execute("set timezone = 'UTC'")
        if is_csv:
            header = pa.table([[name] for name in names], names=columns)
            [(line,)] = db.from_arrow(header).project(_csv_line(columns)).fetchall()
            file.write(line + "\n")
        for batch in _slices(reader):
            table = db.from_arrow(batch.rename_columns(columns))
            if is_csv:
                nested = [pa.types.is_nested(kind) for kind in reader.schema.types]
                cells = [f"to_json(c{n})::text" if is_nested else f"c{n}::text" for n, is_nested in enumerate(nested)]
                is_formula = " or ".join(map(_is_formula, cells))
                lines = table.project(f"{_csv_line(cells)}, {is_formula}").to_arrow_table()
            else:
                pairs = [
                    part
                    for name, column in zip(names, columns, strict=True)
                    for part in (duckdb.ConstantExpression(name), duckdb.ColumnExpression(column))
                ]
                line = duckdb.FunctionExpression("json_object", *pairs)
                lines = table.project(line, duckdb.ConstantExpression(False)).to_arrow_table()
            file.write("\n".join(lines.column(0).to_pylist()) + "\n")
            rows += batch.num_rows
            formulas += lines.column(1).to_pylist().count(True)
    if formulas:
        say(
            f"{formulas:,} rows have text that a spreadsheet would run, written with a ' first. Parquet keeps it exact."
        )
    return rows


def _slices(reader: pa.RecordBatchReader, size: int = 200_000) -> Iterator[pa.RecordBatch]:
    for batch in reader:
        for start in range(0, batch.num_rows, size):
            yield batch.slice(start, size)


def _is_formula(cell: str) -> str:
    return f"if(regexp_matches({cell}, '{_FORMULA}'), try_cast({cell} as double) is null, false)"


def _csv_line(cells: list[str]) -> str:
    def written(cell: str) -> str:
        safe = f"if({_is_formula(cell)}, '''' || {cell}, {cell})"
        # Semicolons and tabs too, since a spreadsheet may split on them.
        return rf"""if(regexp_matches({cell}, '[",;\t\r\n]'), '"' || replace({safe}, '"', '""') || '"', {safe})"""

    return "concat(" + ", ',', ".join(map(written, cells)) + ")"
