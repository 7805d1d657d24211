import subprocess
import sys
import zipfile

import pytest

import recsys_assets
from recsys_assets import RecsysError
from recsys_assets.home import Home
from recsys_assets.ingest.raw import keep
from recsys_assets.operation.simulation import provide_events
from recsys_assets.settings.root import Settings
from recsys_assets_tests.defs.days import FIRST_DAYS, TINY, contents, days, drop_in, query
from recsys_assets_tests.support import recsys

RECORDS = ["dagster", "mlflow.db", "runs.json", ".lock"]  # a failure stays on record
NEXT = days(FIRST_DAYS + 1)
ANY_HOME = {
    "no such file": {"events": "missing.csv"},
    "user_id": {"events": NEXT.drop(columns="user_id")},
    'Did you mean "ranking.epochs"': {"events": NEXT, "settings": {"ranking.epoch": 2}},
    "turned NaN": {"events": days(1, FIRST_DAYS + 1), "settings": {"retrieval.learning_rate": 1e30}},
}
NEW_HOME = {"has no events": {"events": NEXT[:0]}, "too small to split": {"events": NEXT[:6]}}


@pytest.mark.parametrize(("message", "arguments"), (ANY_HOME | NEW_HOME).items(), ids=list(ANY_HOME | NEW_HOME))
def test_a_failed_first_run_leaves_no_home(tmp_path, message, arguments):
    with pytest.raises(RecsysError, match=message):
        recsys_assets.run(tmp_path / "home", **arguments)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(("message", "arguments"), ANY_HOME.items(), ids=list(ANY_HOME))
def test_a_failed_run_leaves_the_home_as_it_was(home, message, arguments):
    before = contents(home.root, leaving=RECORDS)
    with pytest.raises(RecsysError, match=message):
        recsys_assets.run(home.root, **arguments)
    assert contents(home.root, leaving=RECORDS) == before


def test_a_text_model_that_cannot_be_loaded_changes_nothing(home, tmp_path):
    (tmp_path / "empty").mkdir()
    before = contents(home.root, leaving=RECORDS)
    with pytest.raises(RecsysError, match="Can't load the text model"):
        recsys_assets.run(home.root, events=NEXT, settings={"text.model": str(tmp_path / "empty")})
    assert contents(home.root, leaving=RECORDS) == before


def test_the_command_gives_one_line_and_a_failing_exit(tmp_path):
    result = recsys("run", "--home", tmp_path / "home", "--events", tmp_path / "missing.csv", check=False)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert "missing.csv: no such file" in result.stderr


def test_a_real_home_takes_no_simulated_events_even_with_its_raw_files_gone(home):
    for path in (home.raw / "events").glob("*.parquet"):
        path.unlink()
    with pytest.raises(RecsysError, match="never mix"):
        recsys_assets.run(home.root, dataset="simulated")


def test_a_simulated_home_takes_no_other_events(tmp_path):
    home, store = Home(tmp_path), {"users": 20, "apps": 20, "impressions": 200}
    home.settings_file.write_text("simulated = true\n[simulation]\nusers = 20\napps = 20\nimpressions = 200\n")
    assert len(provide_events(home, Settings(simulated=True, simulation=store))) == 3
    for arguments in ({"events": NEXT}, {"events": NEXT, "settings": {"simulated": False}}):
        with pytest.raises(RecsysError, match="never mix"):
            recsys_assets.run(tmp_path, **arguments)
    with pytest.raises(RecsysError, match="simulated with other settings"):
        recsys_assets.run(tmp_path, settings={"simulation.seed": 1})
    drop_in(home, "real.csv", NEXT)
    with pytest.raises(RecsysError, match="never mix"):
        recsys_assets.run(tmp_path)


def test_dataset_takes_the_zip_of_movielens(tmp_path):
    log = days(1, 6)
    seconds = log.timestamp.astype("datetime64[s]").astype(int)
    with zipfile.ZipFile(tmp_path / "ml-1m.zip", "w") as archive:
        archive.writestr(
            "ml-1m/ratings.dat", "\n".join(log.user_id + "::" + log.item_id + "::4::" + seconds.astype(str))
        )
        archive.writestr("ml-1m/movies.dat", "item-0::Heat (1995)::Action\n")
        archive.writestr("ml-1m/users.dat", "user-000::F::25::4::12345\n")
    no_text = {"input.items.title": "", "input.items.categories": ""}
    recsys_assets.run(tmp_path / "home", dataset=str(tmp_path / "ml-1m.zip"), settings=TINY | no_text)
    counts = "select (select count(rating) from events), (select count(*) from items), (select count(*) from users)"
    assert query(Home(tmp_path / "home"), counts) == [(len(log), 1, 1)]


def test_a_notebook_on_the_warehouse_stops_a_run_but_not_a_rollback(later_home, command):
    home = later_home
    script = "import duckdb, sys; db = duckdb.connect(sys.argv[1], read_only=True); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", script, home.warehouse], **pipes) as notebook:
        notebook.stdout.readline()
        with pytest.raises(RecsysError, match=r"Another program has .*warehouse\.duckdb open"):
            recsys_assets.run(home.root, events=NEXT)
        assert "Version 1 is the champion" in command(home, "rollback")


def test_a_bad_file_that_a_killed_command_left_does_not_block_later_runs(home):
    keep(NEXT.drop(columns="user_id"), "events", home.raw, Settings().input)
    recsys_assets.run(home.root)
    assert query(home, "select state from held_batches") == [("quarantined",)]
