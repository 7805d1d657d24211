"""A small log without item text, a day at a time, and ways to look into a home."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import duckdb
import numpy as np
import pandas as pd

from recsys_assets import Recommender
from recsys_assets.home import POINTER
from recsys_assets.lineage import TrainingRecord

FIRST_DAYS = 12
PATIENCE = 300  # seconds; only a hang takes this long
TINY = {
    "retrieval.epochs": 2,
    "retrieval.width": 16,
    "retrieval.blend": False,
    "ranking.epochs": 1,
    "ranking.sampled_rows": 2000,
    "ranking.candidates": 20,
    "ranking.final_epochs": 1,
    "split.windows": 1,
    "list_length": 5,
    "operation.settle_seconds": 0,
    "operation.gate_margin": 1,
}


def planted_log(days=20, users=400, tastes=4, items=240, seed=0):
    """Each user keeps to one of the `tastes`, and takes two new items on about half of the days."""
    rng, rows, size = np.random.default_rng(seed), [], items // tastes
    appeal = 1 / np.arange(2, size + 2) if tastes > 1 else np.ones(size)
    for user in range(users):
        visits = np.repeat(np.flatnonzero(rng.random(days) < 0.5), 2)
        chosen = user % tastes * size + rng.choice(size, len(visits), replace=False, p=appeal / appeal.sum())
        seconds = visits * 86_400 + rng.integers(86_400, size=len(visits))
        rows += [
            (f"user-{user:03}", f"item-{item}", at) for item, at in zip(rng.permutation(chosen), seconds, strict=True)
        ]
    log = pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])
    return log.assign(timestamp=pd.Timestamp("2024-03-01") + pd.to_timedelta(log.timestamp, "s"))


LOG = planted_log()


def days(first, last=None):
    return LOG[LOG.timestamp.dt.day.between(first, last or first)]


def drop_in(home, name, rows, kind="events"):
    (home.raw / kind).mkdir(exist_ok=True)
    rows.to_csv(home.raw / kind / name, index=False)
    return home.raw / kind / name


def query(home, sql):
    with duckdb.connect(home.warehouse, read_only=True) as db:
        return db.sql(sql).fetchall()


def loaded(home):
    return query(home, "select user_id, item_id, timestamp from events order by all")


def rows_of(*frames):
    return sorted(pd.concat(frames).itertuples(index=False, name=None))


def versions(home):
    names = [path.parent.relative_to(home.artifacts).as_posix() for path in home.artifacts.rglob(POINTER)]
    return {name: home.require(name).version for name in names}


def rebuilt(home, before):
    return {name for name, version in versions(home).items() if version != before.get(name)}


def continued(home, name):
    return home.read(TrainingRecord, name).continued


def contents(folder, *, leaving=()):
    paths = [path for path in folder.rglob("*") if not set(path.relative_to(folder).parts) & set(leaving)]
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in paths}


def lists(home):
    return Recommender.load(home.root).export().read_all()


def wait_for(condition):
    for _ in range(PATIENCE):
        if condition():
            return
        time.sleep(1)
    raise TimeoutError


@contextmanager
def listening(command, port, **options):
    """A server, from when it accepts connections on loopback. It is killed with its children."""

    def accepts():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, start_new_session=True, **options) as process:
        try:
            wait_for(accepts)
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
