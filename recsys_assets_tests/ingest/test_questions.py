from datetime import UTC, datetime

import duckdb
import pyarrow as pa
import pytest

from recsys_assets.errors import RecsysError
from recsys_assets.ingest.questions import read_questions


def test_parquet_rows_keep_their_order_types_and_repeats(warehouse):
    time = datetime(2024, 3, 1, 10, tzinfo=UTC)
    table = pa.table(
        {"user_id": [9, 1, 9], "item_id": ["b", "a", "b"], "timestamp": [time, None, time], "event": [7] * 3}
    )
    questions = read_questions(table, warehouse.settings())
    assert questions.table == table
    assert questions.clean.to_pydict() == {
        "user_id": ["9", "1", "9"],
        "item_id": ["b", "a", "b"],
        "timestamp": [datetime(2024, 3, 1, 10), None, datetime(2024, 3, 1, 10)],
        "features": [[], [], []],
    }


@pytest.mark.parametrize(
    ("content", "toml"),
    [
        ("device,item_id,user_id\ntv,a,007\n\n", ""),
        ("device,item_id,user_id\ntv,a,007\n", "events.user_id = 1\nevents.item_id = 2\nevents.separator = ';'"),
        ("device,item,who\ntv,a,007\n", "events.user_id = 'who'\nevents.timestamp = 'at'\nevents.where = 'false'"),
    ],
)
def test_questions_use_our_names_or_the_log_s(warehouse, content, toml):
    questions = read_questions(
        warehouse.file("q.csv", content), warehouse.settings(f"events.features = ['device']\n{toml}")
    )
    assert list(questions.table.to_pylist()[0].values()) == ["tv", "a", "007"]
    assert questions.clean.to_pylist() == [
        {"user_id": "007", "item_id": "a", "timestamp": None, "features": [("device", "tv")]}
    ]


@pytest.mark.parametrize(
    ("row", "message"), [("1,,", "no item_id"), ("1,a,soon", "unreadable time"), ("1", "has fewer")]
)
def test_a_bad_row_is_an_error_that_names_its_line(warehouse, row, message):
    with pytest.raises(RecsysError, match=f"q.csv, line 3: {message}"):
        read_questions(warehouse.file("q.csv", f"user_id,item_id,timestamp\n1,a,\n{row}\n"), warehouse.settings())


@pytest.mark.parametrize("name", ["q.csv", "q.parquet"])
def test_the_rows_stay_on_disk(warehouse, tmp_path, name):
    rows = duckdb.sql("select range as user_id, range % 7 as item_id from range(300000)")
    (rows.to_csv if name.endswith("csv") else rows.to_parquet)(str(tmp_path / name))
    before = pa.total_allocated_bytes()
    questions = read_questions(tmp_path / name, warehouse.settings())
    assert pa.total_allocated_bytes() - before < 100_000
    for table in (questions.table, questions.clean):
        assert table.num_rows == 300_000 and table["user_id"].cast(pa.int64())[-1].as_py() == 299_999
