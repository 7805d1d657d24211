import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import duckdb
import numpy as np
import pytest

from recsys_assets import Recommender
from recsys_assets.home import Pointer
from recsys_assets_tests.recommender.variants import (
    active_users,
    delisting,
    publish,
    with_new_item,
    with_pcr_ca,
    with_ranking,
)
from recsys_assets_tests.serving.servers import eventually, following, ids_in, register, served, set_alias


@pytest.fixture(scope="module")
def built(built_home):
    return Recommender.load(built_home.root)


def mirror(home, version, bundle):
    home.store("champion", str(version), bundle)
    home.point("champion", Pointer(str(version)))


def state(models):
    models.follow_home()
    models.follow_mlflow()
    return models.arms["champion"].version, [part for part, fails in models.failing.items() if fails]


def test_no_request_fails_during_a_promotion_and_a_rollback(home, built):
    other, users, stop = with_ranking(built.bundle, final="pcr_ca"), active_users(built.log, 4), threading.Event()
    models = {1: built, register(home, other): Recommender(other)}
    wanted = {(version, user): model.recommend(user).item_ids for version, model in models.items() for user in users}
    assert any(wanted[1, user] != wanted[2, user] for user in users)
    seen = {user: [] for user in users}

    def keep_asking(user):
        while not stop.is_set():
            reply = client.post("/recommend", json={"user_id": user})
            assert ids_in(reply) == wanted[reply.json()["model_version"], user]
            seen[user].append(reply.json()["model_version"])

    def all_get(version):
        eventually(lambda: any(each.done() for each in asking) or all(got[-1:] == [version] for got in seen.values()))

    # As in a run, which holds both all the while.
    with (
        home.writing(),
        duckdb.connect(home.warehouse),
        served(following(home, poll_seconds=0.05), polling=True) as client,
        ThreadPoolExecutor(len(users)) as pool,
    ):
        asking = [pool.submit(keep_asking, user) for user in users]
        try:
            all_get(1)
            set_alias(home, "champion", 2)
            mirror(home, 2, other)
            all_get(2)
            set_alias(home, "champion", 1)  # as in MLflow's UI: the home's pointer stays behind
            all_get(1)
        finally:
            stop.set()
        for each in asking:
            each.result()
    assert all(np.count_nonzero(np.diff(versions)) == 2 for versions in seen.values())


def test_new_and_delisted_items_arrive_without_a_restart(home, built):
    models, asked = following(home), {"user_id": active_users(built.log, 1)[0], "k": 100}
    with served(models) as client:
        best = ids_in(client.post("/recommend", json=asked))[0]
        publish(home, delisting(with_new_item(built.snapshot, "new", "New", like=best), [best]))
        models.follow_home()
        after = ids_in(client.post("/recommend", json=asked))
        assert "new" in after
        assert best not in after
        assert client.get("/health").json()["snapshot"] == "changed"


def test_a_broken_version_gets_no_traffic_and_a_good_one_after_it_does(home, built):
    models, ranker = following(home), built.bundle.model.pcr_ca
    spoilt = {name: values * np.nan if values.dtype.kind == "f" else values for name, values in ranker.weights.items()}
    set_alias(home, "champion", register(home, with_pcr_ca(built.bundle, weights=spoilt)))
    assert state(models) == (1, ["champion"])

    set_alias(home, "champion", register(home, built.bundle))
    for path in home.mlflow.glob("added-*/**/*.safetensors"):
        path.write_bytes(b"cut short")
    assert state(models) == (1, ["champion"])
    with served(models) as client:
        assert len(ids_in(client.post("/recommend", json={"user_id": "anyone"}))) == 10
        assert client.get("/health").json()["failing"] == ["champion"]
        assert 'recsys_failing{part="champion"} 1.0' in client.get("/metrics").text

    set_alias(home, "champion", register(home, built.bundle))
    assert state(models) == (4, [])


def test_a_broken_snapshot_is_passed_over(home):
    models = following(home)
    home.point("snapshot", Pointer("missing"))
    assert state(models) == (1, ["snapshot"])
    assert len(models.arms["champion"].recommend("anyone").items) == 10


def test_without_mlflow_the_homes_pointer_is_followed(home, built):
    shutil.rmtree(home.mlflow)
    models = following(home)
    assert state(models) == (1, ["mlflow"])
    mirror(home, 2, built.bundle)
    assert state(models) == (2, ["mlflow"])
    assert not home.mlflow.exists()


def test_losing_mlflow_does_not_undo_a_moved_alias(home, built):
    models = following(home)
    set_alias(home, "champion", register(home, built.bundle))
    assert state(models) == (2, [])
    (home.mlflow / "mlflow.db").write_bytes(b"no database" * 1000)
    assert state(models) == (2, ["mlflow"])
