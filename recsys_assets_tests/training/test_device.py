from dataclasses import replace

import numpy as np
import pytest
import torch

from recsys_assets.content.codebook import pretrain
from recsys_assets.content.codes import item_codes
from recsys_assets.ranking.final import FinalRanker, Scorer
from recsys_assets.recommender.api import Recommender
from recsys_assets.recommender.pipeline import Pipeline
from recsys_assets.recommender.training import Backtested, fit_behind
from recsys_assets.retrieval.uic.fit import fit_uic
from recsys_assets.settings.root import Settings
from recsys_assets.training.device import computing_on
from recsys_assets_tests.training.far_device import OnFarDevice


def lists(trained, uic, pcr_ca):
    requests = trained.log.requests(np.flatnonzero(trained.log.histories.lengths)[:40])
    return Pipeline(replace(trained.model, uic=uic, pcr_ca=pcr_ca), trained.log, trained.text).lists(requests, 10)


def test_the_stand_in_refuses_what_a_gpu_would():
    with OnFarDevice():
        with pytest.raises(AssertionError, match="mixes devices"):
            torch.ones(2) + torch.from_numpy(np.ones(2))
        with pytest.raises(AssertionError, match="numpy"):
            np.exp(torch.ones(2))


def test_lists_on_another_device_equal_the_cpus(trained):
    with OnFarDevice():
        there = lists(trained, trained.uic, trained.pcr_ca)
    with torch.autocast("cpu", torch.bfloat16), computing_on("cpu"):  # a caller's autocast changes nothing either
        here = lists(trained, trained.uic, trained.pcr_ca)
    np.testing.assert_allclose(there.scores, here.scores, atol=1e-3)


def test_exports_and_files_are_scored_on_the_device_and_requests_on_the_cpu(built_home, monkeypatch):
    recommender, plain = Recommender.load(built_home.root), Recommender.load(built_home.root).export().read_all()
    monkeypatch.setattr("recsys_assets.recommender.api.device_of", lambda setting: setting)
    monkeypatch.setattr("recsys_assets.recommender.api.computing_on", lambda setting: OnFarDevice())
    assert recommender.export().read_all()["item_id"] == plain["item_id"]
    assert len(recommender.score(plain[:20])) == 20
    assert recommender.recommend(plain["user_id"][0].as_py()).items
    assert not recommender._for_batches.pipeline.search.vectors.is_cpu
    assert not recommender._for_batches.pipeline.pcr_ca.table.semantic.is_cpu
    assert recommender.pipeline.search.vectors.is_cpu


@pytest.mark.parametrize(
    ("preset", "large", "has_bfloat16"), [("default", 1 << 21, False), ("default", 0, True), ("paper", 1 << 21, False)]
)
def test_models_trained_on_another_device_in_mixed_precision_serve_on_the_cpu(
    trained, monkeypatch, preset, large, has_bfloat16
):
    monkeypatch.setattr("torch.cpu.get_capabilities", lambda: {"avx512_bf16": has_bfloat16})
    monkeypatch.setattr("recsys_assets.training.layers._LARGE_TABLE", large)
    monkeypatch.setattr("recsys_assets.training.loop.mixed_precision", lambda: torch.autocast("cpu", torch.bfloat16))
    monkeypatch.setattr("recsys_assets.ranking.pcr_ca.examples._FEWEST_STEPS", 1)
    once, past, known = {"epochs": 1}, trained.backtest, trained.backtest_uic
    settings, text = (
        Settings(preset=preset, codebook=once, retrieval=once, ranking=once),
        trained.texts.on(past.log.items),
    )
    with OnFarDevice():
        codebook = pretrain(trained.texts, settings.codebook, 0)
        uic = fit_uic(past, known.graph, known.clusters, known.interests, text, settings.retrieval, 0)
        pcr_ca = fit_behind(past, uic, codebook, text, settings.ranking, 0)
        assert len(item_codes(pcr_ca.network().autoencoder, trained.texts)) == len(trained.texts.items)
    assert np.isfinite(lists(trained, uic, pcr_ca).scores).all()


def test_a_final_ranker_trained_on_another_device_scores_alike_on_the_cpu(built_home, monkeypatch):
    monkeypatch.setattr("recsys_assets.training.loop.mixed_precision", lambda: torch.autocast("cpu", torch.bfloat16))
    examples = built_home.load(Backtested, "backtest/final_ranker").examples.plain
    asked = examples.by_name, examples.gains.shape
    with OnFarDevice():
        ranker = FinalRanker.untrained().trained(examples, 1, 0)
        there = Scorer(ranker)(*asked)
    assert ranker.is_trained
    np.testing.assert_allclose(there, Scorer(ranker)(*asked), atol=1e-3)
