"""Reasons against brute force: every item of the history is taken away in turn, and the list is scored again."""

from dataclasses import replace

import numpy as np
import pytest

from recsys_assets import Recommender
from recsys_assets.recommender.reasons import _MOST_REMOVALS
from recsys_assets.recommender.request import Request, on_rows
from recsys_assets_tests.recommender.variants import active_users, history_of

NEARLY = 0.8  # of the largest drop


def audit(recommender, asked):
    """The fraction of results that name an item, and of those, the fraction that name the right one or nearly."""
    log, right, results = recommender.log, [], 0
    for request, answer in zip(asked, recommender.recommend_many(asked), strict=True):
        whole, listed = on_rows(log, [request], recommender.snapshot.now()), log.items.rows(answer.item_ids)
        history = np.unique(whole.histories.values)
        copies = whole.take(np.zeros(len(history), int))
        without = replace(copies, events=copies.events.where(copies.events.values != history[copies.events.owners]))
        scores = recommender.pipeline.scores(without, np.tile(listed, (len(history), 1)))
        for item, lowered in zip(answer.items, scores.T, strict=True):
            results += 1
            if item.because:
                drops = dict(zip(log.items.names(history), item.score - lowered, strict=True))
                assert drops[item.because] > 0 and item.reason.startswith("Because you chose")
                right.append(drops[item.because] >= NEARLY * max(drops.values()))
    print(f"{len(right) / results:.1%} of {results} results name an item, and {np.mean(right):.1%} the right one")
    return len(right) / results, np.mean(right)


@pytest.fixture(scope="module")
def store(built_home):
    return Recommender.load(built_home.root)


def test_a_reason_names_the_item_that_accounts_for_the_result(store):
    named, right = audit(store, [Request(user) for user in active_users(store.log, 60)])
    assert named > 0.5 and right >= 0.9


def test_it_does_so_for_a_history_too_long_to_try_whole(store):
    """Each history joins several users', so it has many tastes."""
    joined = [name for user in active_users(store.log, 300) for name in history_of(store.log, user)]
    histories = [joined[start : start + 80] for start in range(0, 1600, 80)]
    assert min(len({*history}) for history in histories) > 1.25 * _MOST_REMOVALS
    named, right = audit(store, [Request.of(None, history) for history in histories])
    assert named > 0.5 and right >= 0.9


def test_a_history_of_one_item_is_its_own_reason(shop):
    items = shop.recommender.recommend(history=["chess-3"], k=3).items
    assert {(item.because, item.reason) for item in items} == {("chess-3", "Because you chose The chess-3")}
