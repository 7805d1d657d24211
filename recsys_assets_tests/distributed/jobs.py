"""What the tests give to Ray's workers, which import it by name."""

import os
import signal
from dataclasses import dataclass

import numpy as np
import torch
from torch import distributed

from recsys_assets.settings.section import Schedule
from recsys_assets.training.layers import id_vectors, is_large
from recsys_assets.training.loop import seeded, shuffled_batches, train
from recsys_assets.training.peers import own_parts


@dataclass(frozen=True)
class Line:
    weights: np.ndarray
    rows_met: int
    epochs: int


def fit_line(inputs, marks=None, trouble=None):
    """Least squares, with a bias that learns on every third step only. The second worker may meet some `trouble`."""
    rng, rank, met = seeded(0), distributed.get_rank() if distributed.is_initialized() else 0, []
    network, targets = torch.nn.Linear(3, 1), inputs @ np.float32([1, -2, 3]) + 1
    if rank == 1 and marks:
        (marks / str(os.getpid())).touch()

    def losses(rows):
        met.append(len(rows))
        if distributed.is_initialized():
            rng.random(1 + rank)  # unlike draws must not change what the next epoch plans
        if (rank, len(met), trouble) == (1, 10, "killed") and len(list(marks.iterdir())) == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        bias = network.bias if len(met) % 3 == 0 else network.bias.detach()
        errors = torch.as_tensor(inputs[rows]) @ network.weight[0] + bias - torch.as_tensor(targets[rows])
        return {"error": errors.square().mean() * (np.nan if (rank, trouble) == (1, "diverged") else 1)}

    def batches():
        return own_parts(shuffled_batches(len(inputs), 8, rng), rng)

    # Left to itself, the second worker would never stop early.
    figures = iter([0, 1, 2, 3, 4, 5] if rank else [0, 9, 0, 0, 0, 0])
    schedule = Schedule(epochs=6, patience=2, learning_rate=0.05)
    curve = train(network, schedule, name="line", batches=batches, losses=losses, validate=lambda: next(figures))
    return Line(torch.cat([network.weight[0], network.bias]).numpy(force=True), sum(met), len(curve))


def fit_large_table(targets):
    """Each row of a table, large enough to train by rows, moves to its target. The workers read unlike rows."""
    rng, network = seeded(0), torch.nn.ParameterDict({"table": torch.zeros(2**20, 3)})

    def losses(rows):
        return {"error": (id_vectors(network["table"], rows) - torch.as_tensor(targets[rows])).square().mean()}

    def batches():
        return own_parts(shuffled_batches(len(targets), 8, rng), rng)

    assert is_large(network["table"])
    curve = train(network, Schedule(epochs=3, learning_rate=0.05), name="table", batches=batches, losses=losses)
    return Line(network["table"][: len(targets)].numpy(force=True), 0, len(curve))
