"""On a home of pointers and small files, with no training."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from recsys_assets.cli import recsys
from recsys_assets.errors import RecsysError
from recsys_assets.health.webhook import VARIABLE
from recsys_assets.home import Home, Pointer
from recsys_assets.operation.upkeep import managed_run

DAY = 86_400


@dataclass
class Part:
    values: np.ndarray


def point_snapshot(home, **changes):
    facts = {"events": 9, "users": 3, "items": 3, "simulated": False, "eligible": 3, "last_event": int(time.time())}
    home.point("snapshot", Pointer("a", facts | changes))


def run(home, error=None):
    with suppress(RecsysError), home.writing(), managed_run(home) as outcome:
        if error:
            raise RecsysError(error)
        outcome.complete = True


def check(home):
    """The kinds of problem, which the exit status must agree with."""
    result = CliRunner().invoke(recsys, ["status", "--check", "--json", "--home", str(home.root)])
    kinds = [problem["kind"] for problem in json.loads(result.stdout)["problems"]]
    assert result.exit_code == int(bool(kinds))
    return kinds


def said(home):
    return CliRunner().invoke(recsys, ["status", "--home", str(home.root)], catch_exceptions=False).stdout


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path)
    home.prepare()
    for name, version in (("snapshot", "a"), ("champion", "1"), ("backtest/model", "b")):
        home.store(name, version, Part(np.arange(1 << 20)))
    home.point("champion", Pointer("1", {"latest": 1, "gate": "promoted", "reason": ""}))
    home.point("backtest/model", Pointer("b", {"stored": True}))
    point_snapshot(home)
    return home


@pytest.fixture
def days_pass(monkeypatch):
    now = time.time()
    return lambda days: monkeypatch.setattr(time, "time", lambda: now + days * DAY)


def test_a_live_home_goes_stale_and_stays_so(home, days_pass):
    run(home)
    days_pass(1.5)
    assert check(home) == []
    days_pass(30)
    assert check(home) == ["stale", "stale"]
    run(home)  # runs succeed, but no events arrive
    assert check(home) == ["stale"]
    point_snapshot(home)
    assert check(home) == []


@pytest.mark.parametrize("facts", [{"last_event": 10**9}, {"last_event": None}, {"simulated": True}])
def test_a_historical_undated_or_simulated_log_is_never_stale(home, days_pass, facts):
    point_snapshot(home, **facts)
    run(home)
    days_pass(30)
    assert check(home) == []


def test_a_failure_counts_until_a_whole_run_succeeds(home):
    run(home, "march.csv can't be read.")
    assert "The last run failed. march.csv can't be read." in said(home)
    with home.writing(), managed_run(home):  # it builds only some assets
        assert "running since" in said(home)
    assert check(home) == ["runs"]
    run(home)
    assert check(home) == []
    assert "last failure   20" in said(home)


def test_a_killed_run_is_a_failure(home):
    script = """import os, sys
from recsys_assets.health.runs import recorded
from recsys_assets.home import Home
with Home(sys.argv[1]).writing(), recorded(Home(sys.argv[1])):
    os._exit(0)"""
    subprocess.run([sys.executable, "-c", script, home.root], check=True)
    assert check(home) == ["runs"]
    assert "killed" in said(home)


def test_no_eligible_item_and_a_quarantined_catalogue_need_a_person(home):
    point_snapshot(home, eligible=0)
    batch = {"kind": "items", "batch": "abc", "file": "stock.csv", "state": "quarantined", "reason": "Why."}
    home.point("items", Pointer("c", {"batches": [batch]}))
    assert check(home) == ["quarantine", "no_items"]
    assert "--drop abc" in said(home) and "--release abc" in said(home)


def test_damage_is_named_and_a_run_clears_it_away(home):
    np.load(home.folder("backtest/model", "b") / "values.npy", mmap_mode="r+")[500_000] = -1
    assert check(home) == ["damage"]
    (home.text_cache / "model").mkdir(parents=True)
    for name in ("good", "cut"):
        pq.write_table(pa.table({"key": ["a"]}), home.text_cache / f"model/{name}.parquet")
    os.truncate(home.text_cache / "model/cut.parquet", 100)
    home.dagster.mkdir()
    (home.dagster / "runs.db").write_bytes(b"no database" * 100)
    assert "cut.parquet is damaged" in said(home)
    run(home)
    assert [path.name for path in home.text_cache.rglob("*.*")] == ["good.parquet"]
    assert not (home.dagster / "runs.db").exists()
    assert "model/b is missing" in said(home)  # a real run goes on to build it


@pytest.fixture
def webhook(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.status = [], 200
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv(VARIABLE, f"http://127.0.0.1:{server.server_port}/secret")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


def test_the_webhook_hears_each_change_once_and_no_files_text(home, webhook, days_pass):
    run(home)
    for _ in range(2):
        run(home, "user-7 is bad")
    run(home)
    days_pass(3)
    check(home)
    assert [[each["kind"] for each in post["problems"]] for post in webhook.posts] == [["runs"], [], ["stale"] * 2]
    assert [post["ok"] for post in webhook.posts] == [False, True, False]
    assert "user-7" not in repr(webhook.posts)


@pytest.mark.parametrize("status", [500, 302])
def test_a_refused_post_is_repeated_and_its_address_is_not_shown(home, webhook, capsys, status):
    webhook.status = status
    run(home, "Bad.")
    warning = capsys.readouterr().err
    assert f"answered {status}" in warning and "secret" not in warning
    webhook.status = 200
    check(home)
    check(home)
    assert len(webhook.posts) == 2
