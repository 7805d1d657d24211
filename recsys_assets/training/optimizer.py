"""How weights move: AdamW, and a moving average behind it."""

import math
from collections.abc import Iterable, Iterator
from typing import TypeVar

import torch
from torch import nn
from torch.optim.adamw import adamw

from recsys_assets.settings.section import Schedule

Batch = TypeVar("Batch")


class AdamW:
    """torch's own, in its functional form: the class imports the compiler, which takes longer than a day's training."""

    def __init__(self, parameters: list[nn.Parameter], schedule: Schedule) -> None:
        self.schedule = schedule
        self.state = {own: (torch.zeros_like(own), torch.zeros_like(own), torch.zeros(())) for own in parameters}

    @torch.no_grad()
    def step(self) -> None:
        """Move the weights that have a gradient, and clear it."""
        rows = [(own, own.grad, *state) for own, state in self.state.items() if own.grad is not None]
        weights, gradients, means, squares, steps = map(list, zip(*rows, strict=True))
        adamw(
            weights, gradients, means, squares, [], steps, fused=True, amsgrad=False, maximize=False,
            beta1=0.9, beta2=0.999, eps=1e-8, lr=self.schedule.learning_rate, weight_decay=self.schedule.weight_decay,
        )  # fmt: skip
        for own in weights:
            own.grad = None


class Average:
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
