"""From a sheet to clean rows, with every row accounted for.

Two views do the work, so that it stays in DuckDB: `staged` has each role's raw value, and `cleaned` has the parsed
values and a `__reason`, which is null for a good row.
"""

from dataclasses import dataclass

from duckdb import DuckDBPyConnection

from recsys_assets.errors import RecsysError
from recsys_assets.ingest.matched import Columns, known
from recsys_assets.ingest.names import IDS, ITEM_TEXT
from recsys_assets.ingest.sql import identifier, literal, one_value
from recsys_assets.ingest.times import is_time
from recsys_assets.ingest.values import features_sql, is_empty
from recsys_assets.settings.input import InputSettings

_LEFT_OUT = "left out by the filter"
_HEADER = "repeats the header"
_ITEMLESS = "is not about an item"


@dataclass(frozen=True)
class Fault:
    """What makes a row bad."""

    reason: str
    condition: str  # over the parsed values, and the raw ones as `raw_<role>`
    role: str  # whose raw value shows the fault
    advice: str = ""
    is_stray: bool = False  # such rows turn up in sound files, so they count against one only if they are most of it


@dataclass(frozen=True)
class Counts:
    read: int
    kept: int
    rejected: int
    duplicates: int


def stage(db: DuckDBPyConnection, columns: Columns) -> None:
    """Rows that are already out have no values, so that they don't sway how a column is read."""
    roles, sheet = columns.roles, columns.sheet
    ids = [roles[role] for role in IDS[sheet.file.kind] if role in roles]
    is_header = " and ".join(f"{column.sql}::text = {literal(column.name)}" for column in ids)
    problem = f"""case when __problem is not null then __problem when {is_header} then '{_HEADER}'
        when __wanted is not true then '{_LEFT_OUT}' when {columns.itemless} then '{_ITEMLESS}' end"""
    values = {
        role: column.sql if is_time(column.type) and role in ("timestamp", "published") else column.text
        for role, column in roles.items()
    }
    values |= {role: known(roles[role]) for role in ("item_id", "basket_id", *ITEM_TEXT) if role in roles}
    if "basket_id" in roles:  # Amplitude's -1 is no session
        values["basket_id"] = f"if({is_empty(values['basket_id'])}, null, nullif({values['basket_id']}, '-1'))"
    values |= columns.extras
    blank = " and ".join(f"{column.text} is null" for column in sheet.fields if column.own)
    rows = f"""
        select __line, __out, __problem is null and {blank} as __blank, {features_sql(columns)} as features,
            {", ".join(f"case when __out is null then {value} end as {role}" for role, value in values.items())}
        from (select *, {problem} as __out from ({columns.rows}))"""
    if "impressions" in roles:
        rows = _with_impressions(rows, columns)
    if columns.is_costly or not all(column.own for column in roles.values()):
        db.execute(f"create or replace temp table sheet_staged as {rows}")
        rows = "from sheet_staged"
    db.execute(f"create or replace temp view staged as {rows}")


def _with_impressions(rows: str, columns: Columns) -> str:
    """One row for each item shown."""
    roles = columns.roles
    entries = r"""regexp_extract_all(impressions, '[^\s,|"\[\]]+')"""
    if "item_id" in roles:  # the list is of what was on show when the row's own event happened
        blanked = "".join(f", null as {role}" for role in roles.keys() & {"rating", "weight", "negative", *ITEM_TEXT})
        listed = f"select *, not {is_empty('impressions')} as in_request from ({rows})"
        return f"""
            select *, false as was_listed from ({listed}) where item_id is not null or not in_request union all
            select * replace (unnest({entries}) as item_id {blanked}), true from ({listed}) where in_request"""
    return f"""
        select * exclude (impressions{", clicked" * ("clicked" in roles)}),
            nullif(regexp_replace(impressions, '-[01]$', ''), '') as item_id, impressions,
            regexp_extract(impressions, '-([01])$', 1) as clicked
        from (select * replace (unnest(coalesce(nullif({entries}, []), [null])) as impressions) from ({rows}))"""


def clean(db: DuckDBPyConnection, values: dict[str, str], faults: list[Fault]) -> None:
    raw = "".join(f", staged.{role}::text as raw_{role}" for role in {fault.role for fault in faults})
    reasons = "".join(f" when {fault.condition} then {literal(fault.reason)}" for fault in faults)
    # Never true. It stops DuckDB from copying each value's parsing into every condition that uses the value.
    reasons += " when random() < 0 then null"
    shown = "".join(f" when {literal(fault.reason)} then raw_{fault.role}" for fault in faults)
    db.execute(f"""
        create or replace temp view cleaned as
        select *, case __reason {shown} end as __value from (
            select *, case when __out is not null then __out {reasons} end as __reason from (
                select __line, __out, __blank, {", ".join(f"{sql} as {name}" for name, sql in values.items())} {raw}
                from staged))""")


def id_faults(columns: Columns) -> list[Fault]:
    file, faults = columns.sheet.file, []
    for role in IDS[file.kind]:
        column, advice = columns.roles.get(role), ""
        if column and column in columns.sheet.fields:
            name = identifier(columns.label(column))
            advice = f"If that is expected, set {file.setting('where')} = '{name} is not null'."
        if not (role == "user_id" and (columns.anonymous or "engaged" in columns.roles)):
            is_stray = role == "item_id" and columns.has_order_lines  # tips, gift wrap and custom lines have no SKU
            faults.append(Fault(f"no {role}", f"{role} is null", role, advice, is_stray))
        if column and column.type in ("DOUBLE", "FLOAT"):
            faults.append(Fault(f"{role} lost digits as a float", f"{role} like '%e+%'", role, "Export ids as text."))
    return faults


def reject_rest(
    db: DuckDBPyConnection, columns: Columns, faults: list[Fault], batch: str, settings: InputSettings, good: int | None
) -> int:
    """Record the bad rows and return their number. Given the number of `good` rows, a clean sheet costs no pass."""
    sheet = columns.sheet
    total = one_value(db, "select count(*) from staged")
    if good == total:
        return 0
    db.execute("""
        create or replace temp table sheet_rejects as
        select __line as line, __reason as reason, left(__value, 200) as value, __blank as blank
        from cleaned where __reason is not null""")
    rejected: int = one_value(
        db,
        "insert into rejected_rows select ?, ?, line, reason, value, ? from sheet_rejects where not blank",
        sheet.file.kind,
        sheet.file.name,
        batch,
    )
    excused = f"blank or reason in ('{_LEFT_OUT}', '{_HEADER}', '{_ITEMLESS}')"
    wanted = total - one_value(db, f"select count(*) from sheet_rejects where {excused}")
    reasons = db.execute(f"""
        select reason, count(*), min(line), arg_min(value, line) from sheet_rejects where not ({excused})
        group by reason order by 2 desc, 1""").fetchall()
    bad = sum(count for _, count, _, _ in reasons)
    stray = sum(count for reason, count, _, _ in reasons if any(f.is_stray and f.reason == reason for f in faults))
    if bad - stray * (2 * stray <= wanted) > settings.max_rejected * wanted:
        advice = {fault.reason: fault.advice for fault in faults}
        lines = [
            f"  {count:,} x {reason}, first on {sheet.unit} {line}{f' ({value!r})' if value else ''}. "
            f"{advice.get(reason, '')}".rstrip()
            for reason, count, line, value in reasons
        ]
        raise RecsysError(
            f"{sheet.file.name}: {bad:,} of {wanted:,} rows are bad; the limit is {settings.max_rejected * 100:g}%.\n"
            + "\n".join(lines)
            + "\nCorrect the file or the settings, or raise input.max_rejected to go on without those rows."
        )
    return rejected
