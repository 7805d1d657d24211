"""Adding a sheet of events to the warehouse."""

from datetime import UTC, datetime, timedelta

from duckdb import DuckDBPyConnection

from recsys_assets.errors import RecsysError
from recsys_assets.ingest.catalogue import item_text_sql
from recsys_assets.ingest.duplicates import IDENTITY, insert_new
from recsys_assets.ingest.event_types import check_no_types_missed, check_views, event_lists
from recsys_assets.ingest.formats.parquet import naming_damage
from recsys_assets.ingest.item_column import remember_other_ids
from recsys_assets.ingest.matched import Columns
from recsys_assets.ingest.names import ITEM_TEXT
from recsys_assets.ingest.sql import literal, one_row, one_value
from recsys_assets.ingest.staging import Counts, Fault, clean, id_faults, reject_rest, stage
from recsys_assets.ingest.times import time_sql
from recsys_assets.ingest.user_column import update_log
from recsys_assets.ingest.values import flag_sql, is_nothing, number_sql
from recsys_assets.settings.input import InputSettings

_CLOCK_AHEAD = timedelta(days=2)  # more than any time zone explains
# Where a device's clock starts when it has lost the time: Unix's epoch, DOS's and GPS's, and the classic Mac's.
_CLOCK_STARTS = (("1969-12-31", "1970-03-01"), ("1979-12-31", "1980-01-08"), ("1903-12-31", "1904-01-03"))
_UNSET_CLOCK = "time from a clock that was not set"


def add_events(db: DuckDBPyConnection, columns: Columns, batch: str, settings: InputSettings) -> Counts:
    with naming_damage(columns.sheet.file):
        stage(db, columns)
        values, faults = _values(db, columns, settings)
        clean(db, values, faults)
        fields = {name: name for name in (*IDENTITY, "engaged", "negative", "features")} | {"batch": literal(batch)}
        if "in_request" in values:  # a list of impressions with no id of its own
            fields["request_id"] = "coalesce(request_id, if(in_request, md5(concat(user_id, '@', timestamp)), null))"
        selected = ", ".join(f"{sql} as {name}" for name, sql in fields.items())
        update_log(columns)
        remember_other_ids(columns)
        good, kept = insert_new(db, f"select {selected} from cleaned where __reason is null", batch, settings.timezone)
        rejected = reject_rest(db, columns, faults, batch, settings, good)
        _remember_item_text(db, columns, settings)
    return Counts(good + rejected, kept, rejected, good - kept)


def check_log(db: DuckDBPyConnection, settings: InputSettings) -> None:
    """Refuse a log that nothing can be learned from."""
    rows, engaged, timed, known = one_row(
        db, "select count(*), count(*) filter (engaged), count(timestamp), count(user_id) from events"
    )
    if not rows:
        raise RecsysError(
            "The log has no events. Give a file that has some, and check input.events.where if it is set."
        )
    if not engaged:
        raise RecsysError(
            f"None of the log's {rows:,} events is an engagement, such as a click or an install. "
            "Add those, or check input.event_types and input.min_rating."
        )
    if not known:
        raise RecsysError(
            f"All of the log's {rows:,} events are anonymous, so nothing can be personalised. "
            "Set input.events.user_id to a column of users or sessions."
        )
    if 0 < timed < rows:
        without, having = one_row(
            db,
            """select min(file) filter (timestamp is null), min(file) filter (timestamp is not null)
            from events join batches using (batch)""",
        )
        raise RecsysError(
            f"{having} has times but {without} has none, so their events can't be put in order. "
            'Give both a timestamp column, or set input.events.timestamp = "" to go without.'
        )
    check_views(db, settings)


def _values(db: DuckDBPyConnection, columns: Columns, settings: InputSettings) -> tuple[dict[str, str], list[Fault]]:
    roles = columns.roles
    values = {name: f"staged.{name}" for name in ("user_id", "item_id", "features")}
    values |= {"timestamp": "null::timestamp", "rating": "null::double", "weight": "null::double"}
    values |= {role: f"staged.{role}" if role in roles else "null::text" for role in ("request_id", "basket_id")}
    faults = id_faults(columns)
    if "timestamp" in roles and one_value(db, "select true from staged where timestamp is not null limit 1"):
        values["timestamp"] = time_sql(db, columns, "timestamp", settings)
        advice = "Set input.date_format, or input.events.timestamp to the right column."
        is_zero = "timestamp is null and try_cast(raw_timestamp as double) < 1e7"  # an epoch of early 1970
        faults += [
            Fault(_UNSET_CLOCK, is_zero, "timestamp", advice, is_stray=True),
            Fault("unreadable time", "timestamp is null and raw_timestamp is not null", "timestamp", advice),
            Fault("no time", "timestamp is null", "timestamp"),
            # Databases fill in a missing time as year 1, 1900 or 9999.
            Fault(
                "placeholder time", "timestamp not between '1901-01-01' and '2200-01-01'", "timestamp", is_stray=True
            ),
            *_impossible_times(db, values["timestamp"]),
        ]
    for role in ("rating", "weight"):
        if role in roles:
            values[role] = number_sql(db, columns, role, settings)
            values[f"no_{role}"] = is_nothing(role)
            advice = f'Set input.events.{role} to the right column, or to "".'
            faults.append(Fault(f"{role} is not a number", f"{role} is null and not no_{role}", role, advice))
    if "rating" in roles and settings.min_rating is None and (mark := _unrated_mark(db, columns, values["rating"])):
        values["no_rating"] += f" or {values['rating']} = {mark}"
        values["rating"] = f"nullif({values['rating']}, {mark})"
    values["event"], positive, negative = _event_sql(db, columns, faults, settings)
    if roles.keys() >= {"impressions", "item_id"}:
        values["in_request"] = "staged.in_request"
        values["event"] = f"if(was_listed, 'impression', {values['event']})"
        positive, negative = f"not was_listed and {positive}", f"not was_listed and {negative}"
    against = [f"{values['weight']} < 0"] if "weight" in roles else []
    if settings.min_rating is not None and "rating" in roles:
        against.append(f"{values['rating']} < {settings.min_rating}")
    if against:
        negative += f" or {positive} and ({' or '.join(against)})"
    if "negative" in roles:
        negative += f" or {flag_sql('negative')}"
    # Beside an event type, a quantity of 0 only says that the event was no sale.
    if "weight" in roles and not roles.keys() & {"event", "clicked"}:
        positive += f" and coalesce({values['weight']} <> 0, true)"
    negative = f"coalesce({negative}, false)"
    return values | {"engaged": f"coalesce({positive} and not {negative}, false)", "negative": negative}, faults


def _impossible_times(db: DuckDBPyConnection, time: str) -> list[Fault]:
    latest = f"{datetime.now(UTC) + _CLOCK_AHEAD:%Y-%m-%d %H:%M:%S}"
    advice = "Check the exporter's clock, the unit of the times, and input.date_format."
    faults = [Fault("time in the future", f"timestamp > '{latest}'", "timestamp", advice, is_stray=True)]
    # A log whose times only give an order lies wholly in the 1970s.
    recent = f"between '1990-01-01' and '{latest}' limit 1"
    if any(
        one_value(db, f"select true from {rows} {recent}")
        for rows in ("events where timestamp", f"staged where {time}")
    ):
        is_reset = " or ".join(f"timestamp between '{first}' and '{last}'" for first, last in _CLOCK_STARTS)
        faults.append(Fault(_UNSET_CLOCK, is_reset, "timestamp", advice, is_stray=True))
    return faults


def _unrated_mark(db: DuckDBPyConnection, columns: Columns, rating: str) -> str | None:
    """Some sites write 0 or -1 for an item that was read but not rated. A true 0 is as rare as other low ratings."""
    if not one_value(db, "select true from staged where rating in ('0', '0.0', '0,0', '-1', '-1.0', '-1,0') limit 1"):
        return None
    lowest, marked, low, steps, highest = one_row(
        db,
        f"""select min(value), arg_min(count, value), coalesce(sum(count) filter (value > 0 and value <= 2), 0),
        count(value), max(value) from (select {rating} as value, count(*) as count from staged group by 1)""",
    )
    if lowest not in (0, -1):
        return None
    reading = f"{lowest:g} in {columns.label(columns.roles['rating'])} as no rating."
    is_unrated = highest >= 5 and (lowest == -1 or (steps >= 4 and marked >= max(10, 3 * low)))
    # A small file can't show it, so it is read as the files before it were.
    if not is_unrated and not one_value(db, "select true from batches where contains(readings, ?) limit 1", reading):
        return None
    columns.notes.append(f"Read the {marked:,} values of {reading}")
    return f"{lowest:g}"


def _event_sql(
    db: DuckDBPyConnection, columns: Columns, faults: list[Fault], settings: InputSettings
) -> tuple[str, str, str]:
    """SQL for the event's name, for whether its type is positive, and for whether it is negative."""
    roles = columns.roles
    if "engaged" in roles and not settings.event_types:
        return "lower(staged.event)" if "event" in roles else "null::text", f"({flag_sql('engaged')})", "false"
    event, positive, negative = "null::text", "true", "false"
    has_clicks = "clicked" in roles or "item_id" not in roles
    if "event" in roles and one_value(db, "select true from staged where event is not null limit 1"):
        lists, name = event_lists(db, columns, settings), "lower(staged.event)"
        positive, negative = f"{name} in {lists['engaged']}", f"{name} in {lists['negative']}"
        # Only what was shown and not engaged with may be called an impression.
        event = f"""case when {name} in {lists["impression"]} then 'impression'
            when {name} = 'impression' then if({positive}, 'engaged', 'ignored') else {name} end"""
        faults.append(Fault("no event type", "event is null", "event"))
    elif not has_clicks and settings.events.event is None:
        check_no_types_missed(columns, settings)
    if has_clicks:
        clicked, shown = flag_sql("clicked"), f"coalesce({event}, 'impression') = 'impression'"
        event, positive = (
            f"""case when {negative} then {event} when not {clicked} then 'impression'
                when {clicked} then if({shown}, 'click', {event}) end""",
            f"{clicked} and ({shown} or {positive})",
        )
        role = "clicked" if "item_id" in roles else "impressions"
        advice = f'Set input.events.{role} to the right column, or to "".'
        faults.append(Fault("click is not 0 or 1", "event is null", role, advice))
    return event, positive, negative


def _remember_item_text(db: DuckDBPyConnection, columns: Columns, settings: InputSettings) -> None:
    """Keep each item's commonest text, for items that the catalogue doesn't describe."""
    roles = [role for role in ITEM_TEXT if role in columns.roles]
    if not roles:
        return
    db.execute(f"""
        create or replace temp table sheet_good as
        select item_id, {", ".join(roles)}, count(*) as times from staged where item_id is not null group by all""")
    db.execute("create or replace temp view staged as from sheet_good")
    texts = ", ".join(f"{sql} as {role}" for role, sql in item_text_sql(db, columns, settings).items())
    db.execute(f"insert into logged_items by name select item_id, times, {texts} from staged")
