"""One `fit`, by the example notebook, serves all of these."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from recsys_assets import Recommender, RecsysError, fit
from recsys_assets.recommender.tables import rows_to_score
from recsys_assets.settings.file import read_settings

NOTEBOOK = Path(__file__).parents[2] / "examples/notebook.ipynb"
LAST_CELL = """
import json, sys
events[events.timestamp >= cut].to_parquet("later.parquet")
found = {"list": recommender.recommend("user-1").item_ids, "imported": sorted({"dagster", "mlflow"} & set(sys.modules))}
json.dump(found, open("found.json", "w"))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    cells = ["".join(cell["source"]) for cell in json.loads(NOTEBOOK.read_text())["cells"] if "outputs" in cell]
    environment = os.environ | {"RECSYS_TEXT_CACHE": str(folder / "texts")}
    subprocess.run([sys.executable, "-c", "\n".join([*cells, LAST_CELL])], cwd=folder, env=environment, check=True)
    return folder


@pytest.fixture(scope="module")
def saved(folder):
    return Recommender.load(folder / "store-recommender")


def test_the_notebook_needs_no_home_dagster_or_mlflow_and_saves_what_it_fitted(folder, saved):
    found = json.loads((folder / "found.json").read_text())
    assert found == {"list": saved.recommend("user-1").item_ids, "imported": []}
    assert {path.name for path in folder.iterdir()} == {"found.json", "later.parquet", "store-recommender", "texts"}
    assert list((folder / "texts").rglob("*.parquet"))


def test_the_holdout_table_is_what_the_served_lists_earn(folder, saved):
    later = pd.read_parquet(folder / "later.parquet")
    later = later[later.event != "impression"]
    later.loc[later.index[::7], "item_id"] = "not-in-the-catalogue"
    rows = {row["method"]: row for row in saved.evaluate(later).to_pylist()}
    assert {"Popular", "Recent popular", "EASE", "UIC", "UIC + PCR-CA"} <= set(rows)

    log, recalls = saved.log, []
    for user_id, chosen in later.groupby("user_id").item_id:
        request = log.requests(log.users.rows([user_id]))
        if len(request.histories.values) and (wanted := set(chosen) - set(log.items.names(request.excluded.values))):
            recalls.append(len(wanted & set(saved.recommend(user_id, 50).item_ids)) / len(wanted))
    assert rows["UIC + PCR-CA"]["users"] == len(recalls)
    assert rows["UIC + PCR-CA"]["recall@50"] == pytest.approx(np.mean(recalls))
    assert rows["Popular"]["gain"] == pytest.approx(rows["UIC + PCR-CA"]["ndcg@50"] - rows["Popular"]["ndcg@50"])


def test_a_holdout_of_strangers_is_refused(folder, saved):
    later = pd.read_parquet(folder / "later.parquet")
    with pytest.raises(RecsysError, match="same user ids"):
        saved.evaluate(later.assign(user_id="other-" + later.user_id))


def test_the_vectors_give_the_towers_scores(saved):
    items, [user] = saved.item_vectors(), saved.user_vectors(["user-1"])["vector"].to_pylist()
    products = np.array(items["vector"].to_pylist()) @ user
    rows = saved.log.items.rows(items["item_id"].to_pylist())
    request = saved.log.requests(saved.log.users.rows(["user-1"]))
    assert products == pytest.approx(saved.pipeline.search.item_scores(request, rows[None])[0], abs=1e-4)
    with pytest.raises(RecsysError, match="no user 'nobody'"):
        saved.user_vectors(["user-1", "nobody"])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_score_takes_data_frames(saved, frame):
    items = ["app-1", "app-2", "app-3"]
    assert saved.score(frame({"user_id": ["user-1"] * 3, "item_id": items})) == pytest.approx(
        saved.score_items("user-1", items)
    )


def test_whole_floats_are_the_same_ids_as_integers():
    rows = rows_to_score(pd.DataFrame({"user_id": [7.0, None, 2e15], "item_id": [1.5, 2.0, 2.0]}))
    assert rows.to_pydict() == {"user_id": ["7", None, "2000000000000000"], "item_id": ["1.5", "2", "2"]}


def test_saving_replaces_only_a_saved_recommender(saved, tmp_path):
    for _ in range(2):
        saved.save(tmp_path / "model")
    assert Recommender.load(tmp_path / "model").settings.text == saved.settings.text
    assert saved.settings.text != read_settings(tmp_path / "none")[0].text
    with pytest.raises(RecsysError, match="something other"):
        saved.save(tmp_path)
    assert (tmp_path / "model/bundle").exists()


def test_a_misspelt_setting_fails_before_anything_is_read():
    with pytest.raises(RecsysError, match=r'Did you mean "retrieval\.epochs"'):
        fit("no-such-file.csv", settings={"retrieval.epoch": 1})
