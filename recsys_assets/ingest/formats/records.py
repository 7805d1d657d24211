"""JSON Lines and JSON."""

import json
import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from duckdb import DuckDBPyConnection

from recsys_assets.errors import RecsysError
from recsys_assets.ingest.formats.limits import MAX_LINE, bounded_lines, check_columns
from recsys_assets.ingest.formats.sheet import Field, File, Row, Sheet, store_rows
from recsys_assets.ingest.sql import literals, one_value

_LINES = (".jsonl", ".ndjson")
_MAX_NESTED_KEYS = 32  # an object with more has free keys, not columns


def read_records(db: DuckDBPyConnection, file: File) -> Sheet | None:
    by_line = _is_json_lines(file)
    store_rows(db, _lines(file) if by_line else _elements(file), 1)
    valid = "case when starts_with(__0, '{') and json_valid(__0) then __0::json end"
    # One record of each shape, since `json_group_structure` holds all that it is given.
    examples = f"""select arg_min(record, __line) as example from (select __line, {valid} as record from sheet_rows)
        group by json_structure(record) order by min(__line)"""
    structure = json.loads(one_value(db, f"select json_group_structure(example) from ({examples})") or "null")
    if not isinstance(structure, dict):
        if one_value(db, "select count(*) from sheet_rows"):
            raise RecsysError(f'{file.name}: holds no JSON objects. Write each row as {{"column": value, ...}}.')
        return None
    check_columns(file.name, len(structure))
    paths = {(key,): shape for key, shape in structure.items()}
    for key, shape in structure.items():
        if isinstance(shape, dict) and len(shape) <= _MAX_NESTED_KEYS:
            paths |= {(key, inner): part for inner, part in shape.items()}
    pointers = ["".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path) for path in paths]
    db.execute(f"""
        create or replace temp table sheet_records as
        select __line, if(record is null, 'is not a JSON object', null) as __problem,
            json_extract_string(record, {literals(pointers)}) as __values
        from (select __line, {valid} as record from sheet_rows)""")
    db.execute("drop table sheet_rows")
    fields = [
        Field(
            ".".join(path),
            f"__values[{position}]",
            "DOUBLE" if shape == "DOUBLE" else "VARCHAR",
            nested=len(path) > 1 or not isinstance(shape, str),
            own=len(path) == 1,
        )
        for position, (path, shape) in enumerate(paths.items(), 1)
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
        if len(arrays) > 1:
            raise RecsysError(f"{file.name}: holds several tables. Set {file.setting('part')} to one of {[*arrays]}.")
        document = next(iter(arrays.values()), [document])
    for number, element in enumerate(document, 1):
        yield number, None, [json.dumps(element)]
