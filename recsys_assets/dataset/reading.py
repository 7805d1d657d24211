"""The warehouse's tables as a `Log`."""

import duckdb
import numpy as np
import pyarrow as pa

from recsys_assets.dataset.log import DAY, NO_TIME, Catalogue, Impressions, Log
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.tokens import category_tokens, feature_tokens
from recsys_assets.dataset.vocabulary import Vocabulary
from recsys_assets.errors import RecsysError

_MIN_TOKEN_COUNT = 3
_RANDOM_SPAN = 100 * DAY


def read_log(db: duckdb.DuckDBPyConnection, label: str = "any", before: int | None = None) -> Log:
    """Read the events before a time, or all. `label` is the event type that makes an impression a positive."""
    if label != "any" and before is None:
        _require_label(db, label)
    span = db.sql(f"select {_seconds('min(timestamp)')}, {_seconds('max(timestamp)')} from events")
    [(first, last)] = span.fetchall()
    timed = first != last
    # Undated events in a dated log are old history.
    time = f"coalesce({_seconds('timestamp')}, {first - 1})" if timed else f"hash(user_id, item_id) % {_RANDOM_SPAN}"
    end = before if before is not None else (last + 1 if timed else _RANDOM_SPAN)
    db.execute(f"""
        create or replace temp view known as
        from (select *, ({time})::bigint as time from events) where time < {end:d}""")
    for kind in ("user", "item"):
        db.execute(f"""
            create or replace temp table {kind}_rows as
            select {kind}_id, (row_number() over (order by {kind}_id) - 1)::int as {kind}_row
            from (select {kind}_id from known union select {kind}_id from {kind}s)""")
    db.execute("""
        create or replace temp view numbered as
        from known join user_rows using (user_id) join item_rows using (item_id)""")

    users = db.sql("from user_rows left join users using (user_id) order by user_row").to_arrow_table()
    engagements = db.sql("""
        select user_row, item_row, min(time) as time from numbered where engaged
        group by user_row, item_row, user_id, item_id
        order by user_row, time, hash(item_id, user_id)""").to_arrow_table()
    return Log(
        catalogue=_read_catalogue(db, timed),
        users=Vocabulary(users["user_id"].combine_chunks()),
        user_tokens=feature_tokens(users["features"], _MIN_TOKEN_COUNT),
        histories=_by_user(engagements, len(users)),
        impressions=_read_impressions(db, label, len(users)),
        end=end,
        timed=timed,
    )


def _require_label(db: duckdb.DuckDBPyConnection, label: str) -> None:
    found = [event for (event,) in db.sql("select distinct event from events where engaged order by 1").fetchall()]
    if label not in found:
        choices = ", ".join(f'"{event}"' for event in ("any", *found) if event)
        raise RecsysError(f'ranking.label is "{label}", but no engagement has that type. Set it to one of {choices}.')


def _seconds(timestamp: str) -> str:
    return f"floor(epoch({timestamp}))::bigint"


def _by_user(rows: pa.Table, users: int) -> Sequences:
    lengths = np.bincount(rows["user_row"].to_numpy(), minlength=users)
    return Sequences.of_lengths(lengths, rows["item_row"].to_numpy(), rows["time"].to_numpy())


def _read_catalogue(db: duckdb.DuckDBPyConnection, timed: bool) -> Catalogue:
    items = db.sql(f"""
        select item_id, title, categories, features, coalesce(available, true) as available,
            coalesce(if({timed}, {_seconds("published")}, null), {NO_TIME}) as published
        from item_rows left join items using (item_id) order by item_row""").to_arrow_table()
    categories = items["categories"].combine_chunks()
    tokens = category_tokens(categories, _MIN_TOKEN_COUNT), feature_tokens(items["features"], _MIN_TOKEN_COUNT)
    return Catalogue(
        items=Vocabulary(items["item_id"].combine_chunks()),
        titles=items["title"].combine_chunks(),
        categories=categories,
        published=items["published"].to_numpy(),
        available=items["available"].to_numpy(),
        tokens=np.hstack(tokens),
    )


def _read_impressions(db: duckdb.DuckDBPyConnection, label: str, users: int) -> Impressions:
    """One row for each item shown, whichever way the log ties a click to its impression.

    A click with a request id belongs to that request, and if some have one, the others came by another way. Where
    none has, the log either repeats each clicked impression as a click, which we credit to the impression before
    it, or has the click in the impression's place.
    """
    db.execute(
        f"""
        create or replace temp table loose as
        select clicks.*, (engaged and $label in ('any', event)) as positive,
            if(clicks.time - shown.time < {DAY}, shown.time, null) as shown_time, shown.request_id as shown_request
        from (
            from numbered where engaged and request_id is null and coalesce(event, '') not in (
                select coalesce(event, '') from known where engaged and request_id is not null)) clicks
        asof left join (select user_row, item_row, time, request_id from numbered where event = 'impression') shown
            on clicks.user_row = shown.user_row and clicks.item_row = shown.item_row and clicks.time >= shown.time""",
        {"label": label},
    )
    [(shown, named)] = db.sql("select count(*), count(request_id) from known where event = 'impression'").fetchall()
    [(repeated,)] = db.sql("select count(shown_time) * 2 > count(*) from loose").fetchall()
    credited = bool(named or repeated)
    rows = db.sql(
        f"""
        with parts as (
            select user_row, item_row, time, request_id, features, event = 'impression' as own,
                engaged and $label in ('any', event) as positive
            from numbered where {shown > 0} and (event = 'impression' or engaged and request_id is not null)
            union all
            select user_row, item_row, {"shown_time, shown_request" if credited else "time, null"},
                features, false, positive
            from loose where {shown > 0} and {"shown_time is not null" if credited else "true"})
        select user_row, item_row, min(time) as time, coalesce(bool_or(positive), false) as clicked,
            (hash(request) % 4294967296)::uinteger as request,
            first(features order by own desc, time) as features
        from (select *, coalesce(request_id, time::text) as request from parts)
        group by user_row, item_row, request order by user_row, time, request, item_row""",
        params={"label": label},
    ).to_arrow_table()
    return Impressions(
        _by_user(rows, users), rows["clicked"].to_numpy(), rows["request"].to_numpy(), feature_tokens(rows["features"])
    )
