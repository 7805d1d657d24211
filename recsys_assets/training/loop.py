"""The one training loop: AdamW, weight averaging, early stopping, and a stop when the loss is no number."""

import copy
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from recsys_assets import progress
from recsys_assets.errors import RecsysError
from recsys_assets.pieces import even_parts
from recsys_assets.settings.section import Schedule
from recsys_assets.training.device import fast_products, mixed_precision
from recsys_assets.training.optimizer import AdamW, Average
from recsys_assets.training.peers import Peers

Batch = TypeVar("Batch")
Curve = list[dict[str, float]]
"""One entry an epoch: the mean of each loss, `seconds` so far, and `validation` if there was any."""

_STEPS_BETWEEN_CHECKS = 64  # reading a loss makes the CPU wait for a GPU
_listener: ContextVar[tuple[str, Callable[[Curve], None]] | None] = ContextVar("listener", default=None)


@contextmanager
def reporting_epochs(name: str, report: Callable[[Curve], None]) -> Iterator[None]:
    """Within the block, the training of this name gives `report` its curve after each epoch."""
    token = _listener.set((name, report))
    try:
        yield
    finally:
        _listener.reset(token)


def seeded(seed: int) -> np.random.Generator:
    """Seed torch, and give numpy's generator. Call it before building the network."""
    torch.manual_seed(seed)
    return np.random.default_rng(seed)


def shuffled_batches(rows: int, batch_size: int, rng: np.random.Generator) -> list[np.ndarray]:
    return even_parts(rng.permutation(rows), batch_size)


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
    `name` is the settings section of the schedule. Under `peers.together(name)`, several processes share each step.
    """
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimizer, average = AdamW(parameters, schedule), Average(parameters, schedule.averaging)
    peers = Peers(name)
    curve: Curve = []
    best, started = network.state_dict(), time.perf_counter()
    for epoch in progress.track(range(schedule.epochs), f"{name}: epochs"):
        peers.align(network)
        network.train()
        totals: dict[str, Tensor] = defaultdict(lambda: torch.zeros(()))
        counts: Counter[str] = Counter()
        steps = progress.track(peers.sharing(batches), f"{name}: epoch {epoch + 1}")
        for step, batch in enumerate(average.updated_after(steps)):
            with fast_products():
                with mixed_precision():
                    parts = losses(batch)
                total = torch.stack(list(parts.values())).sum()
                total.backward()
            if step % _STEPS_BETWEEN_CHECKS == 0:
                _finite(total.item(), name, epoch)
            peers.average_gradients(parameters)
            optimizer.step()
            counts.update(parts.keys())
            for part, loss in parts.items():
                totals[part] += loss.detach()
        network.eval()
        average.swap()
        curve.append({part: _finite(totals[part].item() / count, name, epoch) for part, count in counts.items()})
        _finite(sum(parameter.sum().item() for parameter in parameters), name, epoch)
        if validate:
            curve[-1]["validation"] = validate()
        curve[-1]["seconds"] = time.perf_counter() - started
        curve[-1] = peers.mean(curve[-1])
        if (listener := _listener.get()) and listener[0] == name:
            listener[1](curve)
        if best_epoch(curve) == len(curve):
            best = copy.deepcopy(network.state_dict())
        average.swap()
        if _has_stalled(curve, schedule):
            break
    network.load_state_dict(best)
    return curve


def best_epoch(curve: Curve) -> int:
    """How many epochs the kept weights were trained for."""
    if "validation" not in curve[-1]:
        return len(curve)
    return int(np.argmax([entry["validation"] for entry in curve])) + 1


def _has_stalled(curve: Curve, schedule: Schedule) -> bool:
    figures = [entry["validation"] for entry in curve if "validation" in entry]
    before, lately = figures[: -schedule.patience], figures[-schedule.patience :]
    return bool(before) and max(lately) <= max(before) + schedule.least_gain * abs(max(before))


def _finite(value: float, name: str, epoch: int) -> float:
    if not math.isfinite(value):
        raise RecsysError(
            f"Training the {name} model diverged: its loss turned NaN or infinite in epoch {epoch + 1}. "
            f"Lower {name}.learning_rate."
        )
    return value
