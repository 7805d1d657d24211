"""The simulated store, with its text and impressions, is built again with another future."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest

import recsys_assets
from recsys_assets.dataset.log import DAY
from recsys_assets.dataset.splits import Dataset, evaluation_set, mid_visit
from recsys_assets.evaluation.backtest import Evaluation
from recsys_assets.home import Home
from recsys_assets.recommender.pipeline import Pipeline
from recsys_assets.settings.models import SplitSettings
from recsys_assets_tests.defs.days import contents, versions
from recsys_assets_tests.support import QUICK


@pytest.fixture(scope="module")
def other_future(built_home, trained, tmp_path_factory):
    """After the cut, every impression, click and install is of another item."""
    home = Home(tmp_path_factory.mktemp("other-future"))
    shutil.copytree(built_home.root / "text-cache", home.root / "text-cache")
    tables = {
        kind: pd.read_parquet(next((built_home.raw / kind).glob("*.parquet"))) for kind in ("events", "items", "users")
    }
    events, names = tables["events"], tables["items"].item_id
    later = pd.to_datetime(events.timestamp, utc=True) >= pd.to_datetime(trained.backtest.log.end, unit="s", utc=True)
    others = dict(zip(names, np.random.default_rng(0).permutation(names), strict=True))
    events["item_id"] = events.item_id.where(~later, events.item_id.map(others))
    recsys_assets.run(home.root, **tables, settings=QUICK)
    return home


def untimed(home, name):
    """An artifact's files. A training curve says how long each epoch took, and a manifest has its checksum."""
    files = contents(home.folder(name, home.require(name).version), leaving=["manifest.json"])
    return {path: content and re.sub(rb'"seconds":[^,}]+', b"", content) for path, content in files.items()}


def test_nothing_after_the_cut_changes_a_backtest_artifact(built_home, trained, other_future):
    assert trained.gated.pcr_ca.on_impressions and trained.text.any() and trained.gated.ranker.columns
    names = [name for name in versions(built_home) if name.startswith("backtest/")]
    assert "backtest/final_ranker" in names
    for name in [*names, "pcae_codebook", "baseline_settings"]:
        one, other = untimed(built_home, name), untimed(other_future, name)
        assert [path for path in one | other if one.get(path) != other.get(path)] == [], name
    real, shuffled = (home.load(Evaluation, "evaluation").final.mean() for home in (built_home, other_future))
    assert shuffled < 0.7 * real


def test_nothing_after_a_validation_cut_changes_a_feature_computed_at_it(trained, other_future):
    """Validation windows are cut from a log in memory, which keeps its later impressions and first sightings."""
    log, cut = trained.log, trained.backtest.log.end
    assert log.end - cut >= DAY
    logs = trained.backtest.log, log.events_before(cut), other_future.load(Dataset, "dataset").log.events_before(cut)
    for held_out in (evaluation_set(log, cut, SplitSettings(), 0), mid_visit(log, cut, 50, np.random.default_rng(0))):
        found = []
        for known in logs:
            pipeline, requests = Pipeline(trained.gated, known, trained.text), held_out.requests
            items = pipeline.candidates(requests, pipeline.eligible)
            found.append(pipeline.columns(requests, items) | {"candidates": items})
        np.testing.assert_equal(found[1:], [found[0]] * 2)
