import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import dagster as dg
import pytest

import recsys_assets
from recsys_assets import Recommender
from recsys_assets.defs.instance import open_instance
from recsys_assets_tests.defs.days import FIRST_DAYS, days, drop_in, loaded, rows_of


def start_run(home):
    command = [Path(sys.executable).with_name("recsys"), "run", "--home", home.root]
    # A shell that starts the tests in the background makes their children ignore SIGINT.
    listening = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    return subprocess.Popen(command, preexec_fn=listening, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize("moment", ["Loaded events", "Registering"])
def test_the_run_after_a_kill_finishes_the_work(home, moment):
    drop_in(home, "next.csv", days(FIRST_DAYS + 1))
    with start_run(home) as run:
        assert any(line.startswith(moment) for line in run.stderr)
        run.kill()
    assert len(Recommender.load(home.root).recommend("user-001").items) == 10
    recsys_assets.run(home.root)
    assert loaded(home) == rows_of(days(1, FIRST_DAYS + 1))
    assert Recommender.load(home.root).version == 2
    with open_instance(home.dagster) as instance:
        assert not instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED]))


def test_ctrl_c_ends_a_run_without_a_traceback(home):
    drop_in(home, "next.csv", days(FIRST_DAYS + 1))
    with start_run(home) as run:
        assert any(line.startswith("Building backtest/dataset") for line in run.stderr)
        run.send_signal(signal.SIGINT)
        assert run.stderr.read().endswith("Aborted!\n")


def test_a_second_run_waits(home):
    with home.writing(), start_run(home) as run:
        assert run.stderr.readline().startswith("Waiting for another run")
        run.kill()


def test_a_file_is_not_read_while_it_is_being_written(home):
    path = drop_in(home, "slow.csv", days(FIRST_DAYS + 1))
    script = "import sys; file = open(sys.argv[1], 'a'); print(flush=True); sys.stdin.read()"
    with subprocess.Popen(
        [sys.executable, "-c", script, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as writer:
        writer.stdout.readline()
        recsys_assets.run(home.root)
        with pytest.raises(recsys_assets.RecsysError, match="still being written"):
            recsys_assets.run(home.root, events=path)
    assert loaded(home) == rows_of(days(1, FIRST_DAYS))
