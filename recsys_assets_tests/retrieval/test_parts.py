import numpy as np
import pytest
import torch

from recsys_assets.dataset.sequences import Sequences
from recsys_assets.retrieval.uic.index import ClusterIndex
from recsys_assets.retrieval.uic.softmax import softmax_loss


def sequences(*rows):
    values = np.array([value for row in rows for value in row], int)
    return Sequences.of_lengths(np.array([len(row) for row in rows]), values, np.zeros_like(values))


@pytest.mark.parametrize(("precision", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.02)])
def test_the_fused_softmax_equals_autograds_in_value_and_gradients(monkeypatch, precision, tolerance):
    monkeypatch.setattr("recsys_assets.retrieval.uic.softmax.fast_precision", lambda: precision)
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
