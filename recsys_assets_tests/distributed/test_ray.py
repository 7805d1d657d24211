import os
import secrets
import signal
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pytest

from recsys_assets.content import text
from recsys_assets.dataset.splits import Dataset
from recsys_assets.distributed.connection import kept_to_this_machine
from recsys_assets.distributed.exchange import Stored
from recsys_assets.distributed.lists import every_list
from recsys_assets.distributed.workers import Workers
from recsys_assets.errors import RecsysError
from recsys_assets.home import Home
from recsys_assets.interests import graph
from recsys_assets.recommender import api
from recsys_assets.recommender.training import fit_behind
from recsys_assets.retrieval.uic.fit import fit_uic
from recsys_assets.settings.models import GraphSettings
from recsys_assets.settings.root import Settings
from recsys_assets.settings.text import TextSettings
from recsys_assets_tests.distributed.jobs import fit_large_table, fit_line
from recsys_assets_tests.support import TEXT_MODEL

cluster_utils = pytest.importorskip("ray.cluster_utils")

INPUTS = np.random.default_rng(0).normal(size=(64, 3)).astype(np.float32)


@pytest.fixture(scope="module")
def address():
    """Two nodes of one core each, so two workers are on different nodes."""
    with pytest.MonkeyPatch.context() as patch, kept_to_this_machine():
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
        patch.setenv("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", "0.5")
        cluster = cluster_utils.Cluster()
        try:
            for _ in range(2):
                cluster.add_node(num_cpus=1, include_dashboard=False)
            yield cluster.address
        finally:
            cluster.shutdown()


@pytest.fixture
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared")
    yield folder
    assert not list(folder.iterdir())


@pytest.fixture
def workers(address, built_home, shared):
    return Workers(built_home, Settings(device="cpu", ray={"workers": 2, "address": address, "storage": str(shared)}))


@pytest.fixture
def one_worker(address, built_home, shared):
    """For work whose imports cost more than it does."""
    ray = {"workers": 1, "address": address, "storage": str(shared)}
    return Workers(built_home, Settings(device="cpu", ray=ray))


def test_two_workers_take_the_steps_of_one_on_half_the_rows_though_one_is_killed(workers, tmp_path):
    alone, together = fit_line(INPUTS), workers.fit("line", partial(fit_line, INPUTS, tmp_path, "killed"))
    assert len(list(tmp_path.iterdir())) == 2  # the killed worker and its successor
    np.testing.assert_allclose(together.weights, alone.weights, atol=1e-5)
    assert (together.epochs, together.rows_met) == (alone.epochs, alone.rows_met / 2) == (4, 128)


@pytest.mark.slow
def test_two_workers_move_the_rows_of_a_large_table_as_one_does(workers):
    alone, together = fit_large_table(INPUTS), workers.fit("table", partial(fit_large_table, INPUTS))
    assert (alone.weights * INPUTS).mean() > 0.1
    np.testing.assert_allclose(together.weights, alone.weights, atol=1e-4)


@pytest.mark.slow
def test_a_mistake_on_one_worker_reaches_the_user_and_is_not_tried_again(workers, tmp_path):
    with pytest.raises(RecsysError, match=r"^Training the line model diverged.*line\.learning_rate\.$"):
        workers.fit("line", partial(fit_line, INPUTS, tmp_path, "diverged"))
    assert len(list(tmp_path.iterdir())) == 1


def best(model):
    return max(entry["validation"] for entry in model.curve)


@pytest.mark.slow
def test_two_workers_train_both_models_as_well_as_one(workers, built_home, trained):
    dataset, settings = Stored.of(built_home, Dataset, "backtest/dataset"), workers.settings
    uic, pcr_ca, vectors = trained.backtest_uic, trained.backtest_pcr_ca, trained.texts.on(trained.backtest.log.items)
    inputs = uic.graph, uic.clusters, uic.interests, vectors, uic.settings, settings.seed
    retriever = workers.fit("retrieval", partial(fit_uic, dataset, *inputs))
    assert best(retriever) == pytest.approx(best(uic), abs=0.02)
    inputs = uic, trained.codebook, vectors, pcr_ca.settings, settings.seed
    ranker = workers.fit("ranking", partial(fit_behind, dataset, *inputs))
    assert best(ranker) == pytest.approx(best(pcr_ca), abs=0.02)
    # Workers that each took whole batches would repeat one process to the last digit.
    assert best(retriever) != best(uic) and best(ranker) != best(pcr_ca)


def test_the_graph_is_the_same(workers, trained, monkeypatch):
    monkeypatch.setattr(graph, "_EDGES_IN_A_BLOCK", 1)
    build = partial(graph.build_graph, trained.log.histories, trained.log.items, GraphSettings())
    here, there = build().neighbours, build(workers.map_by_core).neighbours
    assert here.nnz and (here != there).nnz == 0


def test_embeddings_are_the_same_and_are_cached(one_worker, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_TEXTS_PER_CACHE_FILE", 2)
    titles, nothing = ["Chess", "Go", "Night sky", "Budget planner", "Run tracker"], [None] * 5
    catalogue = pa.table({"item_id": titles, "title": titles, "description": nothing, "categories": nothing})
    embed = partial(text.embed_items, catalogue, TextSettings(model=TEXT_MODEL))
    there, fresh = embed(tmp_path / "there", one_worker.map)
    np.testing.assert_allclose(there.vectors, embed(tmp_path / "here")[0].vectors, atol=1e-6)
    assert (fresh, embed(tmp_path / "there")[1]) == (5, 0)


def test_every_users_list_is_the_same(one_worker, built_home, monkeypatch):
    here = api.Recommender.load(built_home.root).export(5).read_all()
    # The small store's users fit in one part, so ask for it twice.
    monkeypatch.setattr(api.Recommender, "export_starts", [0, 0])
    assert every_list(one_worker, 5).read_all() == pa.concat_tables([here, here])


def test_pieces_outlive_a_killed_worker(workers, tmp_path):
    def square(mark, number):
        if number == 3 and not mark.exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return pa.table({"square": [number**2]})

    tables = workers.map_by_core(partial(square, tmp_path / "died"), range(6))
    assert pa.concat_tables(tables)["square"].to_pylist() == [0, 1, 4, 9, 16, 25]
    assert (tmp_path / "died").exists()


def test_a_mistake_in_a_piece_reaches_the_user(one_worker):
    def refuse(number):
        raise RecsysError("Give another number.")

    with pytest.raises(RecsysError, match=r"^Give another number\.$"):
        list(one_worker.map_by_core(partial(refuse), range(2)))


def test_more_workers_than_ray_has_room_for_is_an_error(address, tmp_path):
    with pytest.raises(RecsysError, match=r"ray\.workers is 3, but Ray has room for 2"):
        Workers(Home(tmp_path), Settings(ray={"workers": 3, "address": address})).fit("line", partial(fit_line, INPUTS))


def test_the_nodes_listen_on_loopback_only(address):
    sockets = [each for child in psutil.Process(os.getpid()).children(recursive=True) for each in _sockets(child)]
    assert {each.laddr.ip.removeprefix("::ffff:") for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}


def _sockets(process):
    try:
        return process.net_connections()
    except psutil.NoSuchProcess:
        return []
