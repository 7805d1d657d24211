"""The one training loop: AdamW, weight averaging, early stopping, and a stop when the loss is no number."""

import copy
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from recsys_assets import progress
from recsys_assets.errors import RecsysError
from recsys_assets.settings.section import Schedule

Batch = TypeVar("Batch")
Curve = list[dict[str, float]]
"""One entry an epoch: the mean of each loss, `seconds` so far, and `validation` if there was any."""


def seeded(seed: int) -> np.random.Generator:
    """Seed torch, and give numpy's generator. Call it before building the network."""
    torch.manual_seed(seed)
    return np.random.default_rng(seed)


def shuffled_batches(rows: int, batch_size: int, rng: np.random.Generator) -> list[np.ndarray]:
    return np.array_split(rng.permutation(rows), math.ceil(rows / batch_size))


def train(
    network: nn.Module,
    schedule: Schedule,
    *,
    name: str,
    batches: Callable[[], Iterable[Batch]],
    losses: Callable[[Batch], dict[str, Tensor]],
    validate: Callable[[], float] | None = None,
) -> Curve:
    """Minimise the sum of `losses`, and leave `network` in eval mode with its best weights.

    `batches` is called once an epoch. `validate` gives a figure to maximise; without it every epoch runs.
    `name` is the settings section of the schedule.
    """
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, schedule.learning_rate, weight_decay=schedule.weight_decay, fused=True)
    average = _Average(parameters, schedule.averaging)
    curve: Curve = []
    best, started = network.state_dict(), time.perf_counter()
    for epoch in progress.track(range(schedule.epochs), f"{name}: epochs"):
        network.train()
        history = defaultdict(list)
        for batch in average.following(progress.track(batches(), f"{name}: epoch {epoch + 1}")):
            parts = losses(batch)
            for part, loss in parts.items():
                history[part].append(_finite(loss.item(), name, epoch))
            optimizer.zero_grad()
            torch.stack(list(parts.values())).sum().backward()
            optimizer.step()
        network.eval()
        average.swap()
        curve.append({part: float(np.mean(values)) for part, values in history.items()})
        _finite(sum(parameter.sum().item() for parameter in parameters), name, epoch)
        if validate:
            curve[-1]["validation"] = validate()
        curve[-1]["seconds"] = time.perf_counter() - started
        since_best = len(curve) - best_epoch(curve)
        if since_best == 0:
            best = copy.deepcopy(network.state_dict())
        average.swap()
        if since_best >= schedule.patience:
            break
    network.load_state_dict(best)
    return curve


def best_epoch(curve: Curve) -> int:
    """How many epochs the kept weights were trained for."""
    if "validation" not in curve[-1]:
        return len(curve)
    return int(np.argmax([entry["validation"] for entry in curve])) + 1


def _finite(value: float, name: str, epoch: int) -> float:
    if not math.isfinite(value):
        raise RecsysError(
            f"Training the {name} model diverged: its loss turned NaN or infinite in epoch {epoch + 1}. "
            f"Lower {name}.learning_rate."
        )
    return value


class _Average:
    """A moving average of the weights. It gives what a decaying step size would, whenever training stops."""

    EVERY = 4  # steps between updates; each costs a pass over all weights

    def __init__(self, parameters: list[nn.Parameter], epochs: float) -> None:
        self.parameters = parameters if epochs else []
        self.means = [parameter.detach().clone() for parameter in self.parameters]
        self.epochs = epochs
        self.updates = 0
        self.span = math.inf  # in updates; known once the first epoch has been counted

    def following(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        before = self.updates
        for step, batch in enumerate(batches):
            yield batch
            if step % self.EVERY == 0:
                self.updates += 1
                span = max(1, min(self.span, self.updates / 4))
                for mean, parameter in zip(self.means, self.parameters, strict=True):
                    mean.lerp_(parameter.detach(), 1 / span)
        self.span = self.epochs * (self.updates - before)

    def swap(self) -> None:
        for index, parameter in enumerate(self.parameters):
            parameter.data, self.means[index] = self.means[index], parameter.data
