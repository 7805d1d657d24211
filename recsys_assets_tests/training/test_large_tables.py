"""Any table can be made to count as large, and then trains by rows."""

import numpy as np
import pytest
import torch

from recsys_assets.settings.section import Schedule
from recsys_assets.training import layers
from recsys_assets.training.loop import train


def pulled(schedule, steps):
    """Row 0 is read in every step, row 1 in one of 50, row 2 only in the 100th and row 3 never."""
    network = torch.nn.ParameterDict({"table": torch.ones(4, 2)})

    def losses(step):
        rows = np.flatnonzero([True, step % 50 == 0, step == 100])
        return {"pull": -layers.id_vectors(network["table"], rows).sum()}

    train(network, schedule, name="toy", batches=lambda: range(steps), losses=losses)
    return network["table"].detach()[:, 0].tolist()


@pytest.mark.parametrize("changes", [{}, {"weight_decay": 0.2}, {"averaging": 1}])
def test_rows_end_about_where_adamw_on_the_whole_table_leaves_them(monkeypatch, changes):
    schedule = Schedule(epochs=1, learning_rate=0.005, **changes)
    whole = pulled(schedule, 640)
    monkeypatch.setattr(layers, "_LARGE_TABLE", 0)
    by_rows = pulled(schedule, 640)
    assert by_rows != whole
    assert np.subtract(by_rows, whole[3]) == pytest.approx(np.subtract(whole, whole[3]), rel=0.1, abs=1e-4)


def test_a_step_leaves_the_other_rows_of_a_large_table_alone(monkeypatch):
    monkeypatch.setattr(layers, "_LARGE_TABLE", 0)
    first, later = (pulled(Schedule(epochs=1, weight_decay=0.2), steps) for steps in (1, 40))
    assert first[0] < later[0] and first[1:] == later[1:] and first[1] > 1
