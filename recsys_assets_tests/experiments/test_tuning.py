import time
from dataclasses import replace

import pytest
import torch
from click.testing import CliRunner

from recsys_assets import storage
from recsys_assets.cli import recsys
from recsys_assets.errors import RecsysError
from recsys_assets.experiments.study import Study
from recsys_assets.experiments.targets import TARGETS
from recsys_assets.experiments.tuning import tune
from recsys_assets.registry.experiments import EXPERIMENT
from recsys_assets.registry.models import Registry
from recsys_assets.settings.file import read_settings
from recsys_assets.settings.root import Settings


@pytest.fixture
def plant(monkeypatch):
    """Give the ranker's search a known figure, from its settings and the seed. The list records the trials."""

    def plant(figure):
        ran = []

        def score(study, seed):
            ran.append((study.settings.ranking, seed))
            return figure(study.settings.ranking, seed)

        monkeypatch.setitem(TARGETS, "ranking", replace(TARGETS["ranking"], score=score))
        return ran

    return plant


def test_the_winner_is_written_and_comments_stay(home, plant):
    home.settings_file.write_text("# mine\n[ranking]\nlearning_rate = 0.5  # too high\n")
    ran = plant(lambda ranking, seed: 1 - ranking.learning_rate)
    output = CliRunner().invoke(recsys, ["tune", f"--home={home.root}", "--stage=ranking", "--trials=6"]).stdout
    assert ran[0] == (Settings(ranking={"learning_rate": 0.5}).ranking, 0)
    assert read_settings(home.settings_file)[0].ranking == min(ran, key=lambda trial: trial[0].learning_rate)[0]
    assert all(comment in home.settings_file.read_text() for comment in ("# mine", "# too high"))
    assert all(text in output for text in ("rose from 0.5000", "ranking.learning_rate", "recsys run --home"))
    client = Registry(home).client
    assert len(client.search_runs([client.get_experiment_by_name(EXPERIMENT).experiment_id])) == 1 + len(ran)


def test_a_win_on_one_seed_changes_nothing_and_the_search_resumes(home, plant):
    before, current = home.settings_file.read_text(), Study(home).settings.ranking
    ran = plant(lambda ranking, seed: 0.5 if ranking == current else (0.9 + ranking.dropout / 10, 0.4)[seed])
    assert not tune(home, "ranking", 5, most=7)[1]
    assert "so far: 8." in tune(home, "ranking", 5, most=8)[0]
    assert len(ran) == len(set(ran))
    assert 7 <= sum(seed == 0 for _, seed in ran) <= 8  # the sampler may repeat itself
    assert home.settings_file.read_text() == before


def test_an_edit_during_the_search_is_not_overwritten(home, plant):
    def figure(ranking, seed):
        home.settings_file.write_text("[ranking]\nhistory = 7\n")
        return float(ranking != current)

    current, _ = Study(home).settings.ranking, plant(figure)
    with pytest.raises(RecsysError, match=r"changed during the search.*--set ranking\."):
        tune(home, "ranking", 5, most=2)
    assert home.settings_file.read_text() == "[ranking]\nhistory = 7\n"


def test_the_time_box_ends_a_trial_midway_and_a_failed_trial_does_not_end_the_search(home, plant, monkeypatch):
    def figure(ranking, seed):
        if len(ran) == 2:
            raise RecsysError("It diverged.")
        if len(ran) == 3:
            now = time.monotonic
            monkeypatch.setattr(time, "monotonic", lambda: now() + 3600)
            torch.nn.ReLU()(torch.ones(1))
            pytest.fail("The trial went on.")
        return 0.5

    ran = plant(figure)
    assert "so far: 2." in tune(home, "ranking", 5)[0]
    assert len(ran) == 3
    assert torch.nn.ReLU()(torch.ones(1)) == 1


@pytest.mark.parametrize("stage", TARGETS)
def test_tuning_needs_nothing_that_holds_the_test_window(home, stage):
    study = Study(home)
    assert study.backtest.log.histories.times.max() < study.backtest.log.end < study.log.histories.times.max()
    assert study.backtest.log.impressions.shown.times.max() < study.backtest.log.end
    kept = ("backtest", "item_text_embeddings", "pcae_codebook")
    live = [folder for asset in home.artifacts.iterdir() if asset.name not in kept for folder in asset.glob("*/")]
    for path in [home.raw, home.warehouse, home.mlflow / "artifacts", *live]:
        storage.remove(path)
    home.settings_file.write_text(f"[{stage}]\nepochs = 1\n")
    figure = float(tune(home, stage, 5, most=1)[0].partition(" is ")[2][:6])
    assert {"retrieval": 0.05, "ranking": 0.55}[stage] < figure < 1


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("stage", TARGETS)
def test_every_value_of_the_space_is_a_valid_setting(built_home, preset, stage):
    study = Study(built_home, {"preset": preset})
    for name, values in TARGETS[stage].space(study.settings).items():
        assert [study.changed({name: value}).settings.flat()[name] for value in values] == values
