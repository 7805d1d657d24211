import pytest

from recsys_assets.dataset.splits import cases_after, time_cut, with_validation
from recsys_assets.errors import RecsysError
from recsys_assets.settings.models import SplitSettings
from recsys_assets_tests.support import engagements, log_of


def pairs(sequences, users):
    return set(zip(users[sequences.owners].tolist(), sequences.values.tolist(), strict=True))


def test_no_validation_answer_is_trained_on_or_given(trained):
    cases, training = trained.backtest.validation, trained.backtest.training
    truth = pairs(cases.truth, cases.queries.users)
    assert cases.after_cut.any() and not cases.after_cut.all()
    assert not truth & set(zip(training.histories.owners.tolist(), training.histories.values.tolist(), strict=True))
    assert not truth & pairs(cases.queries.histories, cases.queries.users)
    assert (
        training.histories.times.max() < trained.backtest.validation_start <= trained.backtest.log.histories.times.max()
    )


def test_the_users_held_out_for_being_away_are_much_the_same_the_next_day():
    histories = {user: [(step, 1000 * user + step) for step in range(6)] for user in range(400)}
    away = []
    for users in (range(390), range(400)):
        log = log_of(engagements({user: histories[user] for user in users}))
        cases = with_validation(log, SplitSettings(), 0).validation
        away.append(set(log.users.names(cases.queries.users[~cases.after_cut])))
    assert len(away[0] & away[1]) > 0.9 * len(away[0]) > 100


def test_the_stretch_is_as_short_as_gives_the_users_asked_for(trained):
    few, many = (SplitSettings(users=users, share=0.25) for users in (20, 200))
    short, long = time_cut(trained.log, few), time_cut(trained.log, many)
    assert short > long
    assert len(cases_after(trained.log, long, many, 0)) >= 200


def test_a_log_whose_users_never_return_is_split_within_visits():
    log = log_of(engagements({user: [(step, 1000 * user + step) for step in range(6)] for user in range(200)}))
    cases = with_validation(log, SplitSettings(), 0).validation
    assert cases.after_cut.sum() >= 40
    assert (cases.queries.histories.lengths > 0).all()


def test_a_tiny_log_is_refused_with_its_size():
    with pytest.raises(RecsysError, match=r"too small to split.*6 engagements by 3 users"):
        time_cut(log_of(engagements({user: [(0, user), (1, 10 + user)] for user in range(3)})), SplitSettings())
