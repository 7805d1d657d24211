"""The warehouse's tables as a `Log`."""

import duckdb
import numpy as np

from recsys_assets.dataset.attributes import usable_features
from recsys_assets.dataset.events import Events, Level
from recsys_assets.dataset.log import DAY, NEVER, NO_TIME, Catalogue, Impressions, Log
from recsys_assets.dataset.sequences import offsets_of
from recsys_assets.dataset.shown import read_impressions
from recsys_assets.dataset.tokens import category_tokens, feature_tokens
from recsys_assets.dataset.vocabulary import Vocabulary
from recsys_assets.errors import RecsysError
from recsys_assets.ratings import RatingScale
from recsys_assets.settings.root import Settings

_MIN_TOKEN_COUNT = 3
_RANDOM_SPAN = 100 * DAY


def read_log_with(
    db: duckdb.DuckDBPyConnection, settings: Settings, before: int | None = None, *, impressions: bool = True
) -> Log:
    """As the settings have it."""
    binary, min_rating = settings.preset == "paper", settings.input.min_rating
    return read_log(db, settings.ranking.label, before, impressions=impressions, binary=binary, min_rating=min_rating)


def read_log(
    db: duckdb.DuckDBPyConnection,
    label: str = "any",
    before: int | None = None,
    *,
    impressions: bool = True,
    binary: bool = False,
    min_rating: float | None = None,
) -> Log:
    """Read the events before a time, or all. `label` is the event type that lists aim at.

    A `binary` log has the papers' one bit for a user and an item: the first engagement, whatever its rating. Otherwise
    a rating below `min_rating` is a dislike, or without it one at the low end of the log's scale.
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
            select {kind}_id, (row_number() over (order by {kind}_id) - 1)::int as {kind}_row, count(time) as events,
                coalesce(min(time), {NEVER}) as first_logged
            from (select {kind}_id, time from known union all select {kind}_id, null from {kind}s)
            where {kind}_id is not null group by {kind}_id""")
    db.execute("""
        create or replace temp view numbered as
        select known.*, user_row, item_row from known join user_rows using (user_id) join item_rows using (item_id)""")

    db.register("user_features", usable_features(db, "user", before).to_arrow_table())
    db.register("item_features", usable_features(db, "item", before).to_arrow_table())

    users = db.sql("from user_rows left join user_features using (user_id) order by user_row").to_arrow_table()
    events = users["events"].to_numpy()
    shown = read_impressions(db, label, events) if impressions else Impressions.of_pieces([], len(users), 0)
    everyone = _read_events(db, len(users), label, binary, min_rating)
    return Log(
        catalogue=_read_catalogue(db, timed, is_today=before is None),
        users=Vocabulary(users["user_id"].combine_chunks()),
        user_tokens=feature_tokens(users["features"], _MIN_TOKEN_COUNT),
        events=everyone.take(np.arange(len(users))),
        anonymous=everyone.take(np.array([len(users)])),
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


def _read_events(
    db: duckdb.DuckDBPyConnection, users: int, label: str, binary: bool, min_rating: float | None
) -> Events:
    """A row for each user, and one more for the anonymous. Events that share a second are ordered by a hash."""
    types = [
        name for (name,) in db.sql("select distinct event from known where engaged and event is not null").fetchall()
    ]
    scale = None if binary else RatingScale.of(db, "known")
    rating, is_low = "'nan'", "false"
    if scale:
        rating = f"coalesce(2 * (rating - {scale.low}) / ({scale.high} - {scale.low}) - 1, 'nan')"
        is_low = f"rating < {scale.dislike_below if min_rating is None else min_rating}"
    query = f"""
        select coalesce(user_row, {users}) as user_row, item_row, time,
            (case when negative or engaged and {is_low} then {Level.NEGATIVE} when not engaged then {Level.IGNORED}
                else coalesce(($levels::tinyint[])[list_position($types::text[], event)], {Level.VIEW})
                end)::tinyint as level,
            coalesce(level > 0 and $label in ('any', event), false) as labelled, ({rating})::float as rating,
            coalesce(abs(weight), 'nan')::float as quantity,
            if(basket_id is null, 0, 1 + hash(basket_id) % {2**32 - 1})::uinteger as basket
        from known left join user_rows using (user_id) join item_rows using (item_id)
        where event is distinct from 'impression'
        order by 1, time, hash(item_id, user_id), level < 0, level, rating, quantity, basket"""
    levels = [int(Level.of_positive(name)) for name in types]
    rows = db.sql(query, params={"levels": levels, "types": types, "label": label}).to_arrow_table()
    owners, *columns = (column.to_numpy().copy() for column in rows.columns)
    events = Events(offsets_of(np.bincount(owners, minlength=users + 1)), *columns)
    events.ratings.clip(-1, 1, out=events.ratings)
    return _one_bit(events) if binary else events


def _one_bit(events: Events) -> Events:
    """Each pair's first engagement. Other events only say that the user has met the item."""
    engaged = np.flatnonzero(events.levels > 0)
    pairs = events.owners[engaged].astype(np.int64) << 32 | events.values[engaged]
    plain = Events.plain(events)
    plain.levels[:] = Level.IGNORED
    plain.levels[engaged[np.unique(pairs, return_index=True)[1]]] = Level.VIEW
    return plain.where((plain.levels > 0) | (events.levels <= 0))


def _read_catalogue(db: duckdb.DuckDBPyConnection, timed: bool, is_today: bool) -> Catalogue:
    items = db.sql(f"""
        select item_id, title, categories, item_features.features, coalesce(available, true) as available,
            first_logged, item_id in (select item_id from listed_items) as listed, items.features as attributes,
            coalesce(if({timed}, {_seconds("published")}, null), {NO_TIME}) as published
        from item_rows left join items using (item_id) left join item_features using (item_id)
        order by item_row""").to_arrow_table()
    categories = items["categories"].combine_chunks()
    tokens = category_tokens(categories, _MIN_TOKEN_COUNT), feature_tokens(items["features"], _MIN_TOKEN_COUNT)
    return Catalogue(
        items=Vocabulary(items["item_id"].combine_chunks()),
        titles=items["title"].combine_chunks(),
        categories=categories,
        published=items["published"].to_numpy(),
        available=items["available"].to_numpy(),
        listed=items["listed"].to_numpy(),
        first_logged=items["first_logged"].to_numpy(),
        tokens=np.hstack(tokens),
        attributes=items["attributes"].combine_chunks() if is_today else None,
    )
