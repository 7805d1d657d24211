"""The columns of items and users that past rows may read.

A catalogue gives today's values, and a model reads them on every row of the log. That is harmless for a brand, but
total sales would tell last month's rows what sold since. `leakage` decides which columns the log may have caused, and
those are left out. The others have the values that were known at the time.
"""

from duckdb import ConstantExpression, DuckDBPyConnection, DuckDBPyRelation

from recsys_assets.dataset.leakage import Entity, has_changes, leaking_columns


def usable_features(db: DuckDBPyConnection, kind: Entity, before: int | None = None) -> DuckDBPyRelation:
    """Each row of `items` or `users`, as its id and the `features` that a log ending `before` a time may use.

    The time is in seconds since the epoch. It sets the values, and never which columns there are.
    """
    leaking = ", ".join(str(ConstantExpression(name)) for name in leaking_columns(db, kind))
    entries, source = "map_entries(features)", f"{kind}s"
    if before is not None and has_changes(db, kind):
        # A load that came after the last event is known now, also if later events have been dropped since.
        source += f""" left join (
            select {kind}_id, map(list(name), list(previous)) as earlier from (
                select {kind}_id, name, arg_min_null(previous, number) as previous from {kind}_changes
                where log_end is not null and epoch(least(log_end, (select max(timestamp) from events))) >= {before:d}
                group by {kind}_id, name)
            group by {kind}_id) using ({kind}_id)"""
        entries = "list_sort(map_entries(map_concat(features, coalesce(earlier, map()))))"
    is_usable = f"entry.value is not null and entry.key not in [{leaking}]::text[]"
    features = f"map_from_entries(list_filter({entries}, lambda entry: {is_usable}))"
    return db.sql(f"select {kind}_id, {features} as features from {source}")
