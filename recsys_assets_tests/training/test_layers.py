import pytest
import torch

from recsys_assets.training.layers import Dropout


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_hides_its_rate_of_every_column_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    dropout, ones = Dropout(rate), torch.ones(20_001, 4)
    assert (dropout(ones) == 0).float().mean(dim=0).tolist() == pytest.approx([rate] * 4, abs=0.015)
    assert dropout(ones).mean().item() == pytest.approx(1, abs=0.04)
    assert torch.equal(dropout.eval()(ones), ones)
