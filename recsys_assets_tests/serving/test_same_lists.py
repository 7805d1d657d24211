import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import duckdb
import mlflow.pyfunc
import pandas as pd
import pytest
from click.testing import CliRunner

from recsys_assets import Recommender
from recsys_assets.cli import recsys
from recsys_assets.home import Home
from recsys_assets.recommender.bundle import Bundle
from recsys_assets.recommender.snapshot import Snapshot
from recsys_assets.registry.packaging import FOLDERS, save_models
from recsys_assets.settings.file import read_settings
from recsys_assets_tests.recommender.variants import active_users, publish, with_attributes
from recsys_assets_tests.serving.servers import following, ids_in, served

NESTED = {
    "where": {"price": {"max": 35}},
    "boost": [{"where": {"brand": ["A"]}, "by": 3}],
    "pin": {"app-9": 5},
    "per": {"categories": 3},
}


@pytest.fixture(scope="module")
def store(built_home, tmp_path_factory):
    """With attributes, and a named set of rules."""
    home = Home(shutil.copytree(built_home.root, tmp_path_factory.mktemp("store") / "home"))
    publish(home, with_attributes(home.load(Snapshot, "snapshot")))
    named = {"serving.rules.home": {"where": {"regions": {"has": "uk"}}}}
    home.settings_file.write_text(read_settings(home.settings_file, named)[1])
    return home


@pytest.fixture(scope="module")
def model(store, tmp_path_factory):
    python, root = Recommender.load(store.root), tmp_path_factory.mktemp("models")
    save_models(Bundle(python.bundle.model, python.snapshot), root, python.settings.serving.rules)
    return mlflow.pyfunc.load_model(root / FOLDERS["recommender"])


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
        (
            {"rule_set": "home", "offset": 3, "fade": 0.5, "explore": 0.3, "seed": 4} | NESTED,
            "--rule-set home --offset 3 --fade 0.5 --explore 0.3 --seed 4 --pin app-9=5 --per categories=3 "
            + " ".join(f"--{name} {json.dumps(NESTED[name], separators=',:')}" for name in ("where", "boost")),
            "parquet",
        ),
    ],
)
def test_python_cli_http_mlflow_and_export_give_the_same_lists(store, model, tmp_path, rules, flags, extension):
    python, out = Recommender.load(store.root), tmp_path / f"lists.{extension}"
    [idle] = python.log.users.names(python.log.histories.lengths.argmin()[None])
    users = [idle, *active_users(python.log, 12)]
    lists = {user: python.recommend(user, 7, **rules).item_ids for user in users}
    assert {item.reason for item in python.recommend(idle).items} == {"Picked for your profile and context"}
    assert {len(items) for items in lists.values()} == {7}

    for user in users[:2]:
        assert ids_from(store, "recommend", user, "-k", 7, *flags.split()) == lists[user]

    with served(following(store)) as client, ThreadPoolExecutor(6) as pool:
        others = {name: value for name, value in rules.items() if name != "offset"}
        body = {"k": 7, "offset": rules.get("offset", 0), "rules": others}
        replies = pool.map(lambda user: client.post("/recommend", json={"user_id": user, **body}), users)
        assert dict(zip(users, map(ids_in, replies), strict=True)) == lists

    params = {name: json.dumps(value) if name in NESTED else value for name, value in rules.items()}
    predicted = model.predict(pd.DataFrame({"user_id": users}), params={"k": 7, **params})
    assert predicted.groupby("user_id")["item_id"].agg(list).to_dict() == lists

    command(store, "export", "--out", out, "-k", 7, *flags.split())
    exported = dict(duckdb.sql(f"select user_id, list(item_id order by rank) from '{out}' group by 1").fetchall())
    assert len(exported) == len(python.log.users)
    assert {user: exported[user] for user in users} == lists
    if "explore" in rules:
        query = f"select rank, propensity from '{out}' where user_id = ? order by rank"
        expected = list(enumerate((item.propensity for item in python.recommend(idle, 7, **rules).items), 4))
        assert duckdb.execute(query, [idle]).fetchall() == expected
        assert list(zip(predicted["rank"], predicted["propensity"], strict=True))[:7] == expected


def test_histories_similar_items_searches_and_scores_are_the_same_too(store, model, tmp_path):
    python, history = Recommender.load(store.root), ["app-3", "gone", "app-4"]
    [user] = active_users(python.log, 1)
    with served(following(store)) as client:
        printed = json.loads(command(store, "recommend", user, "--history", ",".join(history), "--json"))
        assert printed == client.post("/recommend", json={"user_id": user, "history": history}).json()
        assert (printed["model_version"], printed["unknown_items"]) == (1, ["gone"])

        anonymous = python.recommend(history=history).item_ids
        assert ids_in(client.post("/recommend", json={"history": history})) == anonymous
        assert list(model.predict(pd.DataFrame({"history": [history]}))["item_id"]) == anonymous

        reranked = client.post("/rerank", json={"user_id": user, "candidates": anonymous})
        assert ids_in(reranked) == python.rerank(anonymous, user).item_ids

        similar = ids_in(client.post("/similar", json={"item_id": "app-3"}))
        assert similar == python.similar("app-3").item_ids == ids_from(store, "similar", "app-3")

        basket = ids_in(client.post("/together", json={"item_ids": history, "user_id": user}))
        assert basket == python.together(history, user).item_ids != []
        assert basket == ids_from(store, "together", ",".join(history), "--user", user)

        audience = client.post("/audience", json={"item_id": "app-3"}).json()
        assert audience == json.loads(command(store, "audience", "app-3", "--json"))

        hot = ids_in(client.post("/recommend", json={"list": "trending", "window": 12}))
        assert hot == ids_from(store, "recommend", "--list", "trending", "--window", 12)
        predicted = model.predict(pd.DataFrame({"user_id": ["anyone"]}), params={"list": "trending", "window": 12})
        assert hot == list(predicted["item_id"])

        rows = [{"k": 3}, {"list": "new"}]
        page = client.post("/page", json={"user_id": user, "rows": rows}).json()["rows"]
        assert page == [asdict(row) for row in python.page(rows, user)]

        found = ids_in(client.post("/search", json={"query": "word games"}))
        assert found == python.search("word games").item_ids == ids_from(store, "search", "word", "games")

        pd.DataFrame({"user_id": user, "item_id": history}).to_csv(tmp_path / "asked.csv", index=False)
        command(store, "score", tmp_path / "asked.csv", "--out", tmp_path / "scored.csv")
        scores = client.post("/score", json={"user_id": user, "item_ids": history}).json()["scores"]
        assert scores == pytest.approx(list(pd.read_csv(tmp_path / "scored.csv")["score"]))
