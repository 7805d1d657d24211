"""What people and time do to MLflow's store. Versions are added without training."""

import json
import shutil
import sqlite3
from contextlib import closing

import mlflow
import pytest
import torch
from alembic import command as alembic
from mlflow.store.db.utils import _get_alembic_config

import recsys_assets
from recsys_assets import Recommender, RecsysError, storage
from recsys_assets.defs.refresh import materialize
from recsys_assets.evaluation.gate import Decision
from recsys_assets.home import Home
from recsys_assets.registry.ab_tests import end_test, running_test
from recsys_assets.registry.champion import promote, rollback
from recsys_assets.registry.location import database, outside_uri, sqlite_uri
from recsys_assets.registry.models import NAMES, Registry
from recsys_assets.registry.pruning import prune
from recsys_assets.registry.store import EXPERIMENT
from recsys_assets.registry.training import tracked
from recsys_assets.settings.section import Schedule
from recsys_assets.training.loop import train
from recsys_assets_tests.defs.days import contents
from recsys_assets_tests.defs.publishing import idle, publish
from recsys_assets_tests.serving.servers import following, set_alias


def bundles(home):
    return sorted(home.mlflow.glob("artifacts/**/bundle"))


def make_unreadable(home, version):
    """As if an earlier release had written it."""
    stored = next(home.mlflow.glob(f"artifacts/{Registry(home).versions()[version].run_id}/**/bundle"))
    for folder in (stored, home.folder("champion", version)):
        (folder / "manifest.json").unlink()
        (folder / "fields.json").write_text(json.dumps({"retired": 1}))


def test_a_build_is_one_run_with_its_trainings_under_it_and_one_copy_of_the_bundle(first_run):
    registry = Registry(first_run)
    version = registry.client.get_run(registry.versions()["1"].run_id)
    trainings = {run.info.run_name: run for run in registry.runs(f"tags.mlflow.parentRunId = '{version.info.run_id}'")}
    assert version.info.run_name == "version 1" and len(bundles(first_run)) == 1
    assert {"uic_model", "pcr_ca_model", "backtest/uic_model", "backtest/pcr_ca_model"} <= trainings.keys()
    run = trainings["backtest/uic_model"]
    [read] = run.inputs.dataset_inputs
    assert read.dataset.digest == first_run.require("backtest/dataset").version
    assert (run.info.status, run.data.params["retrieval.epochs"]) == ("FINISHED", "2")
    assert [point.step for point in registry.client.get_metric_history(run.info.run_id, "seconds")] == [1, 2]
    assert version.info.start_time <= run.info.start_time < run.info.end_time < version.info.end_time


def test_a_training_shows_while_it_runs_and_after_it_fails(home):
    registry = Registry(home)
    options = {"loop": "toy", "dataset": "dataset", "params": {}, "pipeline_run": "today"}
    network, epochs_shown = torch.nn.Linear(1, 1), []

    def batches():
        [run] = registry.runs("attributes.status = 'RUNNING'")
        epochs_shown.append(len(registry.client.get_metric_history(run.info.run_id, "loss")))
        return [torch.tensor([1.0 if len(epochs_shown) < 3 else torch.nan])]

    with pytest.raises(RecsysError), tracked(home, "toy", **options):
        train(network, Schedule(), name="toy", batches=batches, losses=lambda batch: {"loss": network(batch).sum()})
    [run] = registry.runs("attributes.status = 'FAILED'")
    assert epochs_shown == [0, 1, 2] and "diverged" in run.data.tags["error"]

    with tracked(home, "deleted meanwhile", **options) as log_curve:  # the training goes on
        registry.client.delete_run(registry.runs("attributes.status = 'RUNNING'")[0].info.run_id)
        log_curve([{"loss": 1.0}])
    killed = registry.start_run("killed", {})
    prune(registry, 10)
    assert registry.client.get_run(killed).info.status == "KILLED"


def test_a_tracking_uri_that_names_another_homes_store_does_not_capture_a_run(home, later_home, monkeypatch):
    monkeypatch.chdir(home.root.parent)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///later/mlflow/mlflow.db")
    before = contents(later_home.mlflow)
    assert publish(home, "next") == {"champion": "2"}
    assert contents(later_home.mlflow) == before
    monkeypatch.chdir(home.root)
    assert outside_uri() is None
    monkeypatch.setenv("MLFLOW_TRACKING_URI", team := sqlite_uri(home.root.parent / "mlflow.db"))
    assert outside_uri() == team


def test_a_deleted_version_is_not_registered_again(later_home):
    home, client = later_home, Registry(later_home).client
    [report] = home.mlflow.glob(f"artifacts/{Registry(home).versions()['1'].run_id}/**/report.html")
    page = report.read_bytes()
    set_alias(home, "champion", 1)
    client.delete_model_version("recommender", "2")
    recsys_assets.run(home.root)
    assert [list(Registry(home).versions(name)) for name in NAMES] == [["1"]] * 3
    assert (Recommender.load(home.root).version, len(bundles(home)), report.read_bytes()) == (1, 1, page)

    assert publish(home, "next", new_events=1) == {"champion": "3"}
    client.delete_model_version("recommender", "3")  # the champion itself
    assert idle(home) == {"champion": "1"}
    assert Recommender.load(home.root).version == 1


def test_a_rollback_in_mlflow_holds_until_new_events(later_home):
    set_alias(later_home, "champion", 1)
    assert publish(later_home, "other-settings") == {"champion": "1", "challenger": "3"}
    assert "A rollback holds" in later_home.require("champion").facts["reason"]
    assert Registry(later_home).versions()["2"].tags["gate"] == "rolled back"
    assert publish(later_home, "tomorrow", new_events=1) == {"champion": "4"}


def test_a_challenger_that_was_set_or_removed_by_hand_stays_so(later_home):
    home, client = later_home, Registry(later_home).client
    set_alias(home, "challenger", 1)
    assert idle(home) == {"champion": "2", "challenger": "1"}
    assert publish(home, "refused", "refused", keep=1) == {"champion": "2", "challenger": "1"}
    client.delete_registered_model_alias("recommender", "challenger")
    assert idle(home) == {"champion": "2", "challenger": "3"}
    client.delete_registered_model_alias("recommender", "challenger")
    assert idle(home) == idle(home) == {"champion": "2"}
    set_alias(home, "challenger", 3)
    assert publish(home, "good") == {"champion": "4", "challenger": "3"} == Registry(home).aliases("uic")


def test_the_challenger_that_an_earlier_release_set_is_not_taken_for_a_persons(home):
    publish(home, "second", "held")
    (registry := Registry(home)).tag("2", offer=None)
    registry.tag_model("tags_offers", None)
    assert publish(home, "third", "held") == {"champion": "1", "challenger": "3"}


def test_a_renamed_experiment_is_followed_and_a_deleted_one_is_succeeded(home, tmp_path):
    client = Registry(home).client
    first = client.get_experiment_by_name(EXPERIMENT).experiment_id
    client.rename_experiment(first, "ours")
    publish(home, "second")
    assert client.get_experiment_by_name(EXPERIMENT) is None
    client.rename_experiment(first, EXPERIMENT)
    client.delete_experiment(first)
    moved = Home(shutil.move(home.root, tmp_path / "moved"))
    assert publish(moved, "third", keep=1) == {"champion": "3"}
    assert (len(bundles(moved)), home.root.exists()) == (2, False)  # the deleted run of version 1 lost its files
    shutil.rmtree(moved.folder("champion", "2"))
    rollback(Registry(moved))
    assert Recommender.load(moved.root).version == 2


def test_versions_registered_by_hand_are_kept_and_served_if_they_can_be(later_home, tmp_path):
    home, registry = later_home, Registry(later_home)
    original = registry.versions()["1"]
    registry.client.create_model_version("recommender", str(tmp_path))
    registry.client.create_model_version("recommender", original.source, original.run_id)
    with pytest.raises(RecsysError, match="Version 3 can't be served: it holds no bundle"):
        promote(registry, "3")
    set_alias(home, "champion", 3)
    assert idle(home)["champion"] == "3"
    assert Recommender.load(home.root).version == 2
    assert publish(home, "next", keep=1) == publish(home, "next", keep=1) == {"champion": "5"}
    assert list(registry.versions()) == ["2", "3", "4", "5"]
    promote(registry, "4")
    assert Recommender.load(home.root).version == 4
    rollback(registry)
    assert registry.champion() == "5"


def test_the_gate_judges_a_champion_that_was_registered_by_hand_as_it_is(home):
    registry = Registry(home)
    registry.client.create_model_version("recommender", registry.versions()["1"].source)
    set_alias(home, "champion", 2)
    materialize(home, ["champion"])
    storage.discard(home.artifacts / "gate")  # no new events, so it would want the champion's backtest copy
    materialize(home, ["gate"])
    assert len(home.load(Decision, "gate").evidence.users) > 50


def test_a_version_of_another_release_is_refused_by_name_and_gives_way(later_home):
    home, registry, bundle = later_home, Registry(later_home), Recommender.load(later_home.root).bundle
    make_unreadable(home, "1")
    before = contents(home.root)
    for move in (rollback, lambda registry: promote(registry, "1")):
        with pytest.raises(RecsysError, match=r"Version 1 can't be served: .* another release"):
            move(registry)
    assert contents(home.root) == before
    make_unreadable(home, "2")
    with pytest.raises(RecsysError, match="Version 2 can't be served"):
        following(home)
    assert publish(home, "new", "held", bundle=bundle) == {"champion": "3"}
    assert list(registry.versions()) == ["1", "2", "3"]


def test_an_older_store_is_backed_up_and_migrated_and_a_newer_one_is_left_alone(home):
    def schema(path):
        with closing(sqlite3.connect(path)) as db:
            return db.execute("select version_num from alembic_version").fetchone()[0]

    path, current = database(home), schema(database(home))
    alembic.downgrade(_get_alembic_config(sqlite_uri(path)), "-3")
    older = schema(path)
    assert Registry(home).aliases() == {"champion": "1"}
    assert schema(path) == current != older == schema(path.with_name(f"mlflow.db.{older}.backup"))

    with closing(sqlite3.connect(path)) as db, db:
        db.execute("update alembic_version set version_num = 'future'")
    before = contents(home.mlflow, leaving=["store.lock"])
    with pytest.raises(RecsysError, match=f"MLflow {mlflow.__version__} can't migrate .* future"):
        Registry(home)
    assert contents(home.mlflow, leaving=["store.lock"]) == before


def test_a_lost_owner_file_and_a_damaged_store_are_made_anew(home):
    (home.mlflow / "owner").unlink()
    assert idle(home) == {"champion": "1"}
    database(home).write_bytes(b"no database" * 1000)
    assert publish(home, "again") == {"champion": "1"}
    assert (home.mlflow / "mlflow.db.damaged").exists()


def test_an_ab_test_keeps_its_arms_and_users_until_it_is_ended(home):
    def versions_served(fraction):
        """By a server that has just started."""
        (models := following(home, challenger_share=fraction)).follow_mlflow()
        return [models.assign(f"user-{number}").recommender.version for number in range(200)]

    publish(home, "second", "held")
    first_day = versions_served(0.3)
    assert set(first_day) == {1, 2}
    for day, outcome in enumerate(["refused", "promoted"]):
        assert publish(home, f"day-{day}", outcome, new_events=1, keep=1) == {"champion": "1", "challenger": "2"}
    assert "A/B test of versions 1 and 2" in home.require("champion").facts["reason"]
    assert versions_served(0.6) == first_day

    assert end_test(Registry(home)).challenger == "2"
    assert idle(home) == {"champion": "1"}
    assert set(versions_served(0.3)) == {1}
    set_alias(home, "challenger", 4)
    assert set(versions_served(0.3)) == {1, 4}
    promote(Registry(home), "4")
    assert running_test(Registry(home)) is None
    assert publish(home, "after", new_events=1) == {"champion": "5"}
