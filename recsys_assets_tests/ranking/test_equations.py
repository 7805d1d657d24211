"""The fast paths against the paper's equations as written."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from recsys_assets.content.autoencoder import AutoEncoder
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.ranking.pcr_ca.alignment import info_nce
from recsys_assets.ranking.pcr_ca.attention import Attention, Vectors
from recsys_assets.ranking.pcr_ca.examples import Shown
from recsys_assets.ranking.pcr_ca.losses import JointLosses
from recsys_assets.ranking.pcr_ca.network import PcrCa
from recsys_assets.ranking.pcr_ca.ranker import Ranker
from recsys_assets.settings.models import RankingSettings
from recsys_assets.settings.root import Settings
from recsys_assets.training.layers import id_vectors


def pair_logits(network, history, candidate):
    history, candidate = network.narrow(history), network.narrow(candidate)
    joined = torch.cat([history, candidate.expand_as(history), history * candidate], dim=1)
    return network.second(network.first(joined).relu())[:, 0]


def dual_attention(attention, history, candidate):
    by_id = pair_logits(attention.by_id, history.ids, candidate.ids).softmax(0)
    return (by_id + pair_logits(attention.by_meaning, history.semantic, candidate.semantic).softmax(0)) / 2


def assert_same(fast, slow, parameters):
    torch.testing.assert_close(fast, slow)
    gradients = [torch.autograd.grad(loss, parameters, materialize_grads=True) for loss in (fast, slow)]
    assert any(gradient.abs().max() > 1e-4 for gradient in gradients[0])
    torch.testing.assert_close(*gradients, atol=2e-5, rtol=1e-3)


def test_a_training_step_equals_the_equations_row_by_row(trained):
    torch.manual_seed(0)
    settings, rng = Settings(preset="paper").ranking, np.random.default_rng(0)
    model, log = trained.backtest_pcr_ca, trained.backtest.log
    network = PcrCa(len(model.items), AutoEncoder(model.text_width, Settings(preset="paper").codebook), settings)
    ranker = Ranker(model, network, log, trained.texts.on(log.items))
    pool = next(Shown(trained.backtest, None, settings, rng).pools())
    examples = pool.take(rng.permutation(np.flatnonzero(pool.groups.lengths > 2))[:24])
    groups, losses = examples.groups, []

    def vectors(items):
        semantic = network.autoencoder(torch.from_numpy(ranker.text[items])).semantic
        return Vectors(id_vectors(network.ids, ranker.model_rows[items]), semantic)

    for group, column in zip(*np.nonzero(examples.real), strict=True):
        item, past = groups.items[group, column], groups.recent(settings.history)[0][group]
        history, candidate = vectors(past[past != UNKNOWN]), vectors(np.array([item]))
        if not log.by_item.count_before(item, groups.refreshes[group]):
            candidate = candidate._replace(ids=candidate.ids * 0)
        weights = dual_attention(network.attention, history, candidate)[None]
        probability = network.predict(
            torch.cat([*candidate, weights @ history.ids, weights @ history.semantic], 1)
        ).sigmoid()
        losses.append(-(probability if examples.labels[group, column] else 1 - probability).log())
    parts = JointLosses(ranker, rng)(examples)
    assert set(parts) == {"click", "reconstruction", "commitment", "alignment"}
    assert_same(parts["click"], torch.cat(losses).mean(), list(network.parameters()))


def test_narrowed_attention_equals_the_equations():
    torch.manual_seed(0)
    attention = Attention(64, RankingSettings())
    history, candidates = (Vectors(torch.randn(1, count, 16), torch.randn(1, count, 64)) for count in (7, 3))
    fast = attention(history, candidates, torch.ones(1, 7, dtype=torch.bool))[0]
    past = Vectors(history.ids[0], history.semantic[0])
    slow = torch.stack(
        [dual_attention(attention, past, Vectors(*(part[0, c] for part in candidates))) for c in range(3)]
    )
    probe = torch.randn(3, 7)
    assert_same((fast * probe).sum(), (slow * probe).sum(), list(attention.parameters()))


@pytest.mark.parametrize("kind", ["dual", "id", "cosine", "gated", "single"])
def test_attention_ignores_padding_and_is_zero_for_an_empty_history(kind):
    history, candidates = (Vectors(torch.randn(2, count, 16), torch.randn(2, count, 64)) for count in (4, 3))
    weights = Attention(64, RankingSettings(attention=kind))(
        history, candidates, torch.arange(4) < torch.tensor([[2], [0]])
    )
    torch.testing.assert_close(weights[0, :, :2].sum(1), torch.ones(3))
    assert not weights[0, :, 2:].any() and not weights[1].any()


def test_alignment_equals_info_nce_with_several_positives():
    torch.manual_seed(0)
    ids, semantic = (torch.randn(5, 8, requires_grad=True) for _ in range(2))
    positive = np.eye(5, dtype=bool)
    positive[0, 3] = positive[3, 0] = True
    terms = []
    for anchors, targets in ((semantic, ids), (ids, semantic)):
        for row in range(5):
            odds = (functional.cosine_similarity(anchors[row, None], targets) / 0.1).exp()
            terms.append(-(odds[positive[row]].sum() / odds.sum()).log())
    assert_same(info_nce(Vectors(ids, semantic), positive, 0.1), torch.stack(terms).mean(), [ids, semantic])
