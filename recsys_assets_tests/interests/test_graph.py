from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest

from recsys_assets.interests.graph import build_graph
from recsys_assets.settings.models import GraphSettings
from recsys_assets_tests.support import engagements, log_of


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    histories = {user: zip(rng.permutation(40)[: rng.integers(1, 15)], range(15), strict=False) for user in range(60)}
    return log_of(engagements(histories))


def slow_weights(histories, settings):
    weights, totals = np.zeros((40, 40)), np.zeros(40)
    for user in range(len(histories)):
        own = histories.take(np.array([user]))
        strengths = own.strengths * len(own.values) ** -settings.user_damping
        np.add.at(totals, own.values, strengths)
        for (first, item), (second, other) in permutations(enumerate(own.values), 2):
            if item != other and abs(second - first) <= settings.window:
                closeness = 1 / (1 + abs(second - first) / settings.closeness)
                if own.baskets[first] == own.baskets[second] != 0:
                    closeness = max(closeness, 0.5)
                elif second < first:
                    closeness *= settings.backward
                weights[item, other] += closeness * np.sqrt(strengths[first] * strengths[second])
    totals += settings.shrinkage * totals.sum() / len(histories.values)
    return weights / np.sqrt(np.outer(totals, totals))


def with_strengths_baskets_and_repeats(histories):
    rng, count = np.random.default_rng(1), len(histories.values)
    return replace(
        histories,
        values=rng.integers(40, size=count, dtype=np.int32),
        strengths=rng.uniform(0.5, 3, count).astype(np.float32),
        baskets=rng.integers(3, size=count, dtype=np.uint32),
    )


@pytest.mark.parametrize("whole", [False, True])
def test_each_item_keeps_its_strongest_neighbours(log, whole):
    settings = GraphSettings(neighbours=5, window=4, closeness=2)
    histories = with_strengths_baskets_and_repeats(log.histories) if whole else log.histories
    found, expected = (
        build_graph(histories, log.items, settings).neighbours.toarray(),
        slow_weights(histories, settings),
    )
    assert np.count_nonzero(found, axis=1).max() == 5
    np.testing.assert_allclose(found[found > 0], expected[found > 0], rtol=1e-5)
    np.testing.assert_allclose(np.sort(found)[:, -5:], np.sort(expected)[:, -5:], rtol=1e-5)


def test_the_papers_graph_joins_any_two_items_with_a_common_user(log):
    graph = build_graph(log.histories, log.items, GraphSettings(neighbours=0, window=0, weighted=False))
    engaged = log.histories.matrix(40).toarray()
    assert (graph.neighbours.toarray() == (engaged.T @ engaged > 0) & ~np.eye(40, dtype=bool)).all()
