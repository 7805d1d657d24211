import duckdb
import pytest

from recsys_assets.home import Home
from recsys_assets.operation.access import claim_warehouse

DAMAGE = {
    "none": lambda whole: whole,
    "emptied": lambda whole: b"",
    "header only": lambda whole: whole[:5000],
    "halved": lambda whole: whole[: len(whole) // 2],
    "overwritten inside": lambda whole: whole[:20_000] + b"x" * 100 + whole[20_100:],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_warehouse_is_replaced_and_a_sound_one_is_kept(tmp_path, damage):
    home = Home(tmp_path)
    with duckdb.connect(home.warehouse) as db:
        db.execute("create table events as select hash(range) as id, map {'a': 'b'} as features from range(200_000)")
    home.warehouse.write_bytes(DAMAGE[damage](home.warehouse.read_bytes()))
    claim_warehouse(home, verify=True)
    with duckdb.connect(home.warehouse) as db:
        assert db.sql("show tables").fetchall() == ([("events",)] if damage == "none" else [])
