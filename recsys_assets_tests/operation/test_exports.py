from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recsys_assets.home import Home
from recsys_assets.operation.exports import scrub_exports
from recsys_assets.output import write_table
from recsys_assets_tests.support import traced_peak

ROWS = 70_000


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".jsonl"])
def test_a_user_is_taken_out_of_a_long_export_without_holding_it(tmp_path, suffix):
    rows, path = np.arange(ROWS), tmp_path / f"lists{suffix}"
    write_table(pa.table({"user_id": [f"u{row % 7}" for row in rows], "item_id": rows, "score": rows / 2}), path)
    assert scrub_exports(Home(tmp_path), "u7") == 0
    assert traced_peak(lambda: scrub_exports(Home(tmp_path), "u3")) < 1e6
    with duckdb.connect() as db:
        left = db.sql(f"select item_id from '{path}'").fetchnumpy()["item_id"]
    assert left.tolist() == rows[rows % 7 != 3].tolist()


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".jsonl"])
def test_clean_events_are_scrubbed_too_and_other_rows_stay_as_they_were_written(tmp_path, suffix):
    events = pa.table({"user_id": ["=gone", "kept", None], "item_id": ["a", "b;=c\nd", "e"]})
    write_table(events, tmp_path / f"clean{suffix}")
    assert scrub_exports(Home(tmp_path), "=gone") == 1
    write_table(events[1:], tmp_path / f"wanted{suffix}")
    read = pq.read_table if suffix == ".parquet" else Path.read_bytes
    assert read(tmp_path / f"clean{suffix}") == read(tmp_path / f"wanted{suffix}")
