"""Serving and the backtest ask through one pipeline, and all of a request reaches it."""

import numpy as np
import pytest

from recsys_assets import Recommender
from recsys_assets.evaluation.backtest import Evaluation, wanted_after
from recsys_assets.evaluation.scores import K
from recsys_assets.recommender.bundle import Bundle
from recsys_assets.recommender.pipeline import Pipeline
from recsys_assets.recommender.request import Request
from recsys_assets.recommender.snapshot import Snapshot
from recsys_assets.settings.file import read_settings
from recsys_assets_tests.recommender.variants import with_ranking


def test_a_served_score_equals_the_backtests_for_the_same_request(built_home, trained):
    """The server stands on the snapshot that a load at the cut would have made."""
    past, log = trained.backtest.log, trained.log
    held_out = wanted_after(log, past.end, read_settings(built_home.settings_file)[0])
    tested = Pipeline(trained.gated, log.before(past.end), trained.text).lists(held_out.requests, K)
    np.testing.assert_allclose(held_out.quality(tested.items)[1], built_home.load(Evaluation, "evaluation").final)

    server = Recommender(Bundle(trained.gated, Snapshot.of(past, trained.texts, 0, simulated=True)))
    rows = np.flatnonzero(held_out.requests.events.last_times(0) < past.end)[:40]
    answers = server.recommend_many([Request(user) for user in log.users.names(held_out.requests.users[rows])], 10)
    assert len(answers) == 40
    for row, answer in zip(rows, answers, strict=True):
        assert [item.score for item in answer.items] == pytest.approx(tested.scores[row, :10], abs=1e-4)
        assert answer.item_ids == log.items.names(tested.items[row, :10])


def test_the_time_and_the_context_reach_pcr_ca(shop):
    alone = Recommender(with_ranking(shop.recommender.bundle, final="pcr_ca"))

    def scores(hours, **context):
        answer = alone.recommend("user-0", 1000, timestamp=shop.log.end + 3600 * hours, context=context)
        return np.array([item.score for item in sorted(answer.items[:100], key=lambda item: item.item_id)]).mean()

    assert scores(1, device="tv") < scores(1, device="phone") - 0.1  # nobody buys on a television
    assert scores(1) == scores(1) != scores(13)
