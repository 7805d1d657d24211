"""Daily operation, through the installed command. DATA is a folder with events.parquet and, if any, items.parquet.

python benchmarks/daily.py replay DATA      the last days, with mishaps, through the real daemon
python benchmarks/daily.py cost DATA        a day with 1% new events, beside a cold build
python benchmarks/daily.py kills DATA       kill -9 at random moments
python benchmarks/daily.py full-disk DATA   fill the disk under --folder, which must be a small one made for this
python benchmarks/daily.py ray DATA         a build on two local Ray workers, one of which is killed, beside one without
"""

import argparse
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dagster as dg
import duckdb
import numpy as np
import pandas as pd
import psutil

from recsys_assets import Recommender
from recsys_assets.defs.instance import open_instance
from recsys_assets.evaluation.backtest import MAIN, Estimate, Evaluation
from recsys_assets.home import Home
from recsys_assets.ingest.load import load_events
from recsys_assets.ingest.raw import keep
from recsys_assets.ingest.warehouse import fingerprint
from recsys_assets.operation.status import batches, home_problems, status
from recsys_assets.settings.file import read_settings

RECSYS = Path(sys.executable).with_name("recsys")
LARGEST_TEST_DISK = 2**30
SECONDS_BEFORE_KILL = 12


@dataclass
class Bench:
    options: argparse.Namespace
    folder: Path
    log: pd.DataFrame

    def write(self, name: str, rows: pd.DataFrame) -> Path:
        rows.to_parquet(self.folder / name, index=False)
        return self.folder / name

    def build(self, name: str, rows: pd.DataFrame, *assignments: str) -> tuple[Home, float]:
        home, items = Home(self.folder / name), self.options.data / "items.parquet"
        if self.options.text_cache:
            shutil.copytree(self.options.text_cache, home.text_cache)
        settings = [f"--set={assignment}" for assignment in (*self.options.set, *assignments)]
        catalogue = ["--items", items] if items.exists() else []
        return home, run(home, "--events", self.write(f"{name}.parquet", rows), *catalogue, *settings)

    def slices(self, count: int, share: float) -> list[pd.DataFrame]:
        """The log's start, then its end in `count` parts of that `share` each."""
        edges = [0, *(round(len(self.log) * (1 - share * left)) for left in range(count, -1, -1))]
        return [self.log[edges[part] : edges[part + 1]] for part in range(count + 1)]

    def check_tables(self, home: Home, rows: pd.DataFrame) -> None:
        settings = read_settings(home.settings_file)[0].input
        with tempfile.TemporaryDirectory() as raw, duckdb.connect() as db:
            keep(rows, "events", Path(raw), settings)
            once = load_events(db, Path(raw), settings)
        with duckdb.connect(home.warehouse, read_only=True) as db:
            expect(
                fingerprint(db, "events") == (once.version, once.rows), f"equal to a one-time load: {once.rows:,} rows"
            )
        expect(status(home)["events"] == once.rows, "the snapshot is fresh")


def start(home: Home, *arguments: Any) -> subprocess.Popen[str]:
    command = [RECSYS, "run", "--home", home.root, *arguments]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def run(home: Home, *arguments: Any) -> float:
    started, process = time.perf_counter(), start(home, *arguments)
    errors = process.communicate()[1]
    if process.returncode:
        sys.exit(errors)
    return time.perf_counter() - started


def expect(holds: object, claim: str) -> None:
    print(f"{'ok' if holds else 'FAILED'}: {claim}", flush=True)
    if not holds:
        sys.exit(1)


def answers(home: Home) -> bool:
    recommender = Recommender.load(home.root)
    return len(recommender.recommend(recommender.log.users.ids[0].as_py()).items) == 10


def problem_kinds(home: Home) -> set[str]:
    return {problem.kind for problem in home_problems(home, quick=False)}


def compared(name: str, home: Home, other: Home) -> Estimate:
    """The relative change in the backtest's lists, paired by user."""
    own, theirs = (each.load(Evaluation, "evaluation").final for each in (home, other))
    change = Estimate.of((own - theirs) / theirs.mean())
    print(f"{MAIN} of {name}: {own.mean():.4f} against {theirs.mean():.4f} ({change.mean:+.1%} ± {change.margin:.1%})")
    return change


def replay(bench: Bench) -> None:
    dates = pd.to_datetime(bench.log.timestamp).dt.date
    last = sorted(dates.unique())[-bench.options.days :]
    days = [bench.log[dates == date] for date in last]
    home = bench.build("home", bench.log[dates < last[0]])[0]
    shuffled = days[-3].assign(item_id=np.random.default_rng(0).permutation(days[-3].item_id))
    files = {str(date): rows for date, rows in zip(last, days, strict=True)}
    late = files.pop(str(last[1]))
    del files[str(last[-3])]
    arrivals = list(files.items())
    arrivals[-2:-2] = [("shuffled", shuffled)]
    arrivals[2:2] = [("repeated", days[0]), ("late", late), ("empty", late[:0])]

    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        ports = ["--port", str(one.getsockname()[1]), "--mlflow-port", str(other.getsockname()[1])]
    with subprocess.Popen([RECSYS, "ui", "--home", home.root, *ports]) as ui, open_instance(home.dagster) as instance:
        try:
            for name, rows in arrivals:
                before = home.require("events").facts["arrivals"]
                bench.write(f"{name}.parquet", rows).replace(home.raw / "events" / f"{name}.parquet")
                while True:
                    time.sleep(2)
                    is_loaded = home.require("events").facts["arrivals"] != before
                    states = {found.status for found in instance.get_runs()}
                    if ui.poll() is not None or dg.DagsterRunStatus.FAILURE in states:
                        expect(False, "the daemon and its runs keep going")
                    if is_loaded and states == {dg.DagsterRunStatus.SUCCESS}:
                        break
                print(name, json.dumps(status(home)), flush=True)
            print("runs by:", [found.tags.get("dagster/sensor_name", "other") for found in instance.get_runs()[::-1]])
        finally:
            ui.terminate()
    held = [batch["file"] for batch in batches(home) if batch["state"] != "loaded"]
    expect(held == ["shuffled.parquet"], f"only the shuffled day is quarantined: {held}")
    expect(problem_kinds(home) - {"stale"} == {"quarantine"}, "status names the quarantined day, and no other fault")
    bench.check_tables(home, bench.log[dates != last[-3]])


def cost(bench: Bench) -> None:
    past, day = bench.slices(1, 0.01)
    warm = bench.build("warm", past)[0]
    seconds = run(warm, "--events", bench.write("day.parquet", day))
    idle = run(warm)
    cold, cold_seconds = bench.build("cold", bench.log)
    print(
        f"cold build {cold_seconds:.1f} s, next day {seconds:.1f} s ({seconds / cold_seconds:.0%}), idle {idle:.1f} s"
    )
    with open_instance(cold.dagster) as instance:
        events = [instance.get_latest_materialization_event(dg.AssetKey(name)) for name in ("gate", "champion")]
    in_mlflow = sum(event.asset_materialization.metadata["seconds"].value for event in events)
    print(f"MLflow's steps in the cold build: {in_mlflow:.1f} s")
    change = compared("the next day", warm, cold)
    for name in (
        "backtest/uic_model",
        "backtest/pcr_ca_model",
        "uic_model",
        "pcr_ca_model",
        "evaluation",
        "gate",
        "report",
    ):
        facts = warm.require(name).facts
        print(f"  {name}: {facts['seconds']} s" + " (from scratch)" * (facts.get("continued") is False))
    expect(status(warm)["latest"] == 2, "the day registered one version, and the idle run none")
    expect(change.mean > -0.02, "quality is within 2%")
    expect(seconds <= cold_seconds / 5, "the day costs at most a fifth")


def kills(bench: Bench) -> None:
    """Each run gets a new file and is killed at a moment after its imports. Every fifth is followed by a whole run.

    Last, a `forget` is killed as soon as it has begun.
    """
    past, first, *parts = bench.slices(bench.options.kills + 1, 0.005)
    home, rng = bench.build("home", past)[0], np.random.default_rng(0)

    def working(process: subprocess.Popen[str]) -> float:
        assert process.stderr
        process.stderr.readline()
        return time.perf_counter()

    with start(home, "--events", bench.write("first.parquet", first)) as process:
        started = working(process)
        process.communicate()
    span = time.perf_counter() - started
    for number, rows in enumerate(parts, 1):
        with start(home, "--events", bench.write(f"{number}.parquet", rows)) as process:
            working(process)
            time.sleep(delay := rng.uniform(0, 0.85 * span))
            process.kill()
        how = "killed" if process.returncode == -signal.SIGKILL else f"ended with {process.returncode} before the kill"
        expect(process.returncode <= 0 and answers(home), f"{how} at {delay / span:.0%} of a run; the champion answers")
        if number % 5 == 0 or number == len(parts):
            run(home)
            expect(problem_kinds(home) <= {"stale"}, "a whole run leaves no fault")
    bench.check_tables(home, bench.log)

    user = str(bench.log.user_id.dropna().iloc[0])
    with subprocess.Popen([RECSYS, "forget", user, "--home", home.root], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and user not in home.tombstones:
            time.sleep(0.01)
        process.kill()
    expect(Recommender.load(home.root).recommend(user).fallback, "after a killed forget, the user has no personal list")
    run(home)
    bench.check_tables(home, bench.log[bench.log.user_id.astype(str) != user])


def full_disk(bench: Bench) -> None:
    """Leave ever more room, so that the disk fills at ever later steps of a run."""
    if shutil.disk_usage(bench.folder).total > LARGEST_TEST_DISK:
        sys.exit("This fills the disk. Give --folder a small file system of its own, such as a tmpfs of 1,000 MB.")
    past, day = bench.slices(1, 0.01)
    home, filler = bench.build("home", past)[0], bench.folder / "filler"
    bench.write("day.parquet", day).replace(home.raw / "events/day.parquet")
    for room in (0, *(4**step * 2**16 for step in range(8))):
        with filler.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, max(1, shutil.disk_usage(bench.folder).free - room))
        process = start(home)
        errors = process.communicate()[1]
        ending = errors.strip().rpartition("\n")[2] if process.returncode else "finished"
        expect("Traceback" not in errors and answers(home), f"with {room:,} bytes free the champion answers: {ending}")
        filler.unlink()
        if not process.returncode:
            break
    run(home)
    bench.check_tables(home, bench.log)


def on_ray(bench: Bench) -> None:
    """Another seed, without Ray, shows the noise."""
    alone, seconds = bench.build("alone", bench.log)
    compared("another seed", bench.build("reseeded", bench.log, "seed=1")[0], alone)
    with ThreadPoolExecutor() as pool:
        building, killed = pool.submit(bench.build, "shared", bench.log, "ray.workers=2"), False
        while not (building.done() or killed):
            time.sleep(0.5)
            killed = kill_a_busy_worker()
        shared, shared_seconds = building.result()
    print(f"one process {seconds:.0f} s, two workers {shared_seconds:.0f} s")
    for home in (alone, shared):
        figures = home.load(Evaluation, "evaluation").figures()
        print(f"  {home.root.name}: the ranker's AUC is {figures.get('clicks/auc') or figures['sampled/auc']:.4f}")
    change = compared("two workers", shared, alone)
    expect(killed and answers(shared), "a training worker was killed, and the run made a champion")
    expect(abs(change.mean) <= change.margin, "the lists are as good, within noise")


def kill_a_busy_worker() -> bool:
    """Only among this command's own descendants, and past a worker's imports."""
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if process.name().startswith("ray::RayTrain") and process.cpu_times().user > SECONDS_BEFORE_KILL:
                process.kill()
                return True
    return False


def main(arguments: Sequence[str]) -> None:
    commands: dict[str, Callable[[Bench], None]] = {
        "replay": replay,
        "cost": cost,
        "kills": kills,
        "full-disk": full_disk,
        "ray": on_ray,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=commands)
    parser.add_argument("data", type=Path)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--folder", type=Path, help="where the homes are made, and removed afterwards")
    parser.add_argument("--text-cache", type=Path, help="a home's text-cache to start from")
    parser.add_argument("--days", type=int, default=10, help="to replay; at least 6")
    parser.add_argument("--kills", type=int, default=20)
    options = parser.parse_args(arguments)
    log = pd.read_parquet(options.data / "events.parquet").sort_values("timestamp", kind="stable")
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        commands[options.command](Bench(options, Path(folder), log))


if __name__ == "__main__":
    main(sys.argv[1:])
