import duckdb
import pytest

from recsys_assets.errors import RecsysError
from recsys_assets.ingest.load import load_events
from recsys_assets.ingest.raw import keep
from recsys_assets.settings.input import InputSettings

ROWS = 150_000


def load(folder, suffix, limit):
    log = folder / f"log{suffix}"
    rows = f"select 'u' || range % 999 as user_id, 'i' || range as item_id, repeat('x', 200) note from range({ROWS})"
    with duckdb.connect() as db:
        db.execute(f"copy ({rows}) to '{log}'")
    keep(log, "events", folder / "raw", InputSettings())
    with duckdb.connect(folder / "warehouse.duckdb", config={"memory_limit": limit, "threads": 1}) as db:
        return load_events(db, folder / "raw", InputSettings())


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_a_long_log_loads_under_a_small_limit(tmp_path, suffix):
    assert load(tmp_path, suffix, "100MB").rows == ROWS


def test_too_small_a_limit_names_the_setting(tmp_path):
    with pytest.raises(RecsysError, match="memory_gb"):
        load(tmp_path, ".csv", "3MB")
