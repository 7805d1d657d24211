"""The warehouse's impressions, in memory that doesn't follow their number.

One pass turns the events into numbers and sorts them into ranges of users on disk. Clicks are then tied to their
impressions one range at a time.
"""

from collections.abc import Iterator

import duckdb
import numpy as np
import pyarrow as pa

from recsys_assets import progress
from recsys_assets.dataset.log import BLOCK, DAY, Impressions, Piece
from recsys_assets.dataset.tokens import MOST_IN_A_ROW, feature_tokens
from recsys_assets.scratch import Bins, scratch_file

_LIMIT_PER_ROW = 2000  # bytes of DuckDB's limit for each row of a range, which needs about a fifth of that
_FIELDS = {
    "user_row": np.int32,
    "item_row": np.int32,
    "time": np.int64,
    "request": np.uint64,  # a hash of the request's id, or of the time if it has none
    "own": np.bool_,  # an impression, and not an engagement
    "named": np.bool_,  # it has a request id
    "positive": np.bool_,
}
_LOOSE = f"""
    select clicks.*, if(clicks.time - shown.time < {DAY}, shown.time, null) as shown_time,
        shown.request as shown_request
    from (from piece where not own and not named) clicks
    asof left join (
        select user_row, item_row, time, min(request) as request
        from piece semi join (from piece where not own and not named) using (user_row, item_row)
        where own group by all) shown
    on clicks.user_row = shown.user_row and clicks.item_row = shown.item_row and clicks.time >= shown.time"""


def read_impressions(db: duckdb.DuckDBPyConnection, label: str, events_by_user: np.ndarray) -> Impressions:
    """One row for each item shown in the views `known` and `numbered`, whichever way a click is tied to it.

    A click with a request id belongs to that request, and if some have one, the others came by another way. Where
    none has, the log either repeats each clicked impression as a click, which we credit to the impression before
    it, or has the click in the impression's place.
    """
    users = len(events_by_user)
    [(shown, named)] = db.sql("select count(*), count(request_id) from known where event = 'impression'").fetchall()
    if not shown:
        return Impressions.of_pieces([], users, 0)
    [(features,)] = db.sql("select max(cardinality(features)) from known").fetchall()
    width = min(features or 0, MOST_IN_A_ROW)
    kind, step = np.dtype([*_FIELDS.items(), ("tokens", np.int16, (width,))]), _rows_at_once(db)
    range_of = (np.cumsum(events_by_user) - events_by_user) // step
    with scratch_file() as file:
        ranges = Bins(file, kind, np.bincount(range_of, events_by_user).astype(np.int64))
        for records in progress.track(_records(db, label, kind, min(step, BLOCK)), "sorting impressions"):
            ranges.add(records, range_of[records["user_row"]])
        credited = bool(named) or _clicks_repeat_impressions(db, ranges)
        pieces = (_piece(db, records, credited) for records in progress.track(ranges, "reading impressions"))
        return Impressions.of_pieces(pieces, users, width)


def _rows_at_once(db: duckdb.DuckDBPyConnection) -> int:
    [(limit,)] = db.sql("select parse_formatted_bytes(current_setting('memory_limit'))").fetchall()
    return int(limit) // _LIMIT_PER_ROW


def _records(db: duckdb.DuckDBPyConnection, label: str, kind: np.dtype, step: int) -> Iterator[np.ndarray]:
    """The impressions, and the engagements that may belong to one."""
    db.execute("set variable label = ?", [label])  # a query with parameters would not stream
    db.execute("""
        set variable tied = (
            select coalesce(list(distinct coalesce(event, '')), []) from known where engaged and request_id is not null)
        """)
    featured = bool(kind["tokens"].itemsize)
    query = f"""
        select user_row, item_row, time, hash(coalesce(request_id, time::text)) as request,
            event is not distinct from 'impression' as own, request_id is not null as named,
            coalesce(engaged and getvariable('label') in ('any', event), false) as positive {", features" * featured}
        from numbered where event = 'impression'
            or engaged and (request_id is not null or not list_contains(getvariable('tied'), coalesce(event, '')))"""
    for batch in db.sql(query).to_arrow_reader(step):
        records = np.zeros(len(batch), kind)
        for name in _FIELDS:
            records[name] = batch[name].to_numpy(zero_copy_only=False)
        if featured:
            tokens = feature_tokens(pa.chunked_array([batch["features"]]))
            records["tokens"][:, : tokens.shape[1]] = tokens
        yield records


def _clicks_repeat_impressions(db: duckdb.DuckDBPyConnection, ranges: Bins) -> bool:
    query = f"select 2 * count(shown_time) - count(*) as lead from ({_LOOSE})"
    return bool(sum(_ask(db, records, query)["lead"][0].as_py() for records in ranges) > 0)


def _piece(db: duckdb.DuckDBPyConnection, records: np.ndarray, credited: bool) -> Piece:
    # A row takes the features of its impression, else of its first click. `mark` settles ties, whatever the order.
    rows = _ask(
        db,
        records,
        f"""
        with parts as (
            select user_row, item_row, time, request, own, positive, place, mark from piece where own or named
            union all
            select user_row, item_row, {"shown_time, shown_request" if credited else "time, request"},
                false, positive, place, mark
            from ({_LOOSE}) where {"shown_time is not null" if credited else "true"})
        select user_row, item_row, min(time) as first_time, bool_or(positive) as clicked,
            (request % 4294967296)::uinteger as short_request,
            arg_min(place, if(own, 0, {2**60}) + time * {2**20} + mark) as place
        from parts group by user_row, item_row, request order by user_row, first_time, short_request, item_row""",
    )
    users, items, times, clicked, requests, places = (column.to_numpy() for column in rows.columns)
    return Piece(users, items, times, clicked, requests, records["tokens"][places])


def _ask(db: duckdb.DuckDBPyConnection, records: np.ndarray, query: str) -> pa.Table:
    """Run a query on one range of users, as the table `piece`."""
    extra = {"place": np.arange(len(records)), "mark": records["tokens"].sum(axis=1, dtype=np.int32)}
    db.register("piece", pa.table({name: np.ascontiguousarray(records[name]) for name in _FIELDS} | extra))
    rows = db.sql(query).to_arrow_table()
    db.unregister("piece")
    return rows
