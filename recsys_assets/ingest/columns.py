"""Deciding which column is what."""

import difflib
import re
from dataclasses import dataclass, field

import duckdb
from duckdb import DuckDBPyConnection

from recsys_assets.errors import RecsysError
from recsys_assets.ingest.formats.header import looks_like_data
from recsys_assets.ingest.formats.sheet import Field, Sheet
from recsys_assets.ingest.names import IDS, ROLES, plain
from recsys_assets.ingest.sql import cause, identifier
from recsys_assets.settings.input import Column, Expression

ITEM_TEXT = ("title", "description", "categories")
_REVIEW_TEXT = {"text", "review", "reviewtext", "reviewbody", "comment", "body"}
_TIME_WORD = re.compile(r"timestamp|date(time)?$|^date|time$")


@dataclass
class Columns:
    """A sheet's columns by role. `rows` is the sheet's query with users' own expressions added."""

    sheet: Sheet
    rows: str
    roles: dict[str, Field] = field(default_factory=dict)
    features: dict[str, Field] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)  # names in the settings that the sheet lacks, with a message
    notes: list[str] = field(default_factory=list)

    @property
    def unused(self) -> list[Field]:
        used = {column.sql for column in [*self.roles.values(), *self.features.values()]}
        return [column for column in self.sheet.fields if column.sql not in used and column.own]

    def label(self, column: Field) -> str:
        return column.name or f"column{self.sheet.fields.index(column) + 1}"

    def sample(self, db: DuckDBPyConnection, column: Field) -> list[str]:
        rows = db.execute(f"select {column.text} from ({self.rows}) limit 1000").fetchall()
        return [value for (value,) in rows if value is not None]


def match_columns(db: DuckDBPyConnection, sheet: Sheet) -> Columns:
    file = sheet.file
    columns = Columns(sheet, sheet.rows, notes=list(sheet.notes))
    chosen = {role: getattr(file.layout, role) for role in ROLES[file.kind]}
    for role, choice in chosen.items():
        if choice and (column := _chosen(db, columns, role, choice)):
            columns.roles[role] = column
    named_features = file.layout.features
    for name in named_features or ():
        if column := _named(columns, "features", name):
            columns.features[name] = column
    for role, choice in chosen.items():
        if choice is None and (column := _recognised(columns, role)):
            columns.roles[role] = column
    if file.kind == "events":
        _settle_event_roles(db, columns, chosen)
    for role in IDS[file.kind]:
        if role not in columns.roles and not (role == "item_id" and "impressions" in columns.roles):
            raise RecsysError(_no_column(columns, role))
    if named_features is None:
        plain_columns = [c for c in columns.unused if c.name and not c.nested and not c.name.startswith("Unnamed: ")]
        columns.features = {c.name: c for c in plain_columns if not c.name.startswith("__index_level")}
    condition = _computed(db, columns, "where", file.layout.where, "::boolean").sql if file.layout.where else "true"
    columns.rows = f"select *, {condition} as __wanted from ({columns.rows})"
    return columns


def _chosen(db: DuckDBPyConnection, columns: Columns, role: str, choice: Column) -> Field | None:
    sheet = columns.sheet
    if isinstance(choice, Expression):
        return _computed(db, columns, role, choice.sql)
    if isinstance(choice, int):
        if choice > len(sheet.fields):
            raise RecsysError(
                f"{sheet.file.name}: has {len(sheet.fields)} columns, but {sheet.file.setting(role)} is {choice}. "
                f"Correct that, or set {sheet.file.setting('separator')}."
            )
        return sheet.fields[choice - 1]
    # Files of one table may differ: some use our own name, and a catalogue update may bring only some columns.
    column = _named(columns, role, str(choice)) or next((c for c in sheet.fields if c.name == role), None)
    if column is None and (sheet.file.kind == "events" or role in IDS[sheet.file.kind]):
        raise RecsysError(columns.missing[role])
    return column


def _named(columns: Columns, key: str, name: str) -> Field | None:
    sheet = columns.sheet
    for same in (str, plain):
        if found := [column for column in sheet.fields if same(columns.label(column)) == same(name) != ""]:
            return _only(columns, key, found)
    labels = [columns.label(column) for column in sheet.fields]
    close = difflib.get_close_matches(name, labels, 1)
    columns.missing[name if key == "features" else key] = (
        f'{sheet.file.name}: no column "{name}", which {sheet.file.setting(key)} names. '
        + (f'Did you mean "{close[0]}"?' if close else f"Choose from {_listed(labels)}.")
    )
    return None


def _recognised(columns: Columns, role: str) -> Field | None:
    taken = {column.sql for other, column in columns.roles.items() if other not in ITEM_TEXT}
    free = [column for column in columns.sheet.fields if column.sql not in taken]
    for tier in ROLES[columns.sheet.file.kind][role]:
        found = [column for column in free if plain(column.name) in tier.split()]
        if role.endswith("_id"):  # `user` may be an object that holds the id
            found = [column for column in found if not (column.nested and column.own)]
        if found and role in ITEM_TEXT:
            return min(found, key=lambda column: column.name)
        if found:
            return _only(columns, role, found)
    return None


def _only(columns: Columns, key: str, found: list[Field]) -> Field:
    if len(found) > 1:
        file = columns.sheet.file
        raise RecsysError(
            f"{file.name}: can't tell which of {_listed([column.name for column in found])} is the {key}. "
            f"Set {file.setting(key)} to its name or position."
        )
    return found[0]


def _settle_event_roles(db: DuckDBPyConnection, columns: Columns, chosen: dict[str, Column]) -> None:
    roles = columns.roles
    names = {plain(column.name): column for column in columns.unused}
    if "negative" in roles and "engaged" in names:  # clean events, which say what each row means
        roles["engaged"] = names["engaged"]
    if "impressions" in roles:
        if chosen["impressions"] or "item_id" not in roles:
            roles.pop("item_id", None)
        else:  # beside an item, it is a count
            del roles["impressions"]
    if "impressions" in roles or names.keys() & _REVIEW_TEXT:  # a review's title is not the product's
        for role in ITEM_TEXT[:2]:
            if role in roles and chosen[role] is None and plain(roles[role].name) == role:
                del roles[role]
    if chosen["timestamp"] is None:
        _settle_time(db, columns, names.get("date"))


def _settle_time(db: DuckDBPyConnection, columns: Columns, day: Field | None) -> None:
    """An unusual name must not silently make a log without times; and "time" may be a clock's or a duration."""
    time = columns.roles.get("timestamp")
    if time is None:
        if found := [column for column in columns.unused if _holds_times(db, columns, column)]:
            columns.roles["timestamp"] = _only(columns, "timestamp", found)
    elif day and plain(time.name) == "time" and not _holds_times(db, columns, time):
        if any(re.match(r"\d\d?:\d\d", value) for value in columns.sample(db, time)):
            day = Field(f"{day.name} + {time.name}", f"replace({day.text}, ' 00:00:00', '') || ' ' || {time.text}")
        columns.roles["timestamp"] = day


def _holds_times(db: DuckDBPyConnection, columns: Columns, column: Field) -> bool:
    if re.search(r"birth|dob|releas|publi|regist|sign|join", plain(column.name)):
        return False
    shape = r"(\d{1,4}[-/.]\w{1,3}[-/.]\d{2,4}|(\d\d? )?[A-Za-z]{3,9} (\d\d?, )?\d{4})([ T,].*)?"
    if _TIME_WORD.search(plain(column.name)):
        shape += r"|\d{8,19}(\.\d+)?"
    values = columns.sample(db, column)
    return sum(bool(re.fullmatch(shape, value)) for value in values) > 0.9 * len(values)


def _computed(db: DuckDBPyConnection, columns: Columns, key: str, sql: str, cast: str = "") -> Field:
    sheet = columns.sheet
    named = {columns.label(column).lower(): column for column in reversed(sheet.fields)}
    scope = ", ".join(f"{c.sql if sheet.typed else c.text} as {identifier(name)}" for name, c in named.items())
    try:
        expression = str(duckdb.SQLExpression(sql))  # one expression, and nothing after it
        rows = (
            f"""select columns('^__'), ({expression}){cast} as __{key} from (select *, {scope} from ({columns.rows}))"""
        )
        kind = str(db.sql(rows).types[-1])
        db.execute(f"select count(__{key}) from ({rows})")  # fail here, where the setting can be named
    except duckdb.Error as error:
        raise RecsysError(
            f"{sheet.file.name}: {sheet.file.setting(key)} failed: {cause(error)}. "
            'Put column names in double quotes, and cast text to compare numbers: try_cast("Price" as double) > 0.'
        ) from None
    columns.rows = rows
    return Field(sql, f"__{key}", kind)


def _no_column(columns: Columns, role: str) -> str:
    file, labels = columns.sheet.file, [columns.label(column) for column in columns.sheet.fields]
    message = f"{file.name}: no {role} column among {_listed(labels)}. "
    if any(column.nested and plain(column.name) == plain(role) for column in columns.sheet.fields):
        return f"{file.name}: {role} holds lists or objects. Give one id a row, or set {file.setting(role)} to SQL."
    if len(labels) == 1:
        return message + f"If that is several columns, set {file.setting('separator')}; else set {file.setting(role)}."
    if not columns.roles.keys() & {*IDS[file.kind]} and looks_like_data([labels]):
        example = ", ".join(f'"{name}"' for name in IDS[file.kind])
        return message + f"If the file has no header, name its columns: {file.setting('columns')} = [{example}, ...]."
    message += f"Set {file.setting(role)} to its name or position."
    if file.kind == "events" and role == "user_id":
        message += " A log that doesn't say who acted can't be personalised."
    return message


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - 12} more" if len(names) > 12 else ""
    return ", ".join(f'"{name[:40]}"' for name in names[:12]) + more
