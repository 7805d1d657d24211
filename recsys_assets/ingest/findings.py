"""What a user should know about the loaded tables, in sentences."""

from duckdb import DuckDBPyConnection

from recsys_assets.ingest.load import Loaded
from recsys_assets.ingest.sql import one_row, one_value
from recsys_assets.ratings import RatingScale
from recsys_assets.settings.input import InputSettings, Kind


def describe(db: DuckDBPyConnection, kind: Kind, loaded: Loaded, settings: InputSettings) -> list[str]:
    lines = [
        f"{loaded.read:,} rows read = {loaded.kept:,} kept + {loaded.rejected:,} rejected + "
        f"{loaded.duplicates:,} duplicates"
    ]
    rejected = db.execute(
        """select reason, count(*), arg_min((file, line, value), (file, line)) from rejected_rows where kind = ?
        group by reason order by 2 desc, 1""",
        [kind],
    ).fetchall()
    for reason, count, (file, line, value) in rejected:
        lines.append(f"  {count:,} x {reason}, first in {file}, line {line}" + (f" ({value!r})" if value else ""))
    if kind == "events":
        return lines + _log(db, settings)
    if kind == "items":
        counts = one_row(
            db, "select count(title), count(description), count(categories), sum((not available)::int) from items"
        )
        lines.append(
            "{:,} with a title, {:,} with a description, {:,} with categories, {:,} unavailable".format(
                *(n or 0 for n in counts)
            )
        )
        lines += _why_unavailable(db)
    return lines + _coverage(db, kind)


def _why_unavailable(db: DuckDBPyConnection) -> list[str]:
    reasons = db.execute("""
        select name || ' is ' || array_to_string(list_sort(list(distinct left(value, 40)))[:3], ' or '),
            count(distinct item_id)
        from unavailable_items group by name
        union all
        select 'left out of the complete catalogue', count(*) from items
        where exists (from delivered_items) and item_id not in (select item_id from delivered_items)
        order by 2 desc, 1""").fetchall()
    return [f"  {count:,} x {reason}" for reason, count in reasons if count]


def _log(db: DuckDBPyConnection, settings: InputSettings) -> list[str]:
    users, items, first, last, lowest = one_row(
        db,
        """select count(distinct user_id), count(distinct item_id), min(timestamp), max(timestamp),
        min(rating) from events""",
    )
    types = db.execute("""
        select case when engaged then 'engaged' when negative then 'negative' when event = 'impression' then 'shown'
            else 'ignored' end as meaning,
            count(*), list_sort(list(distinct event) filter (event <> 'impression'))
        from events group by meaning order by 2 desc, 1""").fetchall()
    lines = [
        f"{users:,} users, {items:,} items",
        ", ".join(f"{n:,} {meaning}" + (f" ({', '.join(names)})" if names else "") for meaning, n, names in types),
        f"From {first:%Y-%m-%d %H:%M:%S} to {last:%Y-%m-%d %H:%M:%S} UTC"
        if first
        else "No times, so the split for evaluation is random. If there are some, set input.events.timestamp.",
    ]
    if anonymous := one_value(db, "select count(*) from events where user_id is null"):
        lines.append(f"{anonymous:,} events are anonymous, and count only towards popularity.")
    if sessions := one_value(db, "select count(distinct user_id) from events where starts_with(user_id, 'session:')"):
        lines[0] = f"{users - sessions:,} users and {sessions:,} anonymous sessions, {items:,} items"
    if lowest is not None:
        lines.append(_ratings(db, settings))
    if lowest is None and settings.min_rating is not None:
        lines.append("input.min_rating is set, but the log has no ratings. Set input.events.rating.")
    rounded, example = one_row(
        db,
        r"""select count(*), min(id) from (select user_id as id from events union select item_id from events)
        where regexp_full_match(id, '\d([.,]\d+)?[eE]\+\d\d|\d+\.0')""",
    )
    if rounded:
        lines.append(f"{rounded:,} ids such as {example} look rewritten as decimal numbers. Export ids as text.")
    if described := one_value(db, "select count(distinct item_id) from logged_items"):
        lines.append(f"The log itself describes {described:,} items.")
    return lines


def _ratings(db: DuckDBPyConnection, settings: InputSettings) -> str:
    scale = RatingScale.of(db)
    if scale is None:
        return "The ratings are all alike, so they say nothing about taste."
    limit = scale.dislike_below if settings.min_rating is None else settings.min_rating
    count, highest = one_row(db, "select count(*), max(rating) from events where rating < ?", limit)
    dislikes = f"The {count:,} of {highest:g} or less count as dislikes" if count else "None is a dislike"
    return f"Ratings are on a scale from {scale.low:g} to {scale.high:g}. {dislikes}; input.min_rating changes that."


def _coverage(db: DuckDBPyConnection, kind: Kind) -> list[str]:
    noun, table = ("item", "listed_items") if kind == "items" else ("user", "users")
    total, found, example = one_row(
        db,
        f"""select count(*), count(listed.{noun}_id), min(events.{noun}_id) filter (listed.{noun}_id is null)
        from events left join {table} listed on events.{noun}_id = listed.{noun}_id
        where events.{noun}_id is not null""",
    )
    if not total:
        return []
    lines = [f"{found:,} of {total:,} events ({found / total:.0%}) find their {noun}"]
    if found < total / 2:
        listed = one_value(db, f"select min({noun}_id) from {table}")
        lines.append(f"The log has ids such as {example!r}, and this table {listed!r}. Are they the same kind of id?")
    return lines
