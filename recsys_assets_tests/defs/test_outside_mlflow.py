import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import dagster as dg
import pandas as pd
import pytest

import recsys_assets
from recsys_assets import RecsysError
from recsys_assets.defs.assets import ASSETS
from recsys_assets.home import Home
from recsys_assets.ingest.raw import raw_files
from recsys_assets.operation.forgetting import forget
from recsys_assets.registry.champion import promote, rollback
from recsys_assets.registry.location import artifact_root
from recsys_assets.registry.models import Registry
from recsys_assets_tests.defs.days import FIRST_DAYS, TINY, contents, days, listening, query
from recsys_assets_tests.defs.publishing import publish
from recsys_assets_tests.support import free_port

EXAMPLE = Path(__file__).parents[2] / "examples/team_project"
JOBS = ("refresh", "retrain", "recluster")


@pytest.fixture(scope="module")
def running_server(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("mlflow-server"), free_port()
    options = ["--backend-store-uri", "sqlite:///outside.db", "--workers", "1", "--port", str(port)]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with listening([sys.executable, "-m", "mlflow", "server", *options], port, cwd=folder, env=environment):
        yield f"http://127.0.0.1:{port}", folder / "mlartifacts"


@pytest.fixture
def server(running_server, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", running_server[0])
    return running_server[1]


def test_a_home_can_move_to_an_outside_server(later_home, server, tmp_path, capsys):
    recsys_assets.run(later_home.root)
    assert Registry(later_home).aliases() == {"champion": "1"}
    # The home's own version 1 was another model.
    assert (
        len(list(later_home.folder("champion", "1").glob(f"run-{later_home.require('champion').facts['run']}*"))) == 1
    )
    registry = Registry(later_home)
    assert publish(later_home, "second") == {"champion": "2"}  # moving from version 2 to 1 was no rollback
    registry.client.delete_run(registry.versions()["1"].run_id)
    publish(later_home, "third", keep=1)
    assert list(registry.versions()) == ["2", "3"]
    assert len(list(server.glob("*/*/artifacts/**/bundle"))) == 2

    def copies_naming(user):
        return sum(user.encode() in path.read_bytes() for path in server.rglob("ids.arrow"))

    assert copies_naming("user-000") == 2
    forget(later_home, "user-000")
    assert copies_naming("user-000") == 0

    # A second shop is refused until it has a name, and then leaves the first alone.
    bundle, before = registry.bundle("2"), [run.to_dictionary() for run in registry.runs()]
    capsys.readouterr()
    with pytest.raises(RecsysError, match="was not registered from"):
        recsys_assets.run(tmp_path / "second", events=days(1, FIRST_DAYS), settings=TINY)
    assert "Building" not in capsys.readouterr().err
    (named := Home(tmp_path / "second")).take_name("toys")
    shutil.copytree(later_home.artifacts / "snapshot", named.artifacts / "snapshot")
    assert publish(named, "first", bundle=bundle, keep=1) == {"champion": "1"}
    assert registry.client.get_model_version_by_alias("toys-uic", "champion").version == "1"
    assert registry.client.get_experiment_by_name("toys-recsys-assets")
    assert [run.to_dictionary() for run in registry.runs()] == before
    assert registry.aliases() == {"champion": "3"}

    borrowed = registry.client.create_experiment("borrowed", artifact_root(named), {"recsys.experiment": "borrowed"})
    with pytest.raises(RecsysError, match="own store of another home"):
        Registry(later_home)
    registry.client.delete_experiment_tag(borrowed, "recsys.experiment")  # the next test shares the server


def test_a_server_that_is_down_is_named_without_its_password(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://ann:secret@127.0.0.1:{free_port()}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with pytest.raises(RecsysError, match=r"MLFLOW_TRACKING_URI: .*127\.0\.0\.1") as caught:
        Registry(Home(tmp_path))
    assert "secret" not in str(caught.value)


def test_two_recommenders_are_guests_in_the_example_project(server, tmp_path, monkeypatch):
    (tmp_path / "dagster.yaml").write_text("telemetry: {enabled: false}")
    monkeypatch.setenv("SHOPS_DATA", str(tmp_path))
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path))
    monkeypatch.syspath_prepend(EXAMPLE)
    defs = importlib.import_module("shops.definitions").defs
    books, games = Home(tmp_path / "books"), Home(tmp_path / "games")
    assert not books.root.exists()  # loading the definitions writes nothing
    assert {job.name for job in defs.jobs} == {f"{shop}_{job}" for shop in ("books", "games") for job in JOBS}

    with dg.DagsterInstance.from_config(str(tmp_path)) as instance:

        def materialize(key, day=None):
            job = defs.resolve_implicit_global_asset_job_def()
            return job.execute_in_process(instance=instance, asset_selection=[dg.AssetKey(key)], partition_key=day)

        def refresh(shop):
            return defs.resolve_job_def(f"{shop}_refresh").execute_in_process(instance=instance, raise_on_error=False)

        def of_games():
            runs = [run.to_dictionary() for run in Registry(games).runs()]
            return contents(games.root), runs, Registry(games).aliases()

        # The team's own executor: their table, the recommender and their reader are steps of one run.
        *first_days, last_day = importlib.import_module("shops.simulated").DAYS
        for key, day in [("users", None), *(("book_orders", day) for day in first_days)]:
            materialize(key, day)
        assert refresh("books").success
        selection = ["--select", 'key:"game_orders" or key:"games/*" or key:"newsletter"']
        command = [sys.executable, "-m", "dagster", "asset", "materialize", "-m", "shops.definitions", *selection]
        subprocess.run(command, cwd=EXAMPLE, check=True)
        assert instance.all_logs(instance.get_run_ids(limit=1)[0], dg.DagsterEventType.STEP_WORKER_STARTED)
        newsletter = pd.read_pickle(tmp_path / "values/newsletter")
        assert len(newsletter) > 250 and newsletter.item_id_game.str.startswith("game-").all()
        assert query(books, "select count(*) from users") == [(300,)]
        assert Registry(books).client.get_model_version_by_alias("games-recommender", "champion").version == "1"
        untouched = of_games()

        # A new partition asks for the one shop's assets, and is the only file that is added.
        idle = dg.evaluate_automation_conditions(defs, instance)
        materialize("book_orders", last_day)
        asked = dg.evaluate_automation_conditions(defs, instance, cursor=idle.cursor)
        requested = {key for key in defs.resolve_all_asset_keys() if asked.get_num_requested(key)}
        assert (idle.total_requested, requested) == (0, {dg.AssetKey(["books", *name.split("/")]) for name in ASSETS})
        assert refresh("books").success
        assert len(raw_files(books.raw / "events")) == len(first_days) + 1

        promote(Registry(books), "2")
        rollback(Registry(books))
        assert Registry(books).champion() == "1"
        books.settings_file.write_text("not TOML")
        assert not refresh("books").success
        assert of_games() == untouched
        assert [run.job_name for run in instance.get_runs() if not run.is_success] == ["books_refresh"]

        # Nothing is new, but their asset must not be skipped for that.
        keys = [dg.AssetKey(["games", "recommendations"]), dg.AssetKey("newsletter")]
        again = defs.resolve_implicit_global_asset_job_def().execute_in_process(instance=instance, asset_selection=keys)
        assert "reused" in again.asset_materializations_for_node("games_recsys")[0].metadata
        assert again.asset_materializations_for_node("newsletter")
