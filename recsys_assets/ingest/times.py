"""Times as people write them, as UTC. The whole column is surveyed first, so that no value is a guess."""

import re

import duckdb
from duckdb import DuckDBPyConnection

from recsys_assets.errors import RecsysError
from recsys_assets.ingest.matched import Columns
from recsys_assets.ingest.sql import cause, literal, literals, one_row
from recsys_assets.settings.input import InputSettings

_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)?)?"
_WRITTEN = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?(.+?)"
    r"(?:(?:[ T,_]+|,? at )(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))?"
    r"[\s\pZ]*(?:([ap])\.?m\.?)? *(z|utc|gmt)?(?:([+-])(\d\d):?(\d\d)?)?)?$"
)
_PARTS = ["day", "hour", "minute", "second", "half", "utc", "sign", "hours", "minutes"]
_NUMERIC_DAY = r"^(?:[A-Za-z]+,? +)?(\d\d?)([-/.]) ?(\d\d?)[-/.] ?(\d{4}|\d\d)(?:\D|$)"
_NAMED_MONTHS = [f"{order}-{year}" for year in ("%y", "%Y") for m in ("%b", "%B") for order in (f"%d-{m}", f"{m}-%d")]
_EXCEL_DAYS = (20_000, 80_000)  # 1954 to 2119


def time_sql(db: DuckDBPyConnection, columns: Columns, role: str, settings: InputSettings) -> str:
    """SQL that turns the column `role` of `staged` into a timestamp, or null where it can't be read."""
    column, x = columns.roles[role], f"staged.{role}"
    if column.type == "TIMESTAMP WITH TIME ZONE":
        return f"try(make_timestamp(epoch_us({x})))"
    if is_time(column.type):
        return _utc(f"try_cast({x} as timestamp)", settings)
    return _from_text(db, columns, role, settings)


def is_time(kind: str) -> bool:
    return kind.startswith("TIMESTAMP") or kind == "DATE"


def _utc(local: str, settings: InputSettings) -> str:
    if settings.timezone == "UTC":
        return local
    return f"try(make_timestamp(epoch_us(timezone({literal(settings.timezone)}, {local}))))"


def _from_text(db: DuckDBPyConnection, columns: Columns, role: str, settings: InputSettings) -> str:
    x = f"staged.{role}"
    # The two commonest shapes are told without a regular expression, which costs more than parsing them.
    is_iso = f"""case when {x} like '____-__-_____:__:__' or {x} like '____-__-_____:__:__Z' then true
        when {x} like '____-%' then regexp_full_match({x}, '{_ISO}') else false end"""
    number = f"coalesce(try_cast({x} as double), try_cast(replace({x}, ',', '.') as double))"
    typical, written = one_row(
        db,
        f"""select median(number) filter (number > 0 and number < 1e19), count(*) - count(number)
        from (select {number} as number from staged where {x} is not null and not {is_iso})""",
    )
    iso = f"try_cast({x} as timestamp)"  # which ignores any offset
    branches = [
        f"""when {is_iso} then case when ends_with({x}, 'Z') then {iso}
            when strlen({x}) > 24 and {x}[-3] = ':' then
                {iso} - to_minutes(try_cast({x}[-6:-4] as int) * 60 + try_cast({x}[-6] || {x}[-2:] as int))
            else {_utc(iso, settings)} end"""
    ]
    if typical is not None:
        is_number = f"{number} is not null" if written else "true"
        branches.append(f"when {is_number} then {_from_number(x, number, typical, columns, role, settings)}")
    if written:
        branches.append(f"else {_from_words(x, _day_formats(db, columns, role, settings), settings)}")
    parsed = f"case {' '.join(branches)} end"
    if settings.date_format:
        # "%Y" also takes the 24 of 03/04/24, as the year 24.
        whole = f"try_strptime({x}, {literal(settings.date_format)})"
        try:
            zoned = str(db.sql(f"select {whole} from staged").types[0]) == "TIMESTAMP WITH TIME ZONE"
        except duckdb.Error as error:
            raise RecsysError(f'input.date_format: {cause(error)}. Write it like "%d/%m/%Y".') from None
        exact = f"make_timestamp(epoch_us({whole}))" if zoned else _utc(f"{whole}::timestamp", settings)
        parsed = f"coalesce(case when year({whole}) > 999 then {exact} end, {parsed})"
    return parsed


def _from_number(x: str, number: str, typical: float, columns: Columns, role: str, settings: InputSettings) -> str:
    if role == "published" and typical < 3000:
        return f"case when {number} between 1000 and 2999 then make_date({number}::int, 1, 1)::timestamp end"
    if _EXCEL_DAYS[0] <= typical <= _EXCEL_DAYS[1]:
        columns.notes.append(f"Read the numbers in {columns.label(columns.roles[role])} as Excel dates.")
        return _utc(f"try(make_timestamp(round(({number} - 25569) * 86400)::bigint * 1000000))", settings)
    for digits, pattern in ((8, "%Y%m%d"), (12, "%Y%m%d%H%M"), (14, "%Y%m%d%H%M%S")):
        if 1900 <= typical / 10 ** (digits - 4) < 2100:
            return _utc(f"case when strlen({x}) = {digits} then try_strptime({x}, '{pattern}') end", settings)
    if typical < 1e8:
        columns.notes.append(f"The numbers in {columns.label(columns.roles[role])} are not dates: only their order is.")
        return f"try(make_timestamp(round({number} * 1e6)::bigint))"
    # From 1973 to 2286 the units' ranges don't overlap, so each value tells its own. Anything else is a placeholder.
    return f"""make_timestamp(case
        when {number} between 1e8 and 1e10 then ({number} * 1e6)::bigint
        when {number} between 1e11 and 1e13 then ({number} * 1e3)::bigint
        when {number} between 1e14 and 1e16 then {number}::bigint
        when {number} between 1e17 and 9e18 then try_cast({x} as bigint) // 1000 end)"""


def _day_formats(db: DuckDBPyConnection, columns: Columns, role: str, settings: InputSettings) -> list[str]:
    """Formats for days whose parts are joined by dashes, with the day and month in the order that the column shows."""
    days = f"""(select __line, {role} as value, p.mark, p.year, try_cast(p.a as int) as a, try_cast(p.b as int) as b
        from (select *, regexp_extract({role}, '{_NUMERIC_DAY}', ['a', 'mark', 'b', 'year']) as p from staged))"""
    day_first, month_first, unclear = one_row(
        db,
        f"""select arg_min(value, __line) filter (a between 13 and 31 and b <= 12),
            arg_min(value, __line) filter (b between 13 and 31 and a <= 12),
            arg_min({{line: __line, value: value, mark: mark, year: year}}, __line) filter (a <> b or strlen(year) = 2)
        from {days} where a > 0""",
    )
    order = "%m-%d" if month_first else "%d-%m"
    if given := re.findall(r"%-?([dmyY])", settings.date_format or "")[:3]:
        if len(given) == 3 and given[0] in "yY":
            return [*_NAMED_MONTHS, "%y-%m-%d", "%Y-%m-%d"]
        if {"d", "m"} <= set(given):
            order = "%m-%d" if given.index("m") < given.index("d") else "%d-%m"
            return [*_NAMED_MONTHS, f"{order}-%y", f"{order}-%Y", "%Y-%m-%d"]
    if unclear:
        mark, year = unclear["mark"], "%Y" if len(unclear["year"]) == 4 else "%y"
        label = columns.label(columns.roles[role])
        place = columns.sheet.place(unclear["line"])
        options = f'"%m{mark}%d{mark}{year}" or "%d{mark}%m{mark}{year}"'
        if day_first and month_first:
            raise RecsysError(
                f'{columns.sheet.file.name}: column "{label}" has both day-first ({day_first}) and month-first '
                f"({month_first}) dates. Export it again in one format, or set input.date_format to {options}."
            )
        if year == "%y" and mark == "-":
            raise RecsysError(
                f'{place}: can\'t tell which part of {unclear["value"]} (column "{label}") is the year.\n'
                f'Set input.date_format to "%y-%m-%d", {options}.'
            )
        if not (day_first or month_first):
            raise RecsysError(
                f'{place}: can\'t tell whether {unclear["value"]} (column "{label}") has the month or the day first.\n'
                f"Set input.date_format to {options}."
            )
    return [*_NAMED_MONTHS, f"{order}-%y", f"{order}-%Y", "%Y-%m-%d"]


def _from_words(x: str, day_formats: list[str], settings: InputSettings) -> str:
    dashed = r"regexp_replace(regexp_replace(p.day, '(\d)(st|nd|rd|th)|(Sep)t\b', '\1\3', 'gi'), '[-/., ]+', '-', 'g')"
    hour = "coalesce(try_cast(p.hour as int), 0)"
    day = f"try_strptime({dashed}, {literals(day_formats)})"
    clock = f"""try(make_time(
        if(p.half = '', {hour}, {hour} % 12 + if(lower(p.half) = 'p', 12, 0)),
        coalesce(try_cast(p.minute as int), 0), coalesce(try_cast(replace(p.second, ',', '.') as double), 0)))"""
    offset = """to_minutes(
        coalesce(try_cast(p.sign || p.hours as int) * 60, 0) + coalesce(try_cast(p.sign || p.minutes as int), 0))"""
    # One-element lists stand in for variables, so that the costly steps run once a value.
    return f"""list_transform([regexp_extract({x}, {literal(_WRITTEN)}, {_PARTS})], lambda p:
        list_transform([{day}::date + {clock}], lambda t: case when year(t) < 1000 then null
            when p.utc || p.sign = '' then {_utc("t", settings)} else t - {offset} end)[1])[1]"""
