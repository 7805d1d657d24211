from dataclasses import replace

import numpy as np
import pytest

from recsys_assets.dataset.splits import EvaluationSet
from recsys_assets.evaluation.backtest import Evaluation
from recsys_assets.evaluation.clicks import Answers, Clicks, on_impressions
from recsys_assets.evaluation.methods import FINAL, POPULAR, POPULARITY, Methods
from recsys_assets.evaluation.scores import MAIN, Estimate
from recsys_assets.evaluation.slices import CHOSEN, engagement_groups, item_slices, new_users, spreads
from recsys_assets.recommender.pipeline import Pipeline
from recsys_assets.reports.verdict import Release, advice
from recsys_assets_tests.support import engagements, log_of


@pytest.fixture(scope="module")
def evaluation(built_home):
    return built_home.load(Evaluation, "evaluation")


@pytest.fixture(scope="module")
def pipeline(trained):
    return Pipeline(trained.gated, trained.log.before(trained.backtest.log.end), trained.text)


def test_the_verdict_is_against_the_best_of_five_and_needs_a_sure_gain(evaluation):
    assert list(evaluation.gains) == [*POPULARITY, "Item-kNN", "EASE", "ALS"]
    sure = dict.fromkeys(evaluation.gains, Estimate(0.2, 0.01))
    for gain, users, words in ((0.1, 99, "Better"), (0.04, 99, "No clear"), (-0.1, 99, "Worse"), (0.1, 9, "No clear")):
        verdict = replace(evaluation, gains=sure | {"EASE": Estimate(gain, 0.05)}, users=users).verdict
        assert verdict.startswith(words) and verdict.endswith('"EASE"')


def test_shipping_is_advised_only_for_a_sure_win_that_serves(evaluation):
    win, loss = (replace(evaluation, gains={"EASE": Estimate(gain, 0.05)}, users=99) for gain in (0.1, -0.1))
    assert advice(win, Release(2, 2, "promoted", "")).startswith("Worth shipping")
    assert "version 1 stays in service" in advice(win, Release(2, 1, "refused", ""))
    assert advice(loss, Release(2, 2, "promoted", "")).startswith("Don't ship")


def test_the_gates_baseline_is_the_better_popularity_list(evaluation):
    assert evaluation.baseline.mean() == max(evaluation.lists[method][MAIN].mean for method in POPULARITY)
    assert evaluation.final.mean() == evaluation.lists[FINAL][MAIN].mean


def test_new_users_are_those_with_nothing_before_the_cut(trained, pipeline):
    log, cut = trained.log, int(trained.log.time_at(0.3))
    early = Pipeline(pipeline.model, log.before(cut), pipeline.text)
    first, second = new_users(log, Methods(early, 0.1, {}, 0), 0)
    lengths = log.histories.sums(log.histories.firsts)[log.histories.first_times(0) >= cut]
    assert (first.users, second.users) == (len(lengths), np.count_nonzero(lengths > 1))
    assert 0 < first.ndcg[FINAL].mean != second.ndcg[FINAL].mean


def test_slices_and_spreads_of_lists_that_are_known():
    """All chose the hit, and user n also n items of their own. Later all chose the newcomer."""
    histories = {f"{n:02}": [("hit", 0), *((f"{n}-{own}", 1) for own in range(n // 10)), ("new", 9)] for n in range(20)}
    log = log_of(engagements(histories), [{"item_id": "new"}])
    past, users, (hit, new) = log.before(5), np.arange(20), log.items.rows(["hit", "new"])
    held_out = EvaluationSet(past.requests(users), log.histories.where(log.histories.times > 5))
    lists = {POPULAR: np.full((20, 1), hit), FINAL: np.where(users < 10, hit, new)[:, None]}

    groups = [(group.name, group.ndcg[FINAL].mean) for group in engagement_groups(held_out, lists)]
    assert groups == [("1", 0), ("2", 1)]
    fresh, _ = item_slices(past, held_out, lists)
    assert (fresh.users, fresh.best_baseline, fresh.gains[POPULAR].mean) == (20, POPULAR, 0.5)
    found = spreads(past, held_out, lists)
    assert [(found[name].coverage * 12, found[name].tail_share) for name in (POPULAR, FINAL, CHOSEN)] == [
        (1, 0),
        (2, 0.5),
        (1, 1),
    ]
    as_if = replace(held_out, targets=past.histories)  # 20 of 30 are the hit, which has 20 engagements
    assert spreads(past, as_if, lists)[POPULAR].popularity_bias == pytest.approx(20 / ((20 * 20 + 10) / 30))


def test_past_the_cap_whole_users_impressions_are_sampled(trained, pipeline):
    shown = trained.log.impressions.shown
    held_out = np.bincount(shown.owners[shown.times >= pipeline.log.end])
    everything, some = (
        on_impressions(pipeline.pcr_ca, trained.log, np.random.default_rng(0), most) for most in (10**9, 300)
    )
    assert len(everything.labels) == held_out.sum() > 2 * len(some.labels) >= 600
    np.testing.assert_allclose(some.scores, everything.scores[np.isin(everything.users, some.users)], atol=1e-5)


def test_auc_goes_by_popularity_bucket_and_sampled_rows_claim_no_probabilities():
    items, labels = np.array([0, 49, 50, 99, 500, 900]), np.array([True, False] * 3)
    answers = Answers(0 * items, 0 * items, items, labels, np.array([0.9, 0.1, 0.2, 0.8, 0.5, 0.5]), True)
    clicks, sampled = (Clicks.of(replace(answers, on_impressions=shown), np.arange(1000)) for shown in (True, False))
    aucs = {bucket.name: bucket.auc for bucket in clicks.buckets if bucket.rows}
    assert aucs == {"1 to 50": 1, "51 to 100": 0, "over 500": 0.5}
    assert clicks.figures["calibration"] == pytest.approx(1) and clicks.calibration[-1] == (0.9, 1)
    assert set(sampled.figures) == {"auc", "auc_per_user", "auc_per_request"} and not sampled.calibration
