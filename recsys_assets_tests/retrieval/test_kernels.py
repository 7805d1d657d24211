"""The sources' fast kernels against dense arithmetic."""

from dataclasses import fields

import numpy as np
import pytest
from scipy import sparse

from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.retrieval.neighbours import WEIGHTINGS, Neighbours, Starts
from recsys_assets.retrieval.sources.linear import ease
from recsys_assets.retrieval.uic.space import Space

ITEMS = 30
HISTORIES = [[3, 8, 3, 20], [], [5]]


def sequences(rows):
    values = np.array([value for row in rows for value in row], int)
    return Sequences.of_lengths(np.array([len(row) for row in rows]), values, np.zeros_like(values))


def sparse_random(rows, columns, lowest=0.0):
    rng = np.random.default_rng(rows)
    return (rng.uniform(lowest, 1, (rows, columns)) * (rng.random((rows, columns)) < 0.4)).astype("f")


@pytest.fixture
def walk():
    """A signed matrix, the histories' starts, and the [users, weightings, items] sums that they reach."""
    matrix, rows = sparse_random(ITEMS, ITEMS, -0.3), sequences(HISTORIES)
    starts = Starts(rows, np.random.default_rng(1).uniform(-0.2, 1, (len(rows.values), len(WEIGHTINGS))).astype("f"))
    sums = np.stack([rows.matrix(ITEMS, weights).toarray() @ matrix for weights in starts.weights.T], axis=1)
    return matrix, starts, sums


@pytest.mark.parametrize("count", [4, ITEMS])
def test_the_best_neighbours_have_the_highest_positive_sums(walk, count):
    (matrix, starts, sums), allowed = walk, np.arange(ITEMS) % 4 > 0
    found = Neighbours(sparse.csr_array(matrix)).best(starts, "last", count, starts.rows, allowed)
    for items, own, history in zip(found, sums[:, WEIGHTINGS.index("last")], HISTORIES, strict=True):
        ranked = [item for item in np.argsort(-own) if own[item] > 0 and allowed[item] and item not in history]
        assert sorted(items[items != UNKNOWN]) == sorted(ranked[:count])


def test_neighbours_scores_equal_matrix_products_on_a_catalogue_in_another_order(walk):
    matrix, starts, sums = walk
    stored = Neighbours.on_rows(sparse.csr_array(matrix[::-1, ::-1]), np.arange(ITEMS)[::-1])
    found = stored.scores(starts, starts.rows, np.tile(np.arange(ITEMS, dtype=np.int32), (3, 1)), two_steps=True)
    best_unseen = np.where(starts.rows.matrix(ITEMS).toarray()[:, None], 0, sums).max(axis=2, keepdims=True)
    expected = {f"{name}_of_best": (sums / best_unseen.clip(1e-9))[:, at] for at, name in enumerate(WEIGHTINGS)}
    expected |= {"recent": sums[:, 0], "all": sums[:, 2], "two_steps": sums[:, 0] @ matrix.T}
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, 1e-4, 1e-5, err_msg=name)


def test_ease_is_a_ridge_regression_of_each_item_on_the_others():
    engagements, penalty = sparse_random(80, 12), 5
    expected = np.zeros((12, 12))
    for item in range(12):
        others = np.delete(np.arange(12), item)
        inputs = engagements[:, others]
        expected[others, item] = np.linalg.solve(
            inputs.T @ inputs + penalty * np.eye(11), inputs.T @ engagements[:, item]
        )
    np.testing.assert_allclose(ease(sparse.csr_array(engagements), penalty), expected, atol=1e-5)


@pytest.mark.parametrize("decay", [1.0, 0.7])
def test_a_users_interests_are_the_weighted_mean_of_their_items(decay):
    of_items = sparse_random(ITEMS, 7)
    space = Space(**{field.name: None for field in fields(Space)} | {"interests": sparse.csr_array(of_items)})
    expected = [
        np.average(of_items[history[::-1]], axis=0, weights=decay ** np.arange(len(history))) if history else [0] * 7
        for history in HISTORIES
    ]
    np.testing.assert_allclose(space.user_interests(sequences(HISTORIES), decay), expected, atol=1e-6)
