"""Warehouses as an earlier, less careful reader left them: here, today's with the questions answered for it."""

import duckdb
import pytest

from recsys_assets.ingest import ledger
from recsys_assets.ingest.load import load_table
from recsys_assets.ingest.rereading import fit_to_reader
from recsys_assets.settings.root import Settings

CODED = "user,item,time,type\n" + "".join(f"u{n},i{n % 9},2024-03-01 10:{n:02}:07,{n % 3 + 1}\n" for n in range(60))
STOCK = "id,title,stock\na,Chess,0\nb,Go,4\n"


@pytest.mark.parametrize(("kind", "content", "role"), [("events", CODED, "event"), ("items", STOCK, "available")])
def test_a_batch_keeps_the_reading_that_it_had(warehouse, tmp_path, kind, content, role):
    with duckdb.connect(tmp_path / "earlier.duckdb") as warehouse.db:
        version = warehouse.send(content, f'{kind}.{role} = ""', kind).version
        found = ledger.in_warehouse(warehouse.db, kind)
    found.settings = found.loaded[0].settings = "{}"

    assert fit_to_reader(found, kind, warehouse.raw, tmp_path / "earlier.duckdb", Settings()) == {role: ""}
    found.write(warehouse.raw, kind)
    with duckdb.connect() as db:
        assert load_table(db, warehouse.raw, kind, warehouse.settings(f'{kind}.{role} = ""')).version == version
