import csv
import io
import tomllib

import pyarrow.parquet as pq
import pytest

from recsys_assets.errors import RecsysError
from recsys_assets.ingest.check import check
from recsys_assets.ingest.starter import starter_settings
from recsys_assets.settings.input import InputSettings

ROWS = [f"u{n % 4},i{n},1711377000,phone\n" for n in range(30)]
HEADER = "userId,movieId,ts,device\n"
AWKWARD = ["'); drop table events; --", 'a "b", c', "<b>&amp;</b>", "=1+1", "{x} $1 ? %s \\", "__line", "*"]


def test_the_report_says_what_was_understood(warehouse):
    log = warehouse.file("log.csv", HEADER + "".join(ROWS) + ROWS[0] + "u1,i1,soon,\n")
    report = str(check([log], warehouse.file("apps.csv", "id,name\ni1,Go\n"), None, InputSettings()))
    for fact in (
        "item_id      <- movieId",
        "not used     :  device",
        "32 rows read = 30 kept + 1 rejected + 1 duplicates",
        "1 x unreadable time, first in log.csv, line 33 ('soon')",
        "4 users, 30 items",
        "From 2024-03-25 14:30:00",
        "1 of 30 events (3%) find their item",
    ):
        assert fact in report


def test_a_log_without_times_is_said_to_split_at_random(warehouse):
    assert "random" in str(check([warehouse.file("log.csv", "user,item\n1,a\n")], None, None, InputSettings()))


def test_a_catalogue_can_be_checked_alone(warehouse):
    assert "1 with a title" in str(check([], warehouse.file("apps.csv", "id,name\na,Go\n"), None, InputSettings()))
    with pytest.raises(RecsysError, match="no item_id column"):
        check([], warehouse.file("apps.csv", "code,name\na,Go\n"), None, InputSettings())


def test_clean_events_do_not_depend_on_files_or_their_order(warehouse):
    whole = [warehouse.file("all.csv", HEADER + "".join(ROWS))]
    parts = [warehouse.file(f"{n}.csv", HEADER + "".join(rows)) for n, rows in enumerate([ROWS[:9:-1], ROWS[:20]])]
    for name, sources in (("whole", whole), ("parts", parts)):
        check(sources, None, None, InputSettings(), warehouse.folder / f"{name}.csv")
    assert (warehouse.folder / "whole.csv").read_text() == (warehouse.folder / "parts.csv").read_text()


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_clean_events_read_back_the_same(warehouse, suffix):
    out = warehouse.folder / f"clean{suffix}"
    first = warehouse.send(HEADER + "".join(ROWS))
    check([warehouse.folder / "events.csv"], None, None, InputSettings(), out)
    again = warehouse.add(out)
    assert (again.duplicates, again.version) == (30, first.version)


@pytest.mark.parametrize("text", AWKWARD)
def test_awkward_text_stays_text(warehouse, text):
    csv.writer(content := io.StringIO()).writerows([["user_id", "item_id", "title", text], [text] * 4])
    log = warehouse.file(f"[{text.replace('/', '')}].csv", content.getvalue())
    settings = InputSettings(events={"features": [text], "where": "user_id is not null"})
    checked = check([log], log, log, settings, warehouse.folder / "clean.parquet")
    (event,) = pq.read_table(warehouse.folder / "clean.parquet").to_pylist()
    assert (event["user_id"], event["item_id"], event["features"]) == (text, text, [(text, text)])
    assert log.name in str(checked)
    assert InputSettings(**tomllib.loads(starter_settings(checked))["input"]) == settings
    warehouse.add(log, kind="items")
    assert warehouse.rows("item_id, title, features", "items") == [(text, text, {"user_id": text, text: text})]


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_clean_tables_keep_their_meaning_without_the_settings(warehouse, suffix):
    toml = 'timezone = "Asia/Tokyo"\nmin_rating = 3\nevent_types = {zap = "negative", peek = "ignore"}'
    rows = ["u,a,zap,,A", "u,b,peek,,A", "u,c,rate,1,B", "u,d,rate,5,B", *["guest,d,buy,,"] * 13]
    log = "user,item,event,rating,order_id,date\n" + "".join(f"{row},2024-03-01 10:00\n" for row in rows)
    first = warehouse.send(log, toml), warehouse.send("id,name,tags,price,stock\na,Go,x|y,$9,0\n", toml, "items")
    events, items = (warehouse.folder / f"clean-{name}{suffix}" for name in ("events", "items"))
    files = [warehouse.folder / "events.csv"], warehouse.folder / "items.csv"
    report = check(*files, None, warehouse.settings(toml), events, items_out=items)
    assert "13 events are anonymous" in str(report) and "1 x stock is 0" in str(report)
    again = check([events], items, None, InputSettings()).tables
    assert [again[kind].loaded.version for kind in ("events", "items")] == [table.version for table in first]


def test_the_report_gives_the_rating_scale(warehouse):
    log = warehouse.file("log.csv", "user,item,rating\n" + "".join(f"u,i{n},{n / 2}\n" for n in range(1, 11)))
    assert "from 0.5 to 5. The 4 of 2 or less count as dislikes" in str(check([log], None, None, InputSettings()))


def test_the_starter_file_keeps_choices_and_shows_what_was_found(warehouse):
    settings = warehouse.settings("min_rating = 4\nevents.user_id = {sql = 'upper(userId)'}\nitems.quote = ''")
    text = starter_settings(check([warehouse.file("log.csv", HEADER + ROWS[0])], None, None, settings))
    assert InputSettings(**tomllib.loads(text)["input"]) == settings
    assert '# item_id = "movieId"' in text
