import numpy as np
import pytest
import torch

from recsys_assets import metrics
from recsys_assets.ranking.examples import Examples
from recsys_assets.ranking.final import FinalRanker, Scorer, _Lists, _Network
from recsys_assets.storage import SchemaMismatch


def planted(requests=300):
    """A candidate is chosen if its `useful` feature, in huge units, is high or unknown."""
    rng = np.random.default_rng(0)
    sizes = rng.integers(2, 30, requests)
    rows = sizes.sum()
    useful = np.where(rng.random(rows) < 0.1, np.nan, 1e9 * rng.random(rows))
    columns = {"noise": rng.random(rows), "constant": np.ones(rows), "useful": useful}
    columns["uic.log_probability_now"] = -0.1 * rng.random(rows)
    gains = (~(useful < 0.8e9) * rng.choice([0.3, 1], rows)).astype(np.float32)
    values, weights = np.array(list(columns.values()), np.float32), rng.choice([0.5, 1], requests)
    return Examples(list(columns), values, gains, sizes, weights, np.zeros(requests))


def test_the_loss_is_each_hits_softmax_against_its_requests_misses():
    torch.manual_seed(0)
    examples, network, chosen = planted(), _Network(3), np.array([7, 0, 21, 3, 150])
    for weights in network.parameters():
        torch.nn.init.normal_(weights, std=0.3)
    inputs = torch.randn(len(examples.gains), 3)
    lists = _Lists(examples, inputs)
    scores, terms = network(inputs) + lists.prior, []
    for request in chosen:
        rows = examples.sizes[:request].sum() + np.arange(examples.sizes[request])
        gains = examples.gains[rows]
        for hit in rows[gains > 0]:
            log_probability = scores[[hit, *rows[gains == 0]]].log_softmax(0)[0]
            weight = examples.weights[request] * examples.gains[hit] / max(gains.sum(), 1) ** 0.7
            terms.append(-weight * log_probability)
    losses = lists.loss(network, chosen), sum(terms) / len(chosen)
    fast, plain = ((loss, *torch.autograd.grad(loss, list(network.parameters()))) for loss in losses)
    torch.testing.assert_close(fast, plain, atol=1e-4, rtol=1e-3)


def test_the_ranker_reads_columns_by_name_and_refuses_to_do_without_one():
    examples = planted()
    ranker, columns, shape = FinalRanker.untrained().trained(examples, 8, 0), examples.by_name, examples.gains.shape
    assert "constant" not in ranker.columns and max(ranker.importance, key=ranker.importance.get) == "useful"
    scores = Scorer(ranker)(columns, shape)
    assert metrics.auc(examples.gains > 0, scores) > 0.9
    np.testing.assert_equal(Scorer(ranker)({"new": 0} | dict(reversed(columns.items())), shape), scores)
    del columns["useful"]
    with pytest.raises(SchemaMismatch, match="the feature useful is gone"):
        Scorer(ranker)(columns, shape)


def test_with_too_few_examples_the_towers_order_stands():
    examples = planted(5)
    scores = Scorer(FinalRanker.untrained().trained(examples, 8, 0))(examples.by_name, examples.gains.shape)
    np.testing.assert_equal(np.argsort(scores), np.argsort(examples.by_name["uic.log_probability_now"]))
