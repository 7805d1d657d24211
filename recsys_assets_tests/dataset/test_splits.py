import numpy as np
import pytest

from recsys_assets.dataset.splits import evaluation_set, time_cut, with_validation
from recsys_assets.errors import RecsysError
from recsys_assets.settings.models import SplitSettings
from recsys_assets_tests.support import engagements, log_of


def pairs(sequences, users):
    return set(zip(users[sequences.owners].tolist(), sequences.values.tolist(), strict=True))


def test_no_validation_answer_is_trained_on_or_given(trained):
    held_out, training = trained.backtest.validation, trained.backtest.training
    targets = pairs(held_out.targets, held_out.requests.users)
    assert 0 < len(trained.backtest.returning) < len(held_out)
    assert not targets & set(zip(training.histories.owners.tolist(), training.histories.values.tolist(), strict=True))
    rows = np.arange(len(held_out))
    assert not pairs(held_out.targets, rows) & pairs(held_out.requests.events, rows)
    assert (
        training.histories.times.max() < trained.backtest.validation_start <= trained.backtest.log.histories.times.max()
    )


def test_the_window_is_as_short_as_gives_the_users_asked_for(trained):
    few, many = (SplitSettings(users=users, share=0.25) for users in (20, 200))
    short, long = time_cut(trained.log, few), time_cut(trained.log, many)
    assert short > long
    assert len(evaluation_set(trained.log, long, many, 0)) >= 200


def test_a_log_whose_users_never_return_is_split_within_visits():
    log = log_of(engagements({user: [(step, 1000 * user + step) for step in range(6)] for user in range(200)}))
    held_out = with_validation(log, SplitSettings(), 0).returning
    assert len(held_out) >= 30
    assert (held_out.requests.histories.lengths > 0).all()


def test_a_tiny_log_is_refused_with_its_size():
    with pytest.raises(RecsysError, match=r"too small to split.*6 engagements by 3 users"):
        time_cut(log_of(engagements({user: [(0, user), (1, 10 + user)] for user in range(3)})), SplitSettings())
