"""The team's own tables."""

import dagster as dg
import duckdb
import pandas as pd

from shops.simulated import DATA, DAYS, USERS, orders


@dg.asset(partitions_def=dg.DailyPartitionsDefinition(start_date=DAYS[0], end_date="2024-03-09"))
def book_orders(context: dg.AssetExecutionContext) -> pd.DataFrame:
    return orders("book", context.partition_key)


@dg.asset(kinds={"duckdb"})
def game_orders() -> None:
    """As with a dbt model, the rows are in a database and no IO manager has them."""
    with duckdb.connect(DATA / "shops.duckdb") as db:
        db.register("simulated", pd.concat(orders("game", day) for day in DAYS))
        db.execute("create or replace table game_orders as from simulated")


@dg.asset
def users() -> pd.DataFrame:
    return pd.DataFrame({"user_id": [f"user-{user}" for user in range(USERS)], "country": ["NL", "FR"] * (USERS // 2)})
