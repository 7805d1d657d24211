"""The warehouse's tables as a `Log`."""

import duckdb
import numpy as np

from recsys_assets.dataset.log import DAY, NO_TIME, Catalogue, Impressions, Log
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.shown import read_impressions
from recsys_assets.dataset.tokens import category_tokens, feature_tokens
from recsys_assets.dataset.vocabulary import Vocabulary
from recsys_assets.errors import RecsysError

_MIN_TOKEN_COUNT = 3
_RANDOM_SPAN = 100 * DAY


def read_log(
    db: duckdb.DuckDBPyConnection, label: str = "any", before: int | None = None, *, impressions: bool = True
) -> Log:
    """Read the events before a time, or all. `label` is the event type that makes an impression a positive.

    Most of the work is the `impressions`. They go to disk in pieces, sized by the connection's memory limit.
    """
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
            select {kind}_id, (row_number() over (order by {kind}_id) - 1)::int as {kind}_row, count(time) as events
            from (select {kind}_id, time from known union all select {kind}_id, null from {kind}s)
            group by {kind}_id""")
    db.execute("""
        create or replace temp view numbered as
        select known.*, user_row, item_row from known join user_rows using (user_id) join item_rows using (item_id)""")

    users = db.sql("from user_rows left join users using (user_id) order by user_row").to_arrow_table()
    events = users["events"].to_numpy()
    shown = read_impressions(db, label, events) if impressions else Impressions.of_pieces([], len(users), 0)
    return Log(
        catalogue=_read_catalogue(db, timed),
        users=Vocabulary(users["user_id"].combine_chunks()),
        user_tokens=feature_tokens(users["features"], _MIN_TOKEN_COUNT),
        histories=_read_histories(db, len(users)),
        impressions=shown,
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


def _read_histories(db: duckdb.DuckDBPyConnection, users: int) -> Sequences:
    rows = db.sql("""
        select user_row, item_row, min(time) as time from numbered where engaged group by user_row, item_row
        order by user_row, time, any_value(hash(item_id, user_id))""").to_arrow_table()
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
