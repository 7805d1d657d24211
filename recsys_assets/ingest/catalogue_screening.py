"""Checks on a catalogue or a user file. Each compares the table with what it was before the batch."""

from duckdb import DuckDBPyConnection

from recsys_assets.ingest.attribute_changes import BEFORE, TABLES
from recsys_assets.ingest.names import IDS, ITEM_TEXT, plain
from recsys_assets.ingest.sql import one_row, one_value
from recsys_assets.settings.input import Kind

_FEWEST_ROWS = 20
_MOST_ROWS = 50_000
_LEAST_AVAILABLE = 0.25  # of what was available before
_NEARLY_ALL = 0.9
_PRICES = ("price", "regularprice", "unitprice", "variantprice")


def fault_of(db: DuckDBPyConnection, kind: Kind) -> str | None:
    """Why the batch, which is in the table but not committed, looks broken."""
    if kind == "items":
        return delisting(db, TABLES[kind]) or _columns(db, kind) or _other_ids(db)
    return _columns(db, kind)


def delisting(db: DuckDBPyConnection, table: str) -> str | None:
    """Clearing out old stock is ordinary, as long as what users now engage with stays."""
    on_offer = "{0}.available and coalesce({0}.published <= timezone('UTC', now()), true)"
    before, after, demand_before, demand_after = one_row(
        db,
        f"""with logged as (
            select item_id, count(*) filter (engaged and coalesce(timestamp > last - interval 1 day, true)) as demand
            from events, (select max(timestamp) as last from events where engaged) group by item_id),
        known as (
            select coalesce(demand, 0) as demand, coalesce({on_offer.format("new")}, true) as now,
                coalesce({on_offer.format("old")}, logged.item_id is not null) as earlier
            from {table} new full join logged using (item_id) left join {BEFORE} old using (item_id))
        select count(*) filter (earlier), count(*) filter (now),
            coalesce(sum(demand) filter (earlier), 0), coalesce(sum(demand) filter (now), 0) from known""",
    )
    if after < _LEAST_AVAILABLE * before and demand_after <= _LEAST_AVAILABLE * demand_before:
        return f"Availability: it would leave {after:,} items to recommend, where there are {before:,}."
    return None


def _columns(db: DuckDBPyConnection, kind: Kind) -> str | None:
    """Columns that were emptied, set to one value, or shuffled among the ids."""
    (key,), text = IDS[kind], ITEM_TEXT if kind == "items" else ()
    entries = ", ".join(f"{{key: '{name}', value: {name}::text}}" for name in text)
    step = 1 + one_value(db, f"select count(*) from {BEFORE}") // _MOST_ROWS
    sampled = f"where hash({key}) % {step} = 0"

    def cells(table: str) -> str:
        return f"select {key}, unnest(map_entries(features) || [{entries}], recursive := true) from {table} {sampled}"

    found = db.execute(f"""
        with pairs as (
            select key as name, hash(old.value) as old, if(new.value is null, null, hash(new.value)) as new
            from ({cells(BEFORE)}) old left join ({cells(TABLES[kind])}) new using ({key}, key)
            where old.value is not null),
        shares as (
            select name, old, count(*) / sum(count(*)) over (partition by name) as share from pairs group by name, old)
        select name, count(*) / (select count(*) from {BEFORE} {sampled}), count(new) / count(*),
            count(distinct pairs.old), count(distinct new), avg((pairs.old is not distinct from new)::int),
            avg(coalesce(share, 0)), count(share) / count(*)
        from pairs left join (select name, old as new, share from shares) using (name, new)
        group by name having count(*) >= {_FEWEST_ROWS} order by name""").fetchall()
    faults = {}
    for name, filled, kept, values_before, values, unchanged, by_chance, familiar in found:
        if kept < 1 - _NEARLY_ALL and (filled >= _NEARLY_ALL or name in text):
            faults[name] = "empties"
        elif values == 1 and values_before > 1 and by_chance < _NEARLY_ALL and filled >= _NEARLY_ALL:
            faults[name] = "puts one value in"
        elif name == "title" and values < (1 - _NEARLY_ALL) * values_before:
            faults[name] = "repeats a few values in"
        elif familiar >= _NEARLY_ALL and unchanged < by_chance + (1 - by_chance) / 4 and values > 1:
            faults[name] = "shuffles"
    # One feature may rightly be reset or reordered, such as a discount or a rank. Text, or most features, may not.
    # Prices may all change, but not vanish.
    features = [name for name, *_ in found if name not in text]
    broken = [name for name in faults if name in text]
    if not broken and (
        lost := [fault for name, fault in faults.items() if plain(name) in _PRICES and fault != "shuffles"]
    ):
        return f"Content: it {lost[0]} the price column."
    if not broken and len(faults) > len(features) / 2 and (kind == "users" or len(faults) > 1):
        broken = list(faults)
    if not broken:
        return None
    what = f"the {broken[0]} column" if broken[0] in text else f"{len(broken)} of {len(features)} feature columns"
    return f"Content: it {faults[broken[0]]} {what}."


def _other_ids(db: DuckDBPyConnection) -> str | None:
    """The same items under ids that no event uses would all be listed twice."""
    known, copies, used = one_row(
        db,
        f"""select (select count(title) from {BEFORE}), count(*),
            count(*) filter (item_id in (select item_id from events))
        from listed_items anti join {BEFORE} using (item_id) where title in (select title from {BEFORE})""",
    )
    if copies >= max(_FEWEST_ROWS, known / 2) and not used:
        return f"Ids: it repeats {copies:,} known titles under new item ids, which no event uses."
    return None
