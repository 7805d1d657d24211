import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from threading import Barrier

import numpy as np
import pytest
from click.testing import CliRunner
from mlflow.tracking._tracking_service import utils

from recsys_assets.cli import recsys
from recsys_assets.errors import RecsysError
from recsys_assets.experiments.markdown import tables
from recsys_assets.experiments.runner import run_experiment
from recsys_assets.experiments.study import Column, Experiment, Row
from recsys_assets.home import Home, Pointer
from recsys_assets.registry.experiments import EXPERIMENT
from recsys_assets.registry.models import Registry
from recsys_assets.registry.pruning import prune


class Toy:
    """Two rows whose figure is their dropout, and a record of the trials that ran."""

    def __init__(self, during=lambda study, seed: None):
        self.ran, self.during = [], during
        rows = [Row(name, self.trial, "toy", ["ranking"], {"ranking.dropout": dropout}) for name, dropout in ROWS]
        self.experiment = Experiment("toy", "A toy.", rows, [Column("NDCG@10"), Column("NDCG@10", gain=True)], "Low")

    def trial(self, study, seed):
        self.during(study, seed)
        self.ran.append((study.settings.ranking.dropout, seed))
        return {"NDCG@10": np.float32(study.settings.ranking.dropout + seed / 100), "missing": np.nan}

    def run(self, home, seeds=1, changes=None, only=()):
        self.ran.clear()
        return run_experiment(home, self.experiment, seeds, changes or {}, only)


ROWS = [("Low", 0.1), ("Lower than high", 0.3)]


def runs(home):
    """The parents, and the children."""
    client = Registry(home).client
    found = client.search_runs([client.get_experiment_by_name(EXPERIMENT).experiment_id])
    children = [run for run in found if "mlflow.parentRunId" in run.data.tags]
    return [run for run in found if run not in children], children


def new_version(home, name):
    """As a daily run does, twice over: no older version is left."""
    old = home.require(name)
    shutil.move(home.folder(name, old.version), home.folder(name, "0ddba11"))
    home.point(name, Pointer("0ddba11", old.facts))


def test_intervals_are_students_and_gains_are_paired():
    results = {"Low": [{"NDCG@10": x} for x in (0.1, 0.2, 0.3)], "High": [{"NDCG@10": x} for x in (0.11, 0.22, 0.33)]}
    experiment = replace(Toy().experiment, columns=[*Toy().experiment.columns, Column("absent")])
    text = "\n".join(tables(experiment, results))
    assert "20.0 ± 24.8" in text  # 4.303 * 10 / sqrt(3)
    assert "+2.0 ± 2.5" in text
    assert "absent" not in text


def test_an_interrupted_run_leaves_whole_tables_and_resumes(home):
    def interrupt(study, seed):
        if (study.settings.ranking.dropout, seed) == (0.3, 1):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Toy(interrupt).run(home, seeds=2)
    assert "One seed" in (home.reports / "experiment-toy.md").read_text()
    assert runs(home)[0][0].info.status == "KILLED"

    report = (toy := Toy()).run(home, seeds=2)
    assert toy.ran == [(0.3, 1)]
    assert "+20.0 ± 0.0" in report
    assert "SIMULATED" in report
    assert (home.reports / "experiment-toy.md").read_text().strip() == report
    [parent], children = runs(home)
    assert parent.info.status == "FINISHED"
    assert {run.data.tags["mlflow.parentRunId"] for run in children} == {parent.info.run_id}
    assert sorted(round(run.data.metrics["ndcg_at_10"], 2) for run in children) == [0.1, 0.11, 0.3, 0.31]


def test_a_trial_reruns_only_if_what_it_reads_has_changed(home):
    toy, before = Toy(), home.settings_file.read_text()
    toy.run(home)
    toy.experiment = replace(toy.experiment, name="another")
    home.settings_file.write_text(f"{before}\n[graph]\nwindow = 7\n")
    new_version(home, "backtest/pcr_ca_model")
    toy.run(home)
    assert not toy.ran

    home.settings_file.write_text(before)
    assert "ranking.history = 9" in toy.run(home, changes={"ranking.history": 9}, only=["low"])
    assert toy.ran == [(0.1, 0)]
    assert home.settings_file.read_text() == before

    new_version(home, "backtest/dataset")
    toy.run(home, only=["high"])
    assert toy.ran == [(0.3, 0)]
    assert len(list(home.experiments.iterdir())) == 1


def test_the_daily_run_and_another_experiment_may_go_on_meanwhile(home):
    champion, seen = home.pointer("champion"), []

    def meanwhile(study, seed):
        assert not home.busy
        if not seen:
            home.settings_file.write_text("[ranking]\nhistory = 7\n")
            new_version(home, "backtest/dataset")
            Toy().run(home)
            shutil.rmtree(home.artifacts / "dataset")
        seen.append((study.log.popularity.sum(), study.settings.ranking.history))

    engagements = home.require("dataset").facts["engagements"]
    (toy := Toy(meanwhile)).run(home)
    assert seen == [(engagements, 50)] * 2
    assert len(list(home.experiments.glob("*/trials/*.json"))) == 2 * len(toy.ran)
    assert home.pointer("champion") == champion


def test_two_experiments_at_once_share_their_trials(home):
    both = Barrier(2, timeout=60)
    first, second = (Toy(lambda study, seed: both.wait()) for _ in range(2))
    second.experiment = replace(second.experiment, name="reversed", rows=second.experiment.rows[::-1])
    with ThreadPoolExecutor(2) as pool:
        reports = list(pool.map(lambda toy: toy.run(home), [first, second]))
    assert (first.ran, second.ran) == ([(0.1, 0)], [(0.3, 0)])
    assert all("+20.0" in report for report in reports)


def test_reports_outlast_pruning_and_follow_a_move(home, tmp_path):
    Toy().run(home)
    moved = Home(shutil.move(home.root, tmp_path / "moved"))
    utils._artifact_repos_cache.clear()  # as in a new process: MLflow remembers where a run's files were
    report = (toy := Toy()).run(moved, seeds=2)
    assert len(toy.ran) == 2
    prune(registry := Registry(moved), 1)
    [parent], children = runs(moved)
    kept = registry.client.download_artifacts(parent.info.run_id, "report.md", str(tmp_path))
    assert Path(kept).read_text() == report
    assert len(children) == 4
    assert not home.root.exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"only": ["medium"]}, 'one of: "Low"'),
        ({"changes": {"split.users": 5}}, "fixed by the stored data"),
        ({"changes": {"graph.window": 5}}, "don't read graph.window"),
        ({"changes": {"ranking.dropout": 0.5}}, "set it themselves"),
        ({"changes": {"ranking.epoch": 5}}, "Did you mean"),
    ],
)
def test_mistakes_are_explained_before_any_trial(home, options, message):
    with pytest.raises(RecsysError, match=message):
        (toy := Toy()).run(home, **options)
    assert not toy.ran


def test_the_command_lists_experiments_and_needs_a_built_home(tmp_path):
    assert "| pcr-ca-attention " in CliRunner().invoke(recsys, ["experiment"]).stdout
    assert "Use one of" in str(CliRunner().invoke(recsys, ["experiment", "pcrca"]).exception)
    result = CliRunner().invoke(recsys, ["experiment", "pcr-ca", "--home", str(tmp_path / "none")])
    assert "Build it with `recsys run`" in str(result.exception)
    assert not (tmp_path / "none").exists()
