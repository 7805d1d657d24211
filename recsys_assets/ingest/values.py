"""Numbers, flags, text and lists as people write them, as SQL. A `role` is a column of the view `staged`."""

import html
import re
from collections import Counter

from duckdb import DuckDBPyConnection

from recsys_assets.errors import RecsysError
from recsys_assets.ingest.formats.sheet import Field
from recsys_assets.ingest.matched import NOT_SET, Columns
from recsys_assets.ingest.names import words
from recsys_assets.ingest.sql import literal, literals, one_row, one_value
from recsys_assets.settings.input import InputSettings

_NOTHING = literals(["na", "n/a", "#n/a", "nan", "nat", "null", "none", r"\n", "-"])
_NO_CATEGORY = literals(["", "(no genres listed)", NOT_SET])
_GROUPED = r"[+-]?[1-9]\d?\d?[.,]\d{3}"
FLAG = r"(?i:[01]([.,]0)?|true|false|t|f|yes|no|y|n)"
_ENTITY = r"&#?\w{1,8};"
# Only real tags go, since "<your name>" is text.
_INLINE_TAGS = "a|b|i|u|s|em|strong|span|font|small|big|sub|sup|code|mark|abbr|strike|o:p"
_BLOCK_TAGS = """p|br|hr|div|ul|ol|li|dl|dt|dd|h[1-6]|table|thead|tbody|tr|td|th|img|meta|link|html|head|body|section|\
article|blockquote|pre|figure|figcaption|center|iframe|video|source"""
_NOT_TEXT = r"<!--.*?-->|<script\b.*?</script>|<style\b.*?</style>"


def is_empty(value: str) -> str:
    """For values other than ids and text, where NA can only mean that there is none."""
    return f"({value} is null or lower({value}::text) in {_NOTHING})"


def is_nothing(role: str) -> str:
    return is_empty(f"staged.{role}")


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


def price_sql(columns: Columns, column: Field) -> str:
    """The number in `9.00 USD`, `$1,299` or `12,50 €`, as text. Anything else stays as it is."""
    has_decimal_comma = any(re.search(r",\d\d?(\D*)$", value) for value in columns.sample(column))
    group = "[.]" if has_decimal_comma else ","
    amount = rf"regexp_extract({column.text}, '^[^\d-]{{0,5}}?(-?[.,]?\d[\d.,''\pZ]*)\D{{0,5}}$', 1)"
    digits = rf"regexp_replace({amount}, '{group}(\d{{3}})|[''\pZ]', '\1', 'g')"
    number = f"try_cast(coalesce(nullif(replace({digits}, ',', '.'), ''), {column.text}) as double)"
    return rf"coalesce(regexp_replace({number}::text, '\.0$', ''), {column.text})"


def flag_of(value: str) -> str:
    return f"""case when lower({value}) in ('1', 'true', 't', 'yes', 'y', '1.0', '1,0') then true
        when lower({value}) in ('0', 'false', 'f', 'no', 'n', '0.0', '0,0') then false end"""


def flag_sql(role: str) -> str:
    return flag_of(f"staged.{role}")


def prose_sql(db: DuckDBPyConnection, role: str) -> str:
    """Text, which may come as a list of paragraphs. A description may be HTML."""
    x = f"staged.{role}"
    text = f"if({_is_json_list(x)}, array_to_string({_json_texts(x)}, ' '), {x})"
    if role == "title":
        return f"nullif(trim(if(contains({x}, '<'), {text}, {_unescaped(db, role, text)})), '')"
    # A feed may escape the markup itself.
    is_escaped = f"regexp_matches({x}, '&lt;(/({_INLINE_TAGS}|{_BLOCK_TAGS})|br ?/?)&gt;') and not contains({x}, '<')"
    text = f"if({is_escaped}, replace(replace({text}, '&lt;', '<'), '&gt;', '>'), {text})"
    tags = rf"</?({_INLINE_TAGS})(\s[^<>]*)?/?>", rf"{_NOT_TEXT}|</?({_BLOCK_TAGS})(\s[^<>]*)?/?>"
    bare = f"regexp_replace(regexp_replace({text}, '{tags[0]}', '', 'gi'), '{tags[1]}', ' ', 'gis')"
    spaced = rf"regexp_replace({_unescaped(db, role, bare)}, '[\s\pZ]+', ' ', 'g')"
    return f"nullif(trim(if(regexp_matches({x}, '<[a-zA-Z/!]|{_ENTITY}'), {spaced}, {text})), '')"


def _unescaped(db: DuckDBPyConnection, role: str, text: str) -> str:
    """Replace the HTML entities that the column uses."""
    query = f"select distinct unnest(regexp_extract_all({role}, '{_ENTITY}')) from staged where contains({role}, '&')"
    meanings = {entity: html.unescape(entity) for (entity,) in db.execute(query).fetchall()}
    if not meanings:
        return text
    table = f"map({literals(meanings)}, {literals(meanings.values())})"
    pieces = f"regexp_extract_all({text}, '{_ENTITY}|[^&]+|&')"
    return f"array_to_string(list_transform({pieces}, lambda piece: coalesce({table}[piece], piece)), '')"


def _separators(db: DuckDBPyConnection, column: Field, text: str) -> str:
    """A pattern for what joins categories. A comma may instead be part of a name, as in "Arts, Crafts & Sewing"."""
    if column.name.endswith(":token_seq"):
        return " "  # RecBole's lists
    query = f"select distinct {text} from staged where not starts_with(categories, '[') order by 1 limit 100000"
    values = [value for (value,) in db.execute(query).fetchall()]
    for mark in "|;":
        if any(mark in value for value in values):
            return f"[{mark}]| > "
    has_paths = any(">" in value for value in values)
    is_plural = any(word.endswith("s") for word in words(column.name)[-1:])
    names = {name.strip() for value in values for name in value.split(">")}
    joined = [name for name in names if "," in name]
    uses = Counter(part.strip() for name in names for part in name.split(","))
    recurring = [name for name in joined if any(uses[part.strip()] > 1 for part in name.split(","))]
    is_list = (
        any(re.search(r"\D,\S", name) for name in joined)
        or (is_plural and not any(re.search(" (&|and) ", name) for name in joined))
        or ((is_plural or not has_paths) and 2 * len(recurring) >= len(joined))
    )
    return "[>,]" if is_list else ">"


def categories_sql(db: DuckDBPyConnection, columns: Columns, settings: InputSettings) -> str:
    x = "staged.categories"
    text = _unescaped(db, "categories", x)
    if settings.category_separator:
        split = f"string_split({text}, {literal(settings.category_separator)})"
    else:  # WooCommerce writes a comma within a name as `\,`
        hidden, pattern = (
            rf"replace({text}, '\,', chr(31))",
            literal(_separators(db, columns.roles["categories"], text)),
        )
        split = f"list_transform(regexp_split_to_array({hidden}, {pattern}), lambda part: replace(part, chr(31), ','))"
    parts = f"""case when {_is_json_list(x)} then {_json_texts(x)}
        when {x} like '[%]' then coalesce(try_cast({x} as text[]), [{x}])  -- a list as Python prints it
        else {split} end"""
    trimmed = f"list_transform({parts}, lambda part: trim(part))"
    is_wanted = f"part not in {_NO_CATEGORY} and list_position(names, part) = place"
    return (
        f"nullif(list_transform([{trimmed}], lambda names: list_filter(names, lambda part, place: {is_wanted}))[1], [])"
    )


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
