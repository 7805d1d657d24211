"""Numbers, flags and lists as people write them. Each function gives SQL over the view `staged`."""

from duckdb import DuckDBPyConnection

from recsys_assets.errors import RecsysError
from recsys_assets.ingest.columns import Columns
from recsys_assets.ingest.sql import literal, literals, one_row, one_value
from recsys_assets.settings.input import InputSettings

_NOTHING = literals(["na", "n/a", "#n/a", "nan", "nat", "null", "none", r"\n", "-"])
_NO_CATEGORY = literals(["", "(no genres listed)"])
_GROUPED = r"[+-]?[1-9]\d?\d?[.,]\d{3}"


def is_nothing(role: str) -> str:
    """For values other than ids and text, where NA can only mean that there is none."""
    return f"(staged.{role} is null or lower(staged.{role}::text) in {_NOTHING})"


def number_sql(db: DuckDBPyConnection, columns: Columns, role: str, settings: InputSettings) -> str:
    x = f"staged.{role}"
    decimal = (settings.decimal or _decimal_mark(db, columns, role)) if columns.roles[role].type == "VARCHAR" else "."
    mark, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    plain = x if decimal == "." else f"replace({x}, ',', '.')"
    grouped = rf"[+-]?[1-9]\d?\d?([{group}\pZ'']\d{{3}})+({mark}\d*)?"
    ungrouped = rf"replace(regexp_replace({x}, '[{group}\pZ'']', '', 'g'), ',', '.')"
    readings = [
        f"case when regexp_full_match({x}, '{grouped}') then try_cast({ungrouped} as double) end",
        f"case when isfinite(try_cast({plain} as double)) then try_cast({plain} as double) end",
    ]
    return f"coalesce({', '.join(readings if decimal == ',' else reversed(readings))})"


def _decimal_mark(db: DuckDBPyConnection, columns: Columns, role: str) -> str:
    if not one_value(db, f"select true from staged where contains({role}, ',') limit 1"):
        return "."
    comma, point, unclear = one_row(
        db,
        rf"""select bool_or(clear and regexp_full_match(x, '[^,]*\d,\d+')),
            bool_or(clear and regexp_full_match(x, '[^.]*\d\.\d+|.*,\d{{3}},\d{{3}}')),
            arg_min([__line::text, x], __line) filter (not clear and contains(x, ','))
        from (select __line, {role} as x, not regexp_full_match(x, '{_GROUPED}') as clear from staged)""",
    )
    if unclear and comma == point:
        line, value = unclear
        raise RecsysError(
            f"{columns.sheet.place(line)}: can't tell whether the comma in {value} "
            f'(column "{columns.label(columns.roles[role])}") marks decimals or thousands.\n'
            'Set input.decimal to "," or ".".'
        )
    return "," if comma else "."


def flag_sql(role: str) -> str:
    return f"""case when lower(staged.{role}) in ('1', 'true', 't', 'yes', 'y', '1.0', '1,0') then true
        when lower(staged.{role}) in ('0', 'false', 'f', 'no', 'n', '0.0', '0,0') then false end"""


def prose_sql(role: str) -> str:
    """Text, which may come as a list of paragraphs."""
    x = f"staged.{role}"
    return f"nullif(trim(if({_is_json_list(x)}, array_to_string({_json_texts(x)}, ' '), {x})), '')"


def categories_sql(db: DuckDBPyConnection, columns: Columns, settings: InputSettings) -> str:
    x = "staged.categories"
    separator = settings.category_separator
    if separator is None and columns.roles["categories"].name.endswith(":token_seq"):
        separator = " "  # RecBole's lists
    if separator is None:
        used = ", ".join(f"any_value('{mark}') filter (contains({x}, '{mark}'))" for mark in "|;>,")
        separator = one_value(db, f"select coalesce({used}, '|') from staged where not starts_with({x}, '[')")
    parts = f"""case when {_is_json_list(x)} then {_json_texts(x)}
        when {x} like '[%]' then coalesce(try_cast({x} as text[]), [{x}])  -- a list as Python prints it
        else string_split({x}, {literal(separator)}) end"""
    return f"""nullif(
        list_filter(list_transform({parts}, lambda part: trim(part)), lambda part: part not in {_NO_CATEGORY}), [])"""


def features_sql(columns: Columns) -> str:
    """A map of the features that have a value."""
    if not columns.features:
        return "map()::map(text, text)"
    entries = [f"{{k: {literal(name)}, v: {columns.features[name].text}}}" for name in sorted(columns.features)]
    return f"map_from_entries(list_filter([{', '.join(entries)}], lambda entry: entry.v is not null))"


def _is_json_list(x: str) -> str:
    return f"""(({x} = '[]' or regexp_matches({x}, '^\\[\\s*[\\["{{]')) and json_valid({x}))"""


def _json_texts(x: str) -> str:
    """Every text in a JSON value, however deep."""
    return f"""list_transform(
        list_filter(json_extract({x}, '$..*'), lambda part: json_type(part) = 'VARCHAR'), lambda part: part ->> '$')"""
