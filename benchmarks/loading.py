"""Time loading a CSV log, beside DuckDB's bare `read_csv` into a table.

    python benchmarks/loading.py [--rows 1000000 10000000] [--epoch]

Each load runs in a new process and writes a database file. Ours includes keeping the raw copy.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import duckdb

from recsys_assets.ingest.load import load_events
from recsys_assets.ingest.raw import keep
from recsys_assets.ingest.sql import literal
from recsys_assets.settings.input import InputSettings

Loader = Callable[[duckdb.DuckDBPyConnection, Path, Path], None]


def write_log(path: Path, rows: int, epoch: bool) -> None:
    seconds = "(1700000000 + n)"
    duckdb.execute(f"""
        copy (select 'u' || hash(n, 'user') % {rows // 20 + 1} as user_id, 'app' || hash(n, 'item') % 50000 as item_id,
            {seconds if epoch else f"make_timestamp({seconds} * 1000000)"} as timestamp,
            if(hash(n) % 10 = 0, 'click', 'impression') as event
        from range({rows}) as numbers(n)) to {literal(str(path))}""")


def bare(db: duckdb.DuckDBPyConnection, log: Path, folder: Path) -> None:
    db.execute("create table events as from read_csv(?)", [str(log)])


def ours(db: duckdb.DuckDBPyConnection, log: Path, folder: Path) -> None:
    keep(log, "events", folder, InputSettings())
    load_events(db, folder, InputSettings())


def measure(load: Loader, log: Path) -> tuple[float, float]:
    """Seconds, and the process's peak memory in GB."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        with duckdb.connect(Path(folder, "warehouse.duckdb"), config={"memory_limit": "3GB"}) as db:
            load(db, log, Path(folder))
        seconds = time.perf_counter() - start
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--epoch", action="store_true", help="write times as epoch seconds, not ISO")
    options = parser.parse_args()
    print("| Rows | read_csv (s) | Ours (s) | Ratio | Peak memory (GB) |\n|---:|---:|---:|---:|---:|")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        log = Path(folder, "events.csv")
        for rows in options.rows:
            pool.submit(write_log, log, rows, options.epoch).result()
            baseline, _ = pool.submit(measure, bare, log).result()
            seconds, memory = pool.submit(measure, ours, log).result()
            print(f"| {rows:,} | {baseline:.1f} | {seconds:.1f} | {seconds / baseline:.1f} | {memory:.1f} |")


if __name__ == "__main__":
    main()
