"""Adding a sheet of items or users to the warehouse. Later sheets update the rows and columns that they have."""

from duckdb import DuckDBPyConnection

from recsys_assets.ingest.formats.parquet import naming_damage
from recsys_assets.ingest.item_column import check_ids_meet
from recsys_assets.ingest.matched import Columns
from recsys_assets.ingest.names import IDS, ITEM_TEXT
from recsys_assets.ingest.sql import literals, one_row, one_value
from recsys_assets.ingest.staging import Counts, Fault, clean, id_faults, reject_rest, stage
from recsys_assets.ingest.times import time_sql
from recsys_assets.ingest.values import categories_sql, is_nothing, prose_sql
from recsys_assets.settings.input import InputSettings


def add_listing(db: DuckDBPyConnection, columns: Columns, batch: str, settings: InputSettings) -> Counts:
    with naming_damage(columns.sheet.file):
        return _add_listing(db, columns, batch, settings)


def _add_listing(db: DuckDBPyConnection, columns: Columns, batch: str, settings: InputSettings) -> Counts:
    kind, roles = columns.sheet.file.kind, columns.roles
    (key,), table = IDS[kind], "listed_items" if kind == "items" else "users"
    stage(db, columns)
    values = {key: f"staged.{key}", "features": "staged.features"} | item_text_sql(db, columns, settings)
    faults = id_faults(columns)
    if "published" in roles:
        values["published"] = time_sql(db, columns, "published", settings)
        # An odd date is no reason to lose the item's text.
        odd = f"select count(*) from staged where not {is_nothing('published')} and {values['published']} is null"
        if count := one_value(db, odd):
            columns.notes.append(f"{count:,} values of {columns.label(roles['published'])} are not dates: left empty.")
    if "available" in roles:
        values |= {"available": "len(staged.reasons) = 0", "reasons": "staged.reasons"}
        advice = 'Set input.items.available to the right column, an expression, or "".'
        faults.append(Fault("available is not true or false", "raw_available is not null", "available", advice))
    clean(db, values, faults)

    db.execute(
        f"create or replace temp table sheet_good as select {', '.join(values)} from cleaned where __reason is null"
    )
    good, kept = one_row(db, f"select count(*), count(distinct {key}) from sheet_good")
    rejected = reject_rest(db, columns, faults, batch, settings, good)
    if kind == "items":
        check_ids_meet(columns)
        _note_delivery(db, columns, settings.items.complete)
        _note_reasons(db, columns, is_whole_answer=settings.items.complete or settings.items.available is not None)
    merged = {name: _merged(name) for name in values if name not in (key, "reasons")}
    other_features = f"""map_from_entries(list_filter(
        map_entries({table}.features), lambda entry: entry.key not in {literals(columns.features)}))"""
    updates = {name: f"new.{name}" for name in merged}
    if "available" in roles:
        updates["available"] = "new.item_id not in (select item_id from unavailable_items)"
    updates["features"] = f"map_from_entries(list_sort(map_entries(map_concat({other_features}, new.features))))"
    db.execute(f"""
        create or replace temp table sheet_good as
        select {key}, {", ".join(f"{sql} as {name}" for name, sql in merged.items())} from sheet_good group by {key}""")
    db.execute(f"""
        update {table} set {", ".join(f"{name} = {sql}" for name, sql in updates.items())}
        from sheet_good new where {table}.{key} = new.{key}""")
    db.execute(f"insert into {table} by name from sheet_good anti join {table} using ({key})")
    return Counts(good + rejected, kept, rejected, good - kept)


def _note_reasons(db: DuckDBPyConnection, columns: Columns, is_whole_answer: bool) -> None:
    """Each column answers for itself, so that a file of stock counts doesn't publish a draft."""
    if "available" not in columns.roles:
        return
    overrules = is_whole_answer or columns.roles["available"].name.lower() == "available"
    restated = "true" if overrules else f"name in {literals(columns.roles['available'].name.split(', '))}"
    db.execute(f"delete from unavailable_items where {restated} and item_id in (select item_id from sheet_good)")
    db.execute(
        "insert into unavailable_items select distinct item_id, unnest(reasons, recursive := true) from sheet_good"
    )


def _note_delivery(db: DuckDBPyConnection, columns: Columns, is_complete: bool) -> None:
    """Keep the ids of the latest complete catalogue. Files with other names and no item in common are parts of one."""
    name = columns.sheet.file.name
    if not is_complete and not one_value(db, "select true from delivered_items limit 1"):
        return
    repeats = "select true from delivered_items where file = ? or item_id in (select item_id from sheet_good) limit 1"
    if is_complete and one_value(db, "select true from sheet_good limit 1") and one_value(db, repeats, name):
        db.execute("delete from delivered_items")
    db.execute("insert into delivered_items select distinct item_id, ? from sheet_good", [name])


def item_text_sql(db: DuckDBPyConnection, columns: Columns, settings: InputSettings) -> dict[str, str]:
    return {
        role: categories_sql(db, columns, settings) if role == "categories" else prose_sql(db, role)
        for role in ITEM_TEXT
        if role in columns.roles
    }


def combine_items(db: DuckDBPyConnection) -> None:
    """`items` is the catalogue, with text from the log where the catalogue has none."""
    commonest = ", ".join(f"arg_max({role}, (times, {role})) as {role}" for role in ITEM_TEXT)
    db.execute("delete from items")
    db.execute(f"""
        insert into items
        select item_id, {", ".join(f"coalesce(listed.{role}, logged.{role})" for role in ITEM_TEXT)},
            published, coalesce(available, true), coalesce(features, map())
        from listed_items listed full join (
            select item_id, {commonest} from (select * replace (sum(times) as times) from logged_items group by all)
            group by item_id) logged using (item_id)
        order by item_id""")
    if one_value(db, "select true from delivered_items limit 1"):
        db.execute("""
            insert into items by name
            select distinct item_id, map() as features from events anti join items using (item_id)""")
        db.execute("update items set available = false where item_id not in (select item_id from delivered_items)")


def _merged(name: str) -> str:
    """One value from the rows that share an id, whatever their order."""
    if name == "categories":  # some exports have one row for each category
        return """if(count(distinct categories) > 1,
            list_sort(list_distinct(flatten(list(categories)))), any_value(categories))"""
    if name in ("published", "available"):
        return f"min({name})"
    return f"arg_max({name}, (strlen({name}::text), {name}::text))"
