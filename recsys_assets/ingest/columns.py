"""Deciding which column is what."""

import difflib
import re

import duckdb
from duckdb import DuckDBPyConnection

from recsys_assets.errors import RecsysError
from recsys_assets.ingest.availability import find_availability, is_flag
from recsys_assets.ingest.event_columns import settle_event_roles
from recsys_assets.ingest.formats.header import looks_like_data
from recsys_assets.ingest.formats.parquet import naming_damage
from recsys_assets.ingest.formats.sheet import Field, Sheet
from recsys_assets.ingest.item_column import find_item, unnest_items
from recsys_assets.ingest.matched import Columns, listed, names_of
from recsys_assets.ingest.names import IDS, ITEM_TEXT, ROLES, each, plain, words
from recsys_assets.ingest.sql import cause, identifier, one_value
from recsys_assets.ingest.time_column import find_time
from recsys_assets.ingest.user_column import find_user, identify
from recsys_assets.ingest.values import price_sql
from recsys_assets.settings.input import Column, Expression

__all__ = ["Columns", "match_columns"]

_FINDERS = {"user_id": find_user, "item_id": find_item, "timestamp": find_time}
_FOUND_LATER = ("basket_id", "negative", "available")  # each may be made of several columns
_PROPERTIES = "property attribute attr field feature meta"
_PROPERTY = f"key {_PROPERTIES} {each(_PROPERTIES, 'name key code')}"
_VALUE = f"value {each(_PROPERTIES, 'value')}"


def match_columns(db: DuckDBPyConnection, sheet: Sheet, *, as_written: bool = False) -> Columns:
    """With `as_written`, no list is unnested and no user is taken for anonymous."""
    file = sheet.file
    columns = Columns(db, sheet, sheet.rows, list(sheet.fields), notes=list(sheet.notes))
    chosen: dict[str, Column] = {role: getattr(file.layout, role) for role in ROLES[file.kind]}
    expressions = {role: choice.sql for role, choice in chosen.items() if isinstance(choice, Expression)}
    is_log = file.kind == "events" and not as_written
    with naming_damage(file):
        unnests_itself = any("unnest" in sql.lower() for sql in expressions.values())
        if is_log and isinstance(item := chosen["item_id"], str | None) and item != "" and not unnests_itself:
            unnest_items(columns, item)
        _compute(columns, expressions)
        _find_roles(columns, chosen)
        if is_log:
            settle_event_roles(columns, chosen)
        for role in IDS[file.kind]:
            if role not in columns.roles and not (role == "item_id" and "impressions" in columns.roles):
                raise RecsysError(_no_column(columns, role))
        if is_log:
            identify(columns)
        if file.kind != "events":
            _settle_listing(columns, chosen)
    return columns


def _find_roles(columns: Columns, chosen: dict[str, Column]) -> None:
    for role, choice in chosen.items():
        if choice and isinstance(choice, int | str) and (column := _chosen(columns, role, choice)):
            columns.roles[role] = column
    for name in columns.sheet.file.layout.features or ():
        if column := _named(columns, "features", name):
            columns.features[name] = column
    # The roles that go by values as well as names come last, and choose among what is left.
    for role in sorted(chosen, key=lambda role: (role in ITEM_TEXT, role in _FINDERS)):
        if chosen[role] is None and role not in _FOUND_LATER:
            column = _FINDERS[role](columns) if role in _FINDERS else _recognised(columns, role)
            if column:
                columns.roles[role] = column
    columns.roles = {role: columns.roles[role] for role in chosen if role in columns.roles}


def _chosen(columns: Columns, role: str, choice: int | str) -> Field | None:
    sheet = columns.sheet
    if isinstance(choice, int):
        if choice > len(sheet.fields):
            raise RecsysError(
                f"{sheet.file.name}: has {len(sheet.fields)} columns, but {sheet.file.setting(role)} is {choice}. "
                f"Correct that, or set {sheet.file.setting('separator')}."
            )
        return sheet.fields[choice - 1]
    # Files of one table may differ: some use our own name, and a catalogue update may bring only some columns.
    column = _named(columns, role, choice) or next((c for c in sheet.fields if c.name == role), None)
    if column is None and (sheet.file.kind == "events" or role in IDS[sheet.file.kind]):
        raise RecsysError(columns.missing[role])
    return column


def _named(columns: Columns, key: str, name: str) -> Field | None:
    file = columns.sheet.file
    for same in (str, plain):
        if found := [column for column in columns.fields if same(columns.label(column)) == same(name) != ""]:
            return columns.only(key, found)
    if plain(name) and (found := columns.named(plain(name), columns.fields)):  # the last part of a path
        return columns.first_of(found) if key == "item_id" else columns.only(key, found)
    labels = [columns.label(column) for column in columns.fields]
    close = difflib.get_close_matches(name, labels, 1)
    columns.missing[name if key == "features" else key] = (
        f'{file.name}: no column "{name}", which {file.setting(key)} names. '
        + (f'Did you mean "{close[0]}"?' if close else f"Choose from {listed(labels)}.")
    )
    return None


def _recognised(columns: Columns, role: str) -> Field | None:
    kind = columns.sheet.file.kind
    taken = {column.sql for other, column in columns.roles.items() if other not in ITEM_TEXT}
    may_be_list = role in (*ITEM_TEXT, "impressions")
    fields = [column for column in columns.fields if column.sql not in taken and (may_be_list or not column.shape)]
    if role == "published":
        flags = [column for column in columns.named("published released") if is_flag(columns, column)]
        fields = [column for column in fields if column not in flags]
    tiers = [found for tier in ROLES[kind][role] if (found := columns.named(tier, fields))]
    if role in ITEM_TEXT:
        return _item_text(columns, role, tiers, fields)
    if not tiers:
        return None
    found = tiers[0]
    if role == "weight" and not any(column.own for column in found):
        return columns.first_of(sorted(found, key=lambda column: column.inner is None))
    # An element's own value comes before its row's, and that before one inside an object.
    place = {column: (column.inner is None, not column.own) for column in found}
    return columns.only(role, [column for column in found if place[column] == min(place.values())])


def _item_text(columns: Columns, role: str, tiers: list[list[Field]], fields: list[Field]) -> Field | None:
    found = [column for tier in tiers for column in sorted(tier, key=lambda column: (not column.own, column.name))]
    if role == "title" and columns.sheet.file.kind == "events":
        found += [column for column in columns.named("name", fields) if not column.own]
    found = [column for column in found if not isinstance(column.shape, dict) or column.own]
    if not found:
        return None
    best = next((column for column in found if columns.sample(column)), found[0])
    if role == "categories":  # as in category_l1, category_l2, or item_category, item_category2
        stem = re.sub("1$", "", plain(best.name))
        levels = [column for column in fields if re.fullmatch(f"{re.escape(stem)}[2-9]", plain(column.name))]
        if levels := [column for column in levels if columns.sample(column)]:
            parts = ", ".join(column.text for column in [best, *levels])
            return columns.compute(f"nullif(concat_ws('|', {parts}), '')", best, *levels)
    if best.own:
        return best
    return columns.first_of(sorted((c for c in found if not c.own), key=lambda column: column.inner is None))


def _settle_listing(columns: Columns, chosen: dict[str, Column]) -> None:
    file, roles = columns.sheet.file, columns.roles
    key = roles[IDS[file.kind][0]]
    _refuse_long_table(columns, key)
    # Where variants are the items, a product's own values are only on the first of its rows.
    product = next(iter(columns.named("handle urlhandle")), None) if file.kind == "items" else None
    if product and "title" in roles:  # a product with no variants may have no SKU
        own_row = f"if({roles['title'].text} is null, null, {product.text})"
        key = roles["item_id"] = columns.compute(f"coalesce({key.text}, {own_row})", key)
    if file.kind == "items" and (chosen["available"] is None or "available" in roles):
        find_availability(columns, "available" in roles, product)
    if file.layout.features is None:
        plain_columns = [c for c in columns.unused if c.name and not c.nested]
        columns.features = {c.name: c for c in plain_columns if not c.name.startswith(("Unnamed: ", "__index_level"))}
        for column in columns.fields:  # as `check --items-out` writes them
            if column.name.startswith("features.") and column.shape is None and not column.own:
                columns.features[column.name.partition(".")[2]] = column
    if product:
        columns.itemless = f"{key.text} is null and {product.text} is not null"  # a row that only adds an image
        for role in roles.keys() & {*ITEM_TEXT}:
            roles[role] = columns.filled(roles[role], product)
        for name in columns.features.keys() & {"Vendor", "Type", "Tags"}:
            columns.features[name] = columns.filled(columns.features[name], product)
    for name, column in columns.features.items():
        if {"price", "cost", "msrp"} & {*words(name)}:
            columns.features[name] = columns.compute(price_sql(columns, column), column)


def _refuse_long_table(columns: Columns, key: Field) -> None:
    file = columns.sheet.file
    names, values = columns.named(_PROPERTY), columns.named(_VALUE)
    if file.layout.features is not None or not (names and values):
        return
    if one_value(columns.db, f"select count({key.text}) > count(distinct {key.text}) from ({columns.rows})"):
        name, value, id_name = (identifier(columns.label(column)) for column in (names[0], values[0], key))
        order = "".join(f" order by {identifier(time.name)}" for time in columns.named("timestamp time date")[:1])
        raise RecsysError(
            f"{file.name}: this is a long table of properties, with a row for each {name} of each {id_name}. "
            f"Give one row an id. In DuckDB: pivot 'FILE' on {name} using last({value}{order}) group by {id_name}."
        )


def _compute(columns: Columns, expressions: dict[str, str]) -> None:
    """Add the settings' own SQL. It all goes in one query, so that several `unnest`s run in step and aren't crossed."""
    sheet = columns.sheet
    named = {columns.label(column).lower(): column for column in reversed([*sheet.fields, *columns.fields])}
    scope = ", ".join(f"{c.sql if sheet.typed else c.text} as {identifier(name)}" for name, c in named.items())
    source = f"(select *, {scope} from ({columns.rows}))"
    added = []
    for key, sql in (expressions | ({"where": sheet.file.layout.where} if sheet.file.layout.where else {})).items():
        try:
            expression = f"({duckdb.SQLExpression(sql)})"  # one expression, and nothing after it
            added.append(f"{expression}::boolean as __wanted" if key == "where" else f"{expression} as __{key}")
            alone = f"select count(#1) from (select {added[-1]} from {source})"
            columns.db.execute(alone)  # fail here, where the setting can be named
        except duckdb.Error as error:
            raise RecsysError(
                f"{sheet.file.name}: {sheet.file.setting(key)} failed: {cause(error)}. "
                'Put column names in double quotes, and cast text to compare numbers: try_cast("Price" as double) > 0.'
            ) from None
        if key != "where":
            kind = str(columns.db.sql(f"select {added[-1]} from {source}").types[0])
            columns.roles[key] = Field(sql, f"__{key}", kind)
    if added:
        columns.rows = f"select columns('^__'), {', '.join(added)} from {source}"
    if not sheet.file.layout.where:
        columns.rows = f"select *, true as __wanted from ({columns.rows})"


def _no_column(columns: Columns, role: str) -> str:
    file, labels = columns.sheet.file, [columns.label(column) for column in columns.sheet.fields]
    message = f"{file.name}: no {role} column among {listed(labels)}. "
    if any(column.shape and plain(role) in names_of(column) for column in columns.fields):
        return f"{file.name}: {role} holds lists or objects. Give one id a row, or set {file.setting(role)} to SQL."
    message += "".join(f"{note} " for note in columns.notes if note.endswith("not the item."))
    if len(labels) == 1:
        return message + f"If that is several columns, set {file.setting('separator')}; else set {file.setting(role)}."
    if not columns.roles.keys() & {*IDS[file.kind]} and looks_like_data([labels]):
        example = ", ".join(f'"{name}"' for name in IDS[file.kind])
        return message + f"If the file has no header, name its columns: {file.setting('columns')} = [{example}, ...]."
    message += f"Set {file.setting(role)} to its name or position."
    if file.kind == "events" and role == "user_id":
        message += " A log that doesn't say who acted can't be personalised."
    return message
