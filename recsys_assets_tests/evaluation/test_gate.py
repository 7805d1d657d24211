from dataclasses import replace

import numpy as np
import pytest

from recsys_assets.evaluation.backtest import evaluate
from recsys_assets.evaluation.gate import Evidence, compare, decide
from recsys_assets.evaluation.personal import Tuning
from recsys_assets.settings.operation import OperationSettings
from recsys_assets.settings.root import Settings

SETTINGS = OperationSettings(gate_margin=0.1, gate_users=50)


def evidence(users, challenger, champion=0.3, baseline=0.1, first_user=0):
    """Users differ much more than the methods do, which only a paired test sees through."""
    rng = np.random.default_rng(first_user)
    ease = rng.exponential(size=(users, 1))
    scores = ease * [challenger, champion, baseline] + rng.normal(0, 0.06, (users, 3))
    return Evidence(np.arange(first_user, first_user + users, dtype=np.uint64), scores)


@pytest.mark.parametrize(
    ("found", "outcome", "reason"),
    [
        (evidence(1000, 0.29), "promoted", "no more than 10% behind"),
        (evidence(1000, 0.25), "refused", "behind the champion:"),
        (evidence(1000, 0.3, baseline=0.4), "refused", "behind popularity:"),
        (evidence(60, 0.27), "held", "within 10% of the champion:"),
        (evidence(49, 0.9), "held", "needs 50 users"),
    ],
)
def test_decisions(found, outcome, reason):
    decision = decide(found, SETTINGS)
    assert decision.outcome == outcome
    assert reason in decision.reason


@pytest.mark.parametrize("routine", [False, True])
def test_lists_that_find_nothing_are_refused_even_if_the_rivals_find_nothing_too(routine):
    nothing = Evidence(np.arange(100, dtype=np.uint64), np.zeros((100, 3)))
    decision = decide(nothing, SETTINGS, routine=routine)
    assert decision.outcome == "refused" and "held nothing" in decision.reason


def test_a_catalogue_with_nothing_in_stock_is_refused(trained):
    catalogue = replace(trained.log.catalogue, available=np.zeros(len(trained.log.items), bool))
    log, settings = replace(trained.log, catalogue=catalogue), Settings()
    evaluation = evaluate(log, trained.backtest, trained.gated, trained.texts, settings, Tuning({}))
    found = compare(log, trained.gated, evaluation, trained.texts, trained.gated, trained.texts, settings)
    assert decide(found, settings.operation, routine=True).outcome == "refused"


def test_a_routine_refresh_need_only_seem_good_enough():
    found = evidence(60, 0.28)
    assert [decide(found, SETTINGS, routine=routine).outcome for routine in (False, True)] == ["held", "promoted"]


def test_a_user_counts_once_by_their_newest_scores():
    earlier, newer = evidence(30, 0.3), evidence(30, 0.3, first_user=20)
    both = newer.after(earlier)
    assert sorted(both.users) == list(range(50))
    np.testing.assert_array_equal(both.scores[both.users == 25], newer.scores[[5]])
