"""How weights move: AdamW, and a moving average behind it."""

import math
from collections.abc import Iterable, Iterator
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from recsys_assets.settings.section import Schedule
from recsys_assets.training.layers import is_large

Batch = TypeVar("Batch")

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8
_STEPS_BETWEEN_SWEEPS = 64  # of a large table


class AdamW:
    """torch's own, in its functional form: the class imports the compiler, which takes longer than a day's training."""

    def __init__(self, parameters: list[nn.Parameter], schedule: Schedule) -> None:
        self.parameters, self.schedule = parameters, schedule
        self.state: dict[Tensor, tuple[Tensor, Tensor, Tensor]] = {}
        self.tables: dict[Tensor, _ByRows] = {}

    @torch.no_grad()
    def step(self) -> None:
        """Move the weights that have a gradient, and clear it."""
        dense = []
        for own in self.parameters:
            gradient, own.grad = own.grad, None
            if gradient is not None and gradient.is_sparse:
                if own not in self.tables:
                    self.tables[own] = _ByRows(own, self.schedule)
                self.tables[own].step(gradient.coalesce())
            elif gradient is not None:
                if own not in self.state:
                    self.state[own] = torch.zeros_like(own), torch.zeros_like(own), torch.zeros(())
                dense.append((own, gradient, *self.state[own]))
        weights, gradients, means, squares, steps = ([row[column] for row in dense] for column in range(5))
        adamw(
            weights, gradients, means, squares, [], steps, fused=True, amsgrad=False, maximize=False, beta1=_BETA_1,
            beta2=_BETA_2, eps=_EPSILON, lr=self.schedule.learning_rate, weight_decay=self.schedule.weight_decay,
        )  # fmt: skip


class _ByRows:
    """AdamW on the rows that a step read. Each moves at once as far as momentum would have carried it in later steps.

    torch's `SparseAdam` drops those later steps, so a rare item would move a tenth as far, and it has no weight decay.
    """

    def __init__(self, table: Tensor, schedule: Schedule) -> None:
        self.table, self.schedule = table, schedule
        self.squares, self.steps = torch.zeros_like(table), 0

    def step(self, gradient: Tensor) -> None:
        rows, values, rate = gradient.indices()[0], gradient.values(), self.schedule.learning_rate
        self.steps += 1
        squares = self.squares.index_select(0, rows).addcmul_(values, values, value=1 - _BETA_2)
        self.squares.index_copy_(0, rows, squares)
        sizes = squares.div_(1 - _BETA_2**self.steps).sqrt_().add_(_EPSILON)
        self.table.index_copy_(0, rows, self.table.index_select(0, rows).addcdiv_(values, sizes, value=-rate))
        if self.steps % _STEPS_BETWEEN_SWEEPS == 0:
            self.table.mul_((1 - rate * self.schedule.weight_decay) ** _STEPS_BETWEEN_SWEEPS)
            self.squares.mul_(_BETA_2**_STEPS_BETWEEN_SWEEPS)


class Average:
    """A moving average of the weights. It gives what a decaying step size would, whenever training stops."""

    EVERY = 4  # steps between updates; each costs a pass over the weights

    def __init__(self, parameters: list[nn.Parameter], epochs: float) -> None:
        self.means = {own: own.detach().clone() for own in parameters} if epochs else {}
        self.epochs = epochs
        self.updates = 0
        self.span = math.inf  # in updates; known once the first epoch has been counted

    def updated_after(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        before, kept = self.updates, 1.0  # the fraction of a large table's mean that its missed updates would have left
        for step, batch in enumerate(batches):
            yield batch
            if step % self.EVERY == 0:
                self.updates += 1
                weight = 1 / max(1, min(self.span, self.updates / 4))
                self._move(weight, large=False)
                kept *= 1 - weight
            if step % _STEPS_BETWEEN_SWEEPS == 0:
                self._move(1 - kept, large=True)
                kept = 1.0
        self._move(1 - kept, large=True)
        self.span = self.epochs * (self.updates - before)

    def swap(self) -> None:
        for own, mean in self.means.items():
            own.data, self.means[own] = mean, own.data

    def _move(self, weight: float, *, large: bool) -> None:
        for own, mean in self.means.items():
            if is_large(own) == large:
                mean.lerp_(own.detach(), weight)
