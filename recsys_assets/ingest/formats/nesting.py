"""Objects and lists inside a column, whether they are Parquet's, JSON's, or JSON text in a cell of a CSV file."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from duckdb import DuckDBPyConnection

from recsys_assets.ingest.formats.sheet import Field, Sheet
from recsys_assets.ingest.sql import literal, one_value

_MAX_KEYS = 100  # an object with more has free keys, not columns
_MAX_DEPTH = 4
# Where GA4 puts the value of a {key, value} pair.
_PAIR_VALUES = [f"/value/{kind}_value" for kind in ("string", "int", "double", "float")]


def shape_of(db: DuckDBPyConnection, rows: str, value: str) -> Any:
    """The structure that all the JSON values share, as `json_structure` writes it."""
    # One value of each shape, since `json_group_structure` holds all that it is given.
    examples = f"""select arg_min(value, __line) as example from (select __line, {value} as value from ({rows}))
        group by json_structure(value) order by min(__line)"""
    return json.loads(one_value(db, f"select json_group_structure(example) from ({examples})") or "null")


def with_parts(db: DuckDBPyConnection, sheet: Sheet) -> Sheet:
    """Give each part of an object a field, named by its path. A part costs nothing until it is used."""
    fields: list[Field] = []
    parts: list[Field] = []
    for field in sheet.fields:
        value, shape = _json(field), field.shape
        if shape is None and _holds_json(db, sheet, field):
            shape = shape_of(db, sheet.rows, value)
        if isinstance(shape, list) and isinstance(shape[0], dict) and shape[0].keys() == {"key", "value"}:
            value = _pairs_as_object(value, shape[0]["value"])
            shape = shape_of(db, sheet.rows, value)
        if isinstance(shape, dict | list):
            has_objects = isinstance(shape, dict) or isinstance(shape[0], dict)
            field = replace(field, shape=shape, nested=field.nested or has_objects)
            parts += _parts(field.name, value, shape)
        fields.append(field)
    return replace(sheet, fields=fields + parts)


def element_fields(holder: Field, alias: str) -> list[Field]:
    """The fields of one element of a list, given the name of the column that `unnest_sql` puts it in."""
    shape = holder.shape[0]
    if not isinstance(shape, dict):
        return [replace(_part(holder.name, alias, (), shape), inner="")]
    start = len(holder.name) + 1
    return [replace(part, inner=part.name[start:]) for part in _parts(holder.name, alias, shape)]


def unnest_sql(holder: Field, when: str = "true") -> str:
    """One row for each element of a list. A row with none stays, so that it is accounted for."""
    elements = f"json_extract({_json(holder)}, '$[*]')"
    return f"unnest(coalesce(case when {when} then nullif({elements}, []) end, [null]))"


def _json(field: Field) -> str:
    return f"try_cast({field.text} as json)"


def _holds_json(db: DuckDBPyConnection, sheet: Sheet, field: Field) -> bool:
    if not field.type.startswith(("VARCHAR", "JSON", "MAP")):
        return False
    first = f"select {field.text} as value from ({sheet.rows}) where {field.sql} is not null limit 20"
    is_json = "(value[1] in ('{', '[') and json_valid(value))::int"
    return bool(one_value(db, f"select avg({is_json}) > 0.5 from ({first})"))


def _pairs_as_object(pairs: str, value_shape: Any) -> str:
    values = ", ".join(f"pair ->> '{path}'" for path in (_PAIR_VALUES if isinstance(value_shape, dict) else ["/value"]))
    entries = f"list_transform(json_extract({pairs}, '$[*]'), lambda pair: ((pair ->> '/key'), coalesce({values})))"
    return f"try(to_json(map_from_entries({entries})))"


def _parts(name: str, value: str, shape: Any, path: tuple[str, ...] = ()) -> Iterator[Field]:
    if isinstance(shape, dict) and len(shape) <= _MAX_KEYS and len(path) < _MAX_DEPTH:
        for key, inner in shape.items():
            yield _part(name, value, (*path, key), inner)
            yield from _parts(name, value, inner, (*path, key))


def _part(name: str, value: str, path: tuple[str, ...], shape: Any) -> Field:
    return Field(
        ".".join((name, *path)),
        f"json_extract_string({value}, {literal(pointer(*path) or '$')})",
        "DOUBLE" if shape == "DOUBLE" else "VARCHAR",
        nested=True,
        own=False,
        shape=shape if isinstance(shape, dict | list) else None,
    )


def pointer(*keys: str) -> str:
    return "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in keys)
