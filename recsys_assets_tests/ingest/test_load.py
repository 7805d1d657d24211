import shutil

import pytest

from recsys_assets.errors import RecsysError
from recsys_assets.ingest.raw import keep


def days(*numbers, header="user,item,date,rating"):
    return header + "\n" + "".join(f"u,i{n},2024-03-{n:02},{n}\n" for n in numbers)


def files(warehouse):
    return {path: path.read_bytes() for path in warehouse.raw.rglob("*") if path.is_file()}


def test_repeats_and_overlaps_count_each_event_once(warehouse):
    first = warehouse.send(days(1, 2, 2))
    assert (first.read, first.kept, first.duplicates) == (3, 3, 0)
    assert keep(warehouse.file("again.csv", days(1, 2, 2)), "events", warehouse.raw, warehouse.settings()) == []
    assert warehouse.load().read == 0
    assert warehouse.send(days(2, 1)).version == first.version
    last = warehouse.send(days(2, 3))
    assert (last.read, last.kept, last.duplicates, last.rows) == (2, 1, 1, 4)
    assert last.version != first.version


def test_changed_settings_reread_files_that_were_overwritten_or_deleted(warehouse):
    warehouse.send(days(1))
    for day in (2, 3):
        warehouse.file("raw/events/export.csv", days(day))
        warehouse.load()
    for path in (warehouse.raw / "events").glob("*.csv"):
        path.unlink()
    warehouse.load(toml="min_rating = 2")
    assert warehouse.rows("item_id, engaged") == [("i1", False), ("i2", True), ("i3", True)]


def test_a_lost_copy_stops_a_reread_instead_of_losing_events(warehouse):
    warehouse.send(days(1))
    shutil.rmtree(warehouse.raw / "events")
    with pytest.raises(RecsysError, match="is gone"):
        warehouse.load(toml="min_rating = 1")
    assert warehouse.send(days(1), "min_rating = 1").rows == 1


def test_old_files_keep_their_layout_when_the_export_changes(warehouse, capsys):
    warehouse.send(days(1, 5), name="old.csv")
    warehouse.send(days(6, header="who,item,date,rating"), 'min_rating = 2\nevents.user_id = "who"')
    assert warehouse.rows("item_id, engaged") == [("i1", False), ("i5", True), ("i6", True)]
    assert "old.csv" in capsys.readouterr().err


def test_settings_that_suit_no_file_change_nothing(warehouse):
    before = warehouse.send(days(1))
    with pytest.raises(RecsysError, match='no column "usr"'):
        warehouse.load(toml='events.user_id = "usr"')
    assert warehouse.load().version == before.version


def test_too_many_bad_rows_change_nothing(warehouse):
    warehouse.send(days(1))
    warehouse.file("raw/events/good.csv", days(2))
    bad = warehouse.file("raw/events/bad.csv", days(3) + ",i,2024-03-01,1\n")
    before = files(warehouse)
    with pytest.raises(RecsysError, match=r"(?s)bad.csv: 1 of 2 rows.*5%.*no user_id, first on line 3"):
        warehouse.load()
    assert (warehouse.values("item_id"), warehouse.values("line", "rejected_rows")) == (["i1"], [])
    assert files(warehouse) == before
    bad.unlink()
    assert warehouse.load().rows == 2


def test_a_few_bad_rows_are_mentioned(warehouse, capsys):
    warehouse.send(days(*range(1, 33)))
    assert "1 of 32 rows were rejected" in capsys.readouterr().err
    assert warehouse.rows("line, reason, value", "rejected_rows") == [(33, "unreadable time", "2024-03-32")]


def test_files_with_and_without_times_do_not_mix(warehouse):
    warehouse.send(days(1))
    with pytest.raises(RecsysError, match=r"undated\.csv has none"):
        warehouse.send("user,item\n1,a\n", name="undated.csv")


def test_a_copied_raw_folder_has_nothing_new(warehouse):
    warehouse.send("id,title\na,Old\n", kind="items")
    warehouse.send("id,title\na,New\n", kind="items")
    warehouse.raw = shutil.copytree(warehouse.raw, warehouse.folder / "moved", copy_function=shutil.copyfile)
    assert warehouse.load("items").read == 0


@pytest.mark.parametrize(("name", "content"), [("a.csv", "user,item\n"), ("a.json", "[]")])
def test_an_empty_day_changes_nothing(warehouse, name, content):
    before = warehouse.send(days(1))
    assert warehouse.send(content, name=name).version == before.version


def test_tables_exist_without_files(warehouse):
    assert warehouse.load("items").rows == warehouse.load("users").rows == 0


def test_later_catalogues_update_only_the_rows_and_columns_they_have(warehouse):
    warehouse.send("id,name,price,size\na,Chess,1,big\nb,Go,2,\n", kind="items")
    warehouse.send("id,available,price\na,no,3\nc,,\n", kind="items")
    assert warehouse.rows("item_id, title, available, features", "items") == [
        ("a", "Chess", False, {"price": "3", "size": "big"}),
        ("b", "Go", True, {"price": "2"}),
        ("c", None, True, {}),
    ]


def test_a_catalogue_can_go_back_to_earlier_content(warehouse):
    listed, delisted = "id,available\na,1\n", "id,available\na,0\n"
    versions = [warehouse.send(content, kind="items").version for content in (listed, delisted, listed)]
    assert versions[0] == versions[2] != versions[1]
    assert warehouse.send(listed, kind="items").read == 0


@pytest.mark.parametrize("step", [1, -1])
def test_repeated_catalogue_rows_merge_in_any_order(warehouse, step):
    rows = ["a,Chess,Games,2020\n", "a,,Board,unknown\n", "a,Chess Pro,Games,\n"][::step]
    loaded = warehouse.send("id,title,category,published\n" + "".join(rows), kind="items")
    assert warehouse.rows("title, categories, year(published)", "items") == [("Chess Pro", ["Board", "Games"], 2020)]
    assert (loaded.read, loaded.kept, loaded.duplicates) == (3, 1, 2)


def test_users_extra_columns_are_features(warehouse):
    warehouse.send(",UserID,age\n0,007,30\n", kind="users")
    assert warehouse.rows("*", "users") == [("007", {"age": "30"})]
