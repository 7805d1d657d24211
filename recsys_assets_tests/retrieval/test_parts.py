import numpy as np
import pytest
import torch
from scipy import sparse

from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.vocabulary import Vocabulary
from recsys_assets.interests.graph import ItemGraph
from recsys_assets.retrieval.index import ClusterIndex
from recsys_assets.retrieval.softmax import softmax_loss
from recsys_assets.retrieval.walk import Walk


def sequences(*rows):
    values = np.array([value for row in rows for value in row], int)
    return Sequences.of_lengths(np.array([len(row) for row in rows]), values, np.zeros_like(values))


@pytest.mark.parametrize(("precision", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.02)])
def test_the_fused_softmax_equals_autograds_in_value_and_gradients(monkeypatch, precision, tolerance):
    monkeypatch.setattr("recsys_assets.retrieval.softmax.fast_precision", lambda: precision)
    torch.manual_seed(0)
    users, items = torch.randn(5, 4, requires_grad=True), torch.randn(9, 4, requires_grad=True)
    bias, targets, weights = torch.randn(9), torch.randint(6, (5, 3)), torch.rand(5, 3).softmax(1)
    excluded = torch.tensor([7, 17, 44])
    logits = (users @ items.T + bias).flatten().index_fill(0, excluded, -torch.inf).view(5, 9)
    plain = -(logits.log_softmax(1).gather(1, targets) * weights).sum(1).mean()
    fused = softmax_loss(users, items, bias, targets, weights, torch.stack([excluded // 9, excluded % 9]))
    both = [(loss, *torch.autograd.grad(loss, [users, items])) for loss in (fused, plain)]
    torch.testing.assert_close(*both, atol=tolerance, rtol=0)


def test_the_index_searches_only_the_chosen_clusters_unless_they_hold_too_few():
    rng = np.random.default_rng(0)
    vectors, users = rng.normal(size=(200, 8)).astype("f"), rng.normal(size=(2, 8)).astype("f")
    labels, eligible = np.arange(200) % 10, np.arange(200) >= 10
    in_budget = eligible & (labels >= 8)
    seen = [[18, 19, 28], np.flatnonzero(in_budget)[3:]]
    found = ClusterIndex(vectors, labels, 10, eligible).search(
        users, np.tile(np.arange(10.0), (2, 1)), 30, sequences(*seen), 5
    )
    for user, allowed in enumerate([in_budget, eligible]):
        ranked = [item for item in np.argsort(-vectors @ users[user]) if allowed[item] and item not in seen[user]]
        assert found[user].tolist() == ranked[:5]


def test_the_walk_equals_matrix_products_on_a_catalogue_in_another_order():
    rng = np.random.default_rng(0)
    edges = (rng.random((30, 30)) * (rng.random((30, 30)) < 0.4)).astype("f")
    graph = ItemGraph(Vocabulary.of(map(str, range(30))), sparse.csr_array(edges))
    history = sequences([3, 8], [5])
    walk = Walk(graph, Vocabulary.of(map(str, range(29, -1, -1))))
    items, votes = walk.pool(history, history, np.array([[8, 1, 1], [2, -1, 5]], np.int32), 4, np.ones(30, bool))

    steps = (edges / edges.sum(axis=1, keepdims=True))[::-1, ::-1]
    start = np.zeros(30)
    start[[3, 8]] = 0.9 / 1.9, 1 / 1.9
    reached, pool = start @ steps, items[0][items[0] >= 0]
    assert sorted(pool) == sorted({1, *[item for item in np.argsort(-reached) if item not in (3, 8)][:4]})
    expected = np.stack([reached, steps @ start, steps @ reached], axis=1)[pool]
    np.testing.assert_allclose(votes[0, : len(pool)][:, [0, 3, 4]], expected, rtol=1e-4)
