"""The examples of docs/extending.md, as a module outside the package."""

import importlib
import json
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import recsys_assets
from recsys_assets import Recommender, RecsysError
from recsys_assets.evaluation.backtest import Evaluation
from recsys_assets.home import Home
from recsys_assets.plugins import feature
from recsys_assets.ranking.features.protocol import FEATURES
from recsys_assets.recommender.training import schema_of
from recsys_assets.retrieval.source import SOURCES
from recsys_assets.retrieval.uic.protocol import TOWERS
from recsys_assets.settings.root import Settings
from recsys_assets_tests.defs.days import FIRST_DAYS, TINY, days, rebuilt, versions
from recsys_assets_tests.support import recsys

PAGE = (Path(__file__).parent.parent / "docs/extending.md").read_text()
[SETTINGS], CODE = (
    re.findall(r"```toml\n(.*?)```", PAGE, re.S),
    "\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.S)),
)


def forget_the_plugin():
    """As a new process would have."""
    sys.modules.pop("my_parts", None)
    importlib.invalidate_caches()
    for parts in (SOURCES, FEATURES, TOWERS):
        for name in [name for name, module in parts.modules.items() if module == "my_parts"]:
            del parts.modules[name], parts.by_name[name]


@pytest.fixture(scope="module")
def plugin_file(tmp_path_factory):
    file = tmp_path_factory.mktemp("plugin") / "my_parts.py"
    file.write_text(CODE)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(file.parent)
        patch.setattr(sys, "dont_write_bytecode", True)
        yield file
    forget_the_plugin()


@pytest.fixture
def edit(plugin_file):
    def write(code):
        plugin_file.write_text(code)
        forget_the_plugin()

    yield write
    write(CODE)


@pytest.fixture(scope="module")
def extended(plugin_file, tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("extended"))
    home.settings_file.write_text(SETTINGS)
    recsys_assets.run(home.root, events=days(1, FIRST_DAYS), settings=TINY | {"retrieval.blend": True})
    return home


def test_a_source_features_and_towers_from_outside_are_trained_and_served(extended, plugin_file, monkeypatch):
    recommender = Recommender.load(extended.root)
    model, pipeline, requests = recommender.bundle.model, recommender.pipeline, recommender.log.requests(np.arange(20))
    assert {"comes_next.count", "evening_fraction", "popularity_gap"} <= {*model.ranker.columns}
    assert model.uic.towers["residual.weight"].any()
    assert extended.load(Evaluation, "evaluation").details.sources["comes_next"].recall > 0
    proposed = pipeline.proposals(requests, pipeline.eligible)["comes_next"]
    for own, candidates, history in zip(
        proposed, pipeline.candidates(requests, pipeline.eligible), range(20), strict=True
    ):
        assert {*own} - {*requests.events.take(np.array([history])).values, -1} <= {*candidates}

    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, [plugin_file.parent, *sys.path[1:]])))
    printed = recsys("recommend", "user-101", "--json", "--home", extended.root).stdout
    assert [item["item_id"] for item in json.loads(printed)["items"]] == recommender.recommend("user-101").item_ids


def test_a_plugin_counts_only_where_the_settings_name_it(plugin_file):
    assert "comes_next" in schema_of(Settings(plugins=["my_parts"])).sources
    assert "comes_next" not in schema_of(Settings()).sources
    assert (
        "popularity_gap"
        not in schema_of(Settings(plugins=["my_parts"], ranking={"without": ["popularity_gap"]})).features
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"plugins": ["no_such_parts"]}, 'import the plugin "no_such_parts"'),
        ({"retrieval": {"towers": "deep"}}, 'no pair of towers named "deep". It has .*history'),
        ({"ranking": {"without": ["trends"]}}, 'no feature named "trends"'),
    ],
)
def test_a_misspelt_part_is_named(settings, message):
    with pytest.raises(RecsysError, match=message):
        schema_of(Settings(**settings))


def test_a_plugin_cannot_take_a_name_that_is_in_use():
    def trend(log):
        return log.popularity

    with pytest.raises(RecsysError, match='define a feature "trend"'):
        feature(of="item")(trend)


@pytest.mark.parametrize(
    ("name", "gone"),
    [
        ("comes_next", "candidate source comes_next"),
        ("popularity_gap", "feature popularity_gap"),
        ("deep_items", "pair of towers deep_items"),
    ],
)
def test_a_model_whose_part_is_gone_is_refused_by_name(extended, edit, name, gone):
    edit(CODE.replace(name, "renamed"))
    with pytest.raises(RecsysError, match=f"the {gone} is gone.*recsys run"):
        Recommender.load(extended.root)


def test_a_model_whose_column_is_gone_is_refused_and_a_run_replaces_it(extended, edit, tmp_path):
    home = Home(shutil.copytree(extended.root, tmp_path / "home"))
    edit(CODE.replace('{"count":', '{"times":'))
    with pytest.raises(RecsysError, match=r"the feature comes_next\.count is gone"):
        Recommender.load(home.root)
    before = versions(home)
    recsys_assets.run(home.root)
    assert "backtest/final_ranker" in rebuilt(home, before) and "backtest/dataset" not in rebuilt(home, before)
    replaced = Recommender.load(home.root)
    assert replaced.version == 2 and "comes_next.times" in replaced.bundle.model.ranker.columns
