import json
from concurrent.futures import ThreadPoolExecutor

import duckdb
import mlflow.pyfunc
import pandas as pd
import pytest
from click.testing import CliRunner

from recsys_assets import Recommender
from recsys_assets.cli import recsys
from recsys_assets.registry.models import Registry
from recsys_assets_tests.recommender.variants import active_users
from recsys_assets_tests.serving.servers import following, ids_in, served


@pytest.fixture(scope="module")
def model(built_home):
    version = Registry(built_home).client.get_model_version_by_alias("recommender", "champion")
    return mlflow.pyfunc.load_model(version.source)


def command(home, *arguments):
    result = CliRunner().invoke(recsys, [*map(str, arguments), "--home", str(home.root)], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def ids_from(home, *arguments):
    return [item["item_id"] for item in json.loads(command(home, *arguments, "--json"))["items"]]


@pytest.mark.parametrize(
    ("rules", "flags", "extension"),
    [
        ({}, "", "parquet"),
        ({"per_interest": 2, "long_tail": 0.5}, "--per-interest 2 --long-tail 0.5", "csv"),
        (
            {"repeats": True, "categories": ["Puzzle", "Music"], "deny": ["app-1", "app-2"]},
            "--repeats --category Puzzle --category Music --deny app-1,app-2",
            "jsonl",
        ),
    ],
)
def test_python_cli_http_mlflow_and_export_give_the_same_lists(built_home, model, tmp_path, rules, flags, extension):
    python, out = Recommender.load(built_home.root), tmp_path / f"lists.{extension}"
    [idle] = python.log.users.names(python.log.histories.lengths.argmin()[None])
    users = [idle, *active_users(python.log, 12)]
    lists = {user: python.recommend(user, 7, **rules).item_ids for user in users}
    assert {item.reason for item in python.recommend(idle).items} == {"Picked for your profile and context"}
    assert {len(items) for items in lists.values()} == {7}

    for user in users[:2]:
        assert ids_from(built_home, "recommend", user, "-k", 7, *flags.split()) == lists[user]

    with served(following(built_home)) as client, ThreadPoolExecutor(6) as pool:
        replies = pool.map(
            lambda user: client.post("/recommend", json={"user_id": user, "k": 7, "rules": rules}), users
        )
        assert dict(zip(users, map(ids_in, replies), strict=True)) == lists

    predicted = model.predict(pd.DataFrame({"user_id": users}), params={"k": 7, **rules})
    assert predicted.groupby("user_id")["item_id"].agg(list).to_dict() == lists

    command(built_home, "export", "--out", out, "-k", 7, *flags.split())
    exported = dict(duckdb.sql(f"select user_id, list(item_id order by rank) from '{out}' group by 1").fetchall())
    assert len(exported) == len(python.log.users)
    assert {user: exported[user] for user in users} == lists


def test_histories_similar_items_searches_and_scores_are_the_same_too(built_home, model, tmp_path):
    python, history = Recommender.load(built_home.root), ["app-3", "gone", "app-4"]
    [user] = active_users(python.log, 1)
    with served(following(built_home)) as client:
        printed = json.loads(command(built_home, "recommend", user, "--history", ",".join(history), "--json"))
        assert printed == client.post("/recommend", json={"user_id": user, "history": history}).json()
        assert (printed["model_version"], printed["unknown_items"]) == (1, ["gone"])

        anonymous = python.recommend(history=history).item_ids
        assert ids_in(client.post("/recommend", json={"history": history})) == anonymous
        assert list(model.predict(pd.DataFrame({"history": [history]}))["item_id"]) == anonymous

        reranked = client.post("/rerank", json={"user_id": user, "candidates": anonymous})
        assert ids_in(reranked) == python.rerank(anonymous, user).item_ids

        similar = ids_in(client.post("/similar", json={"item_id": "app-3"}))
        assert similar == python.similar("app-3").item_ids == ids_from(built_home, "similar", "app-3")

        found = ids_in(client.post("/search", json={"query": "word games"}))
        assert found == python.search("word games").item_ids == ids_from(built_home, "search", "word", "games")

        pd.DataFrame({"user_id": user, "item_id": history}).to_csv(tmp_path / "asked.csv", index=False)
        command(built_home, "score", tmp_path / "asked.csv", "--out", tmp_path / "scored.csv")
        scores = client.post("/score", json={"user_id": user, "item_ids": history}).json()["scores"]
        assert scores == pytest.approx(list(pd.read_csv(tmp_path / "scored.csv")["score"]))
