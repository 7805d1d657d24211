import shutil

import duckdb
import pytest

from recsys_assets.errors import RecsysError
from recsys_assets.ingest import holding, layouts, ledger
from recsys_assets.ingest.load import Intake, load_table

KINDS = ("events", "items", "users")
NEW_LAYOUT = 'timezone = "Europe/Paris"\nevents.user_id = "who"'


def day(number, user="user"):
    return f"{user},item,time\nalice-{number},i{number},2024-03-{number:02} 10:00:01\n"


def load(warehouse, toml=""):
    settings = warehouse.settings(toml)
    return [load_table(warehouse.db, warehouse.raw, kind, settings, Intake(screened=True)) for kind in KINDS]


def state(warehouse):
    tables = [warehouse.rows("*", table) for table in (*KINDS, "item_changes", "user_changes")]
    return tables, holding.listing(warehouse.db), holding.reading(warehouse.db)


@pytest.fixture
def busy(warehouse):
    """Every file has been overwritten, and batches are in every state."""
    for number, listing in enumerate(["i1,1,5\ni2,1,6\ni3,1,7", "i2,0,6", "i1,1,4"], 1):
        warehouse.file("raw/events/export.csv", day(number))
        warehouse.file("raw/items/catalogue.csv", f"id,available,price\n{listing}\n")
        warehouse.file("raw/users/users.csv", f"id,age\nalice-1,{number}\n")
        load(warehouse)
    warehouse.file("raw/events/wrong.csv", day(4))
    warehouse.file("raw/events/broken.csv", "alice-5,i5\nalice-6,i6\n")
    load(warehouse)
    holding.drop(warehouse.db, warehouse.raw, "wrong.csv")
    warehouse.file("raw/events/export.csv", day(7, user="who"))
    load(warehouse, NEW_LAYOUT)
    return warehouse


def test_the_raw_folder_is_enough_to_rebuild_every_table(busy):
    before, versions = state(busy), [loaded.version for loaded in load(busy, NEW_LAYOUT)]
    assert busy.values("item_id") == ["i1", "i2", "i3", "i7"]
    assert busy.rows("item_id, available", "items") == [("i1", True), ("i2", False), ("i3", True)]
    busy.raw = shutil.copytree(busy.raw, busy.folder / "moved", copy_function=shutil.copyfile)
    with duckdb.connect() as busy.db:
        assert [loaded.version for loaded in load(busy, NEW_LAYOUT)] == versions
        assert state(busy) == before
    assert layouts.last_used(busy.raw) == {"input.timezone": "Europe/Paris", "input.events.user_id": "who"}


def test_a_batch_can_be_released_while_the_warehouse_is_gone(busy):
    with duckdb.connect() as busy.db:
        holding.release(busy.db, busy.raw, "wrong.csv")
        load(busy, NEW_LAYOUT)
        assert busy.values("item_id") == ["i1", "i2", "i3", "i4", "i7"]


def test_a_warehouse_that_is_behind_the_ledger_catches_up(warehouse):
    warehouse.file("raw/events/export.csv", day(1))
    load(warehouse)
    behind = warehouse.db
    with duckdb.connect() as warehouse.db:
        for number in (2, 3):
            warehouse.file("raw/events/export.csv", day(number))
            load(warehouse)
    warehouse.db = behind
    assert load(warehouse)[0].rows == 3


@pytest.mark.parametrize("table", KINDS)
def test_a_table_that_someone_dropped_comes_back(busy, table):
    before = state(busy)
    busy.db.execute(f"drop table {table}")
    load(busy, NEW_LAYOUT)
    assert state(busy) == before


def test_a_damaged_ledger_is_written_again_or_else_named(busy):
    path = busy.raw / "events" / ledger.FILE
    whole = path.read_text()
    assert "alice" not in "".join(file.read_text() for file in busy.raw.glob(f"*/{ledger.FILE}"))
    path.write_text(whole[:100])
    load(busy, NEW_LAYOUT)
    assert path.read_text() == whole
    path.write_text("")
    with duckdb.connect() as busy.db, pytest.raises(RecsysError, match=r"ledger\.json is damaged"):
        load(busy, NEW_LAYOUT)


def test_bad_rows_that_were_accepted_once_do_not_stop_a_rebuild(warehouse):
    warehouse.send(day(1) + "bob,,2024-03-01 11:00:00\n", "max_rejected = 0.6")
    with duckdb.connect() as warehouse.db:
        assert warehouse.load().rows == 1


@pytest.mark.parametrize("how", ["corrected", "deleted", "sent again"])
def test_a_quarantine_ends_with_its_file(warehouse, how):
    def states():
        load(warehouse)
        return sorted(batch["state"] for batch in holding.listing(warehouse.db) if batch["file"] == "bad.csv")

    warehouse.send(day(1))
    bad = warehouse.file("raw/events/bad.csv", day(2, user="who"))
    assert states() == ["quarantined"]
    if how == "deleted":
        bad.unlink()
        assert states() == ["withdrawn"]
        warehouse.file("raw/events/bad.csv", day(2, user="who"))
        assert states() == ["quarantined"]
    else:
        warehouse.file("raw/events/bad.csv", day(2)) if how == "corrected" else warehouse.send(day(2), name="bad.csv")
        assert states() == ["loaded", "withdrawn"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("alice,i2,2024-03-02\nalice,i3,2024-03-02\n", "input.events"),
        ("user,item,time\nbob,i2,alice\n", "1 of 1 rows are bad"),
        ("user,item,time,event\nbob,i2,2024-03-02 10:00:00,alice\n", "unknown event type"),
        (b"user,item\nalice\xe9,i2\n", "input.events.encoding"),
    ],
)
def test_a_quarantine_reason_quotes_no_row(warehouse, content, cause):
    warehouse.send(day(1))
    warehouse.file("raw/events/bad.csv", content)
    load(warehouse)
    [reason] = warehouse.values("reason", "held_batches")
    assert cause in reason and "alice" not in reason
