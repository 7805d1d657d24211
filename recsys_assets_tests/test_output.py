import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recsys_assets.errors import RecsysError
from recsys_assets.output import write_table

IDS = ["007", "7", "NA", "1" * 20, "-5", "-x7_Q", "@ann", "+4512345678", 'a "b", c\nd', "Zoë"]
READERS = {
    ".csv": lambda path: list(csv.DictReader(path.read_text("utf-8").splitlines(keepends=True))),
    ".jsonl": lambda path: list(map(json.loads, path.read_text("utf-8").splitlines())),
    ".parquet": lambda path: pq.read_table(path).to_pylist(),
}


@pytest.mark.parametrize("suffix", READERS)
def test_ids_survive_as_typed(tmp_path, suffix):
    table = pa.table({"item_id": IDS, "score": [-1.5e20] * len(IDS)})
    out = tmp_path / f"out{suffix}"
    assert write_table(table.to_reader(max_chunksize=3), out) == len(IDS)
    assert [(row["item_id"], float(row["score"])) for row in READERS[suffix](out)] == [(id_, -1.5e20) for id_ in IDS]
    assert write_table(table.slice(0, 0), out) == 0
    assert READERS[suffix](out) == []


@pytest.mark.parametrize("formula", ["=1+1", "+1+1", "-1-1", "-2+cmd|'/c calc'!A0", "@SUM(A1)", "\t=1"])
def test_a_spreadsheet_is_given_no_formula(tmp_path, capsys, formula):
    table = pa.table({formula: [formula]})
    for suffix, written in ((".csv", "'" + formula), (".jsonl", formula), (".parquet", formula)):
        write_table(table, tmp_path / f"out{suffix}")
        assert READERS[suffix](tmp_path / f"out{suffix}") == [{written: written}]
    assert "spreadsheet" in capsys.readouterr().err


@pytest.mark.parametrize("suffix", READERS)
def test_a_failure_leaves_the_earlier_file(tmp_path, suffix):
    table, out = pa.table({"a": [1]}), tmp_path / f"out{suffix}"

    def failing():
        yield from table.to_batches()
        raise RecsysError("stopped")

    out.write_text("earlier")
    with pytest.raises(RecsysError, match="stopped"):
        write_table(pa.RecordBatchReader.from_batches(table.schema, failing()), out)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize(("name", "message"), [("out.xlsx", r"\.parquet"), ("nope/out.csv", "doesn't exist")])
def test_a_bad_target_is_refused(tmp_path, name, message):
    with pytest.raises(RecsysError, match=message):
        write_table(pa.table({"a": [1]}), tmp_path / name)
