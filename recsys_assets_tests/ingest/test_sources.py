import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from recsys_assets.errors import RecsysError
from recsys_assets.ingest.raw import keep

LOG = {"user_id": ["007", "7"], "item_id": ["a", "b"]}
PAIRS = [("007", "a"), ("7", "b")]


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_tables_from_python(warehouse, table):
    warehouse.add(table(LOG))
    assert warehouse.rows("user_id, item_id") == PAIRS
    assert keep(table(LOG), "events", warehouse.raw, warehouse.settings()) == []


def test_pandas_ids_that_are_floats_or_mixed(warehouse):
    warehouse.add(pd.DataFrame({"CustomerID": [17850.0, None, 3.0], "StockCode": [7, 8, "A7"]}), "max_rejected = 0.5")
    assert warehouse.rows("user_id, item_id") == [("17850", "7"), ("3", "A7")]


def test_float_ids_that_have_lost_digits_are_refused(warehouse):
    with pytest.raises(RecsysError, match="user_id lost digits"):
        warehouse.add(pd.DataFrame({"user": [float(10**19 + 1)], "item": ["a"]}))


@pytest.mark.parametrize("form", ["{}", "{}/**/*.csv", "file://{}", "file://{}/*.csv"])
def test_folders_globs_and_urls(warehouse, form):
    warehouse.file("logs/1.csv", "user,item\n007,a\n")
    warehouse.file("logs/later/2.csv", "item,user\nb,7\n")
    for junk in ("_SUCCESS", ".3.csv", "README.md", "4.csv.part"):
        warehouse.file(f"logs/{junk}", "not data")
    warehouse.add(form.format(warehouse.folder / "logs"))
    assert warehouse.rows("user_id, item_id") == PAIRS


def test_a_file_given_by_name_is_read_whatever_its_name(warehouse):
    assert warehouse.send("user,item\n1,a\n", name=".export.tmp").rows == 1


def test_partition_folders_are_columns(warehouse):
    for event in ("click", "impression"):
        warehouse.file(f"logs/event={event}/part-0.csv", "user,item\n1,a\n")
    warehouse.add(warehouse.folder / "logs")
    assert warehouse.rows("event, engaged") == [("click", True), ("impression", False)]


@pytest.mark.parametrize("what", ["orders", "main.orders", "select * from orders where user_id::int > 0"])
def test_a_table_or_query_in_duckdb(warehouse, what):
    with duckdb.connect(warehouse.folder / "shop.duckdb") as shop:
        shop.execute(f"create table orders as select '007' as user_id, {'9' * 25}::hugeint as item_id")
    warehouse.add(f"{warehouse.folder}/shop.duckdb::{what}")
    assert warehouse.rows("user_id, item_id") == [("007", "9" * 25)]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("nope.csv", "no such file"),
        ("*.nope", "no data files"),
        ("a.duckdb", "::TABLE"),
        ("a.duckdb::t", "Check the path"),
    ],
)
def test_a_source_that_is_not_there(warehouse, source, message):
    with pytest.raises(RecsysError, match=message):
        warehouse.add(f"{warehouse.folder}/{source}")
    assert not warehouse.raw.exists()
