import pytest
import torch

from recsys_assets.errors import RecsysError
from recsys_assets.settings.section import Schedule
from recsys_assets.training.loop import best_epoch, train


def climb(schedule, validate=None, loss=lambda weight: -weight):
    network = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(network.weight)
    curve = train(
        network,
        schedule,
        name="toy",
        batches=lambda: range(10),
        losses=lambda _: {"loss": loss(network.weight.sum())},
        validate=validate and (lambda: validate(network.weight.item())),
    )
    return network.weight.item(), curve


def test_training_stops_early_and_keeps_the_best_weights():
    weight, curve = climb(Schedule(learning_rate=0.1, patience=2), lambda weight: -abs(weight - 3))
    assert (len(curve), best_epoch(curve)) == (5, 3)
    assert weight == pytest.approx(3, abs=0.01)


def test_training_stops_once_the_gains_are_too_small_but_keeps_them():
    schedule = Schedule(learning_rate=0.1, epochs=9, patience=2, least_gain=0.05)
    weight, curve = climb(schedule, lambda weight: min(weight, 3) + weight / 100)
    assert (len(curve), round(weight)) == (5, 5)


def test_averaged_weights_trail_the_last_ones_without_slowing_them():
    weight, curve = climb(Schedule(learning_rate=0.1, epochs=8, averaging=1))
    assert 6.5 < weight < 7.7
    assert curve[-1]["loss"] == pytest.approx(-7.45, abs=0.01)


def test_a_loss_that_is_no_number_names_the_setting_to_lower():
    with pytest.raises(RecsysError, match=r"NaN.*toy\.learning_rate"):
        climb(Schedule(learning_rate=0.1), loss=lambda weight: (1 - weight).log())
