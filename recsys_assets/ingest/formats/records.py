"""JSON Lines and JSON."""

import json
import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from duckdb import DuckDBPyConnection

from recsys_assets.errors import RecsysError
from recsys_assets.ingest.formats.limits import MAX_LINE, bounded_lines, check_columns
from recsys_assets.ingest.formats.nesting import pointer, shape_of
from recsys_assets.ingest.formats.sheet import Field, File, Row, Sheet, store_rows
from recsys_assets.ingest.names import plain
from recsys_assets.ingest.sql import literals, one_value

_LINES = (".jsonl", ".ndjson")
# An object with one of these is a row that holds a list, and not an envelope around the rows.
_ROW_KEYS = {"userid", "customerid", "anonymousid", "userpseudoid", "session", "sessionid"}


def read_records(db: DuckDBPyConnection, file: File) -> Sheet | None:
    by_line = _is_json_lines(file)
    store_rows(db, _lines(file) if by_line else _elements(file), 1)
    valid = "case when starts_with(__0, '{') and json_valid(__0) then __0::json end"
    structure = shape_of(db, "from sheet_rows", valid)
    if not isinstance(structure, dict):
        if one_value(db, "select count(*) from sheet_rows"):
            raise RecsysError(f'{file.name}: holds no JSON objects. Write each row as {{"column": value, ...}}.')
        return None
    check_columns(file.name, len(structure))
    db.execute(f"""
        create or replace temp table sheet_records as
        select __line, if(record is null, 'is not a JSON object', null) as __problem,
            json_extract_string(record, {literals(map(pointer, structure))}) as __values
        from (select __line, {valid} as record from sheet_rows)""")
    db.execute("drop table sheet_rows")
    fields = [
        Field(
            name,
            f"__values[{position}]",
            "DOUBLE" if shape == "DOUBLE" else "VARCHAR",
            nested=not isinstance(shape, str),
            shape=None if isinstance(shape, str) else shape,
        )
        for position, (name, shape) in enumerate(structure.items(), 1)
    ]
    return Sheet(file, fields, "from sheet_records", "line" if by_line else "record")


def is_json(file: File) -> bool:
    with file.open_text() as text:
        start = text.read(4096).strip()
    return bool(start and (_suffix(file) in (".json", *_LINES) or re.match(r'\{\s*["}]|\[\s*[\[\]{]', start)))


def _suffix(file: File) -> str:
    return PurePath(file.name.lower().removesuffix(".gz")).suffix


def _is_json_lines(file: File) -> bool:
    """By content, since both forms are often named .json."""
    with file.open_text() as text:
        head = [line for _ in range(20) if (line := text.readline(MAX_LINE)).strip()]
    if not head or head[0].lstrip().startswith("[") or head[0].strip() == "{":
        return False
    if _suffix(file) in _LINES:
        return True
    return len(head) > 1 and len(head[0]) < MAX_LINE and head[0].rstrip().endswith("}")


def _lines(file: File) -> Iterator[Row]:
    with file.open_text() as text:
        for number, line in enumerate(map(str.strip, bounded_lines(file.name, text)), 1):
            if line:
                yield number, None, [line]


def _elements(file: File) -> Iterator[Row]:
    """The rows of an array, of an object's one array of objects, or the object itself."""
    with file.open_text() as text:
        try:
            document: Any = json.load(text)
        except (json.JSONDecodeError, RecursionError) as error:
            raise RecsysError(f"{file.name}: not valid JSON: {error}. Export it again.") from None
    if isinstance(document, dict):
        arrays = {
            key: part
            for key, part in document.items()
            if isinstance(part, list) and part and isinstance(part[0], dict) and file.layout.part in (None, key)
        }
        is_row = not file.layout.part and any(plain(key) in _ROW_KEYS for key in document)
        if len(arrays) > 1 and not is_row:
            raise RecsysError(f"{file.name}: holds several tables. Set {file.setting('part')} to one of {[*arrays]}.")
        document = [document] if is_row else next(iter(arrays.values()), [document])
    for number, element in enumerate(document, 1):
        yield number, None, [json.dumps(element)]
