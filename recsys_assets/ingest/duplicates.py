"""Adding events so that each counts once, however often it is sent.

Identical rows of one file are duplicates, unless nothing could have told them apart: where times are whole days, or
the user is unknown, they are repeats. A later file adds only the repeats that the log doesn't have yet.
"""

from duckdb import DuckDBPyConnection

from recsys_assets.ingest.sql import literal, one_row, one_value

# Features are left out, since a later export may add some.
_MATCHED = ("timestamp", "user_id", "item_id", "event", "request_id", "rating", "weight")
IDENTITY = (*_MATCHED, "basket_id")
_FULLEST = "negative desc, cardinality(features) desc, features"  # which of several copies is kept


def insert_new(db: DuckDBPyConnection, rows: str, batch: str, timezone: str) -> tuple[int, int]:
    """Add the query's rows to `events`. Returns their number, and how many of them were new."""
    if not one_value(db, "select true from events limit 1"):
        count = one_value(db, f"insert into events by name {rows}")
        return count, count - _drop_duplicates(db, batch, timezone)
    count = one_value(db, f"create or replace temp table sheet_good as {rows}")
    first, last = one_row(db, "select min(timestamp), max(timestamp) from sheet_good")
    # Only the time that the sheet covers can hold its events already.
    old = "from events" + (f" where timestamp between '{first}' and '{last}'" if first else "")
    if not one_value(db, f"select true {old} limit 1"):
        added = one_value(db, "insert into events by name from sheet_good")
        return count, added - _drop_duplicates(db, batch, timezone)

    identity, matched = ", ".join(IDENTITY), ", ".join(_MATCHED)
    # A later export of an order may say that it was cancelled.
    is_same = " and ".join(f"new.{name} is not distinct from events.{name}" for name in IDENTITY)
    db.execute(f"""
        update events set engaged = false, negative = true from (from sheet_good where negative) new
        where {is_same} and not events.negative""")
    numbered = f"""select *, row_number() over (partition by {identity} order by {_FULLEST})
        as nth from sheet_good qualify nth = 1 or user_id is null or {_whole_days(db, "sheet_good", timezone)}"""
    counted = f"""select {identity}, count(*) as in_basket, sum(count(*)) over (partition by {matched}) as in_all
        {old} group by {identity}"""
    same = " and ".join(f"new.{name} is not distinct from old.{name}" for name in _MATCHED)
    # An export without baskets may hold the same events as one with them.
    held = """case when new.basket_id is null then in_all
        when old.basket_id is null or old.basket_id = new.basket_id then in_basket else 0 end"""
    return count, one_value(
        db,
        f"""insert into events by name select * exclude (nth)
        from ({numbered}) new anti join ({counted}) old on {same} and nth <= {held}""",
    )


def _whole_days(db: DuckDBPyConnection, rows: str, timezone: str) -> bool:
    local = f"timezone({literal(timezone)}, timezone('UTC', timestamp))"
    other = f"timestamp is null or timestamp::time <> '00:00' and {local}::time <> '00:00'"
    return not one_value(db, f"select true from {rows} where {other} limit 1")


def _drop_duplicates(db: DuckDBPyConnection, batch: str, timezone: str) -> int:
    """Hashes find the few candidates in little memory; the values decide."""
    if _whole_days(db, f"(from events where batch = {literal(batch)})", timezone):
        return 0
    identity, rows = ", ".join(IDENTITY), f"events where batch = {literal(batch)} and user_id is not null"
    repeated = f"select hash({identity}) as key from {rows} group by key having count(*) > 1"
    if not one_value(db, f"create or replace temp table sheet_repeats as {repeated}"):
        return 0
    dropped: int = one_value(
        db,
        f"""delete from events where rowid in (
            select rowid from {rows} and hash({identity}) in (from sheet_repeats)
            qualify row_number() over (partition by {identity} order by {_FULLEST}) > 1)""",
    )
    return dropped
