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


def slow_weights(log, settings):
    weights, strength = np.zeros((40, 40)), np.zeros(40)
    for history in np.split(log.histories.values, log.histories.offsets[1:-1]):
        damping = len(history) ** -settings.user_damping
        strength[history] += damping
        for first, item in enumerate(history):
            for second, other in enumerate(history):
                if 0 < abs(second - first) <= settings.window:
                    direction = 1 if second > first else settings.backward
                    weights[item, other] += damping * direction / (1 + abs(second - first) / settings.closeness)
    strength += settings.shrinkage * strength.sum() / len(log.histories.values)
    return weights / np.sqrt(np.outer(strength, strength))


def test_each_item_keeps_its_strongest_neighbours(log):
    settings = GraphSettings(neighbours=5, window=4)
    found, expected = build_graph(log.histories, log.items, settings).neighbours.toarray(), slow_weights(log, settings)
    assert np.count_nonzero(found, axis=1).max() == 5
    np.testing.assert_allclose(found[found > 0], expected[found > 0], rtol=1e-5)
    np.testing.assert_allclose(np.sort(found)[:, -5:], np.sort(expected)[:, -5:], rtol=1e-5)


def test_the_papers_graph_joins_any_two_items_with_a_common_user(log):
    graph = build_graph(log.histories, log.items, GraphSettings(neighbours=0, window=0, weighted=False))
    engaged = log.histories.matrix(40).toarray()
    assert (graph.neighbours.toarray() == (engaged.T @ engaged > 0) & ~np.eye(40, dtype=bool)).all()
