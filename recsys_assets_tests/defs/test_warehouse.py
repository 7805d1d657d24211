import pytest

from recsys_assets.defs.project import Warehouse
from recsys_assets.home import Home
from recsys_assets.operation.access import claim_warehouse


def test_the_warehouse_keeps_to_memory_gb_and_spills_into_the_home(tmp_path):
    home = Home(tmp_path)
    with Warehouse(database=str(home.warehouse), memory_gb=0.25).connect() as db:
        db.execute("create temp table large as select hash(range) a, hash(range, 1) b from range(20_000_000)")
        [(used,)] = db.sql("select sum(memory_usage_bytes) from duckdb_memory()").fetchall()
        assert used == pytest.approx(0.25e9, rel=0.1)
        assert any(home.spill.iterdir())


def test_what_a_killed_run_spilled_is_cleared_away(tmp_path):
    home = Home(tmp_path)
    home.spill.mkdir()
    (home.spill / "duckdb_temp_storage-0.tmp").write_text("user-1")
    claim_warehouse(home)
    assert not home.spill.exists()
