"""Finding when each event happened, at the finest grain that the sheet has."""

import re

from recsys_assets.ingest.formats.sheet import Field
from recsys_assets.ingest.matched import Columns, names_of
from recsys_assets.ingest.names import ROLES, plain, words

_TIME_NAME = re.compile(r"timestamp|tstamp|date(time)?$|^date|time$")
_TIME_WORDS = {"time", "ts", "at", "epoch", "dt", "dat"}
# Times of something other than the event.
_OTHER_NAME = re.compile(r"birth|dob|releas|publi|regist|sign|join|first|previous|expir|cancel|refund|return")
_LATER_NAME = re.compile(
    r"approv|ship|deliver|fulfil|paid|updat|modif|load|etl|export|ingest|sync|insert|process|receiv|sent"
)
_DAY = r"\d{1,4}[-/.](\d\d?|[A-Za-z]{3,9})[-/.]\d{1,4}|(\d\d? )?[A-Za-z]{3,9} (\d\d?, )?\d{4}"
_WRITTEN = rf"({_DAY})([ T,].*)?"
_NUMBER = r"(19|20)\d{6}|\d{9,19}(\.\d+)?|[2-7]\d{4}[.,]\d+"  # 20240325, an epoch, or Excel's
_WHOLE_DAY = rf"({_DAY})([ T]00:00(:00(\.0+)?)?Z?)?|(19|20)\d{{6}}"
_CLOCK = r"\d\d?:\d\d.*"


def find_time(columns: Columns) -> Field | None:
    """An unusual name must not silently make a log without times; and "time" may be a clock's or a duration."""
    tiers = [found for tier in ROLES["events"]["timestamp"] if (found := columns.named(tier))]
    tiers.sort(key=lambda found: all(column.inner is None for column in found))  # an element's time before its row's
    named = [_finest(columns, found) for found in tiers]
    time = next((found for found in named if columns.sample(found[0]) and not _is_small(columns, found[0])), [])
    if time and not columns.looks_like(time[0], _WHOLE_DAY):
        return columns.only("timestamp", time)

    in_table = [column for found in named for column in found]
    others = [
        column
        for column in columns.free
        if (column.own or column.inner) and column not in in_table and not _OTHER_NAME.search(plain(column.name))
    ]
    dated = [column for column in in_table + others if _holds_times(columns, column)]
    on_time = [column for column in dated if not _LATER_NAME.search(plain(column.name))]
    finer = [column for column in on_time if not columns.looks_like(column, _WHOLE_DAY)]
    if finer and finer[0] in in_table:
        return finer[0]
    if finer and (not time or len(finer) == 1):
        return columns.only("timestamp", finer)
    days = time or on_time or _day_from_parts(columns) or dated
    if days:
        day = columns.only("timestamp", days)
        return _with_clock(columns, day) if columns.looks_like(day, _WHOLE_DAY) else day
    ordered = next((found for found in named if not columns.looks_like(found[0], "(?i)true|false")), None)
    return columns.only("timestamp", ordered) if ordered else _day_number(columns)


def _day_number(columns: Columns) -> Field | None:
    """Days counted from the start of the log, unlike those of a week or a month, give an order."""
    for day in columns.named("day daynumber dayno dayindex"):
        if columns.looks_like(day, r"\d{1,4}") and columns.has_row(f"try_cast({day.text} as int) > 31"):
            return day
    return None


def _finest(columns: Columns, found: list[Field]) -> list[Field]:
    """Of columns whose names tie, those that say most."""
    if len(found) == 1:
        return found
    grades = {
        column: (
            _holds_times(columns, column),
            not columns.looks_like(column, _WHOLE_DAY),
            column.inner is not None,
            column.own,
        )
        for column in found
    }
    return [column for column in found if grades[column] == max(grades.values())]


def _is_small(columns: Columns, column: Field) -> bool:
    """A flag, a duration, a step or a time of day, which is the time only if nothing better is there."""
    return columns.looks_like(column, rf"(?i)true|false|\d{{1,7}}([.,]\d+)?|{_CLOCK}") and not columns.looks_like(
        column, rf"{_NUMBER}|[34]\d{{4}}"
    )


def _holds_times(columns: Columns, column: Field) -> bool:
    is_named = (
        _TIME_NAME.search(plain(column.name))
        or _TIME_WORDS & {*words(column.name)}
        or any(names_of(column) & {*tier.split()} for tier in ROLES["events"]["timestamp"])
    )
    if "version" in words(column.name):  # 1.2.3 is no date
        return False
    return columns.looks_like(column, f"{_WRITTEN}|{_NUMBER}" if is_named else _WRITTEN)


def _unit(columns: Columns, names: str, pattern: str) -> Field | None:
    """The column of one unit of time, such as `month` or `order_month`."""
    for column in columns.free:
        parts = words(column.name)
        is_named = parts and (parts[-1] in names.split() or "".join(parts) in names.split())
        if is_named and not _OTHER_NAME.search(plain(column.name)) and columns.looks_like(column, pattern):
            return column
    return None


def _day_from_parts(columns: Columns) -> list[Field]:
    year = _unit(columns, "year yr yyyy", r"\d{4}")
    month = _unit(columns, "month mon mm", r"\d\d?|[A-Za-z]{3,9}")
    day = _unit(columns, "day dd date dayofmonth", r"\d\d?")
    if not (year and month and day):
        return []
    sql = f"""if(try_cast({month.text} as int) is null, {day.text} || '-' || {month.text} || '-' || {year.text},
        {year.text} || '-' || {_two_digits(month)} || '-' || {_two_digits(day)})"""
    return [columns.compute(sql, year, month, day, name=f"{year.name} + {month.name} + {day.name}")]


def _with_clock(columns: Columns, day: Field) -> Field:
    """A day's time may be in columns of its own."""
    midnight = rf"regexp_replace({day.text}, '[ T]00:00(:00(\.0+)?)?Z?$', '')"
    date = rf"regexp_replace({midnight}, '^(\d{{4}})(\d\d)(\d\d)$', '\1-\2-\3')"
    clocks = [
        column
        for column in columns.free
        if not re.search("watch|play|dwell|read|spent|run|wait", plain(column.name))  # durations
        and re.search("time|hour|clock", plain(column.name))
        and columns.looks_like(column, _CLOCK)
    ]
    if clocks:
        parts, clock = clocks[:1], clocks[0].text
    elif hour := _unit(columns, "hour hr hourofday", r"[01]?\d|2[0-3]"):
        minute = _unit(columns, "minute min", r"[0-5]?\d")
        second = minute and _unit(columns, "second sec", r"[0-5]?\d")
        parts = [part for part in (hour, minute, second) if part]
        clock = " || ':' || ".join([*map(_two_digits, parts), "'00'", "'00'"][:3])
    else:
        return day
    name = " + ".join(map(columns.label, [day, *parts]))
    return columns.compute(f"coalesce({date} || ' ' || {clock}, {date})", day, *parts, name=name)


def _two_digits(column: Field) -> str:
    return f"if(strlen({column.text}) = 1, '0', '') || {column.text}"
