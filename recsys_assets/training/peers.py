"""Processes that train one network together. Each takes a part of every batch, so the steps are those of one process.

All must have seeded alike. Alone, which is the default, nothing here has any effect.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from statistics import fmean
from typing import Any, TypeVar

import numpy as np
import torch
from torch import distributed, nn

Batch = TypeVar("Batch")

_shared: ContextVar[str | None] = ContextVar("shared", default=None)
_in_shared_epoch = ContextVar("in_shared_epoch", default=False)


def together(name: str) -> AbstractContextManager[None]:
    """Share the training of this name with torch's process group. Any other, such as a small inner fit, stays local."""
    return _setting(_shared, name)


def own_part(batch: np.ndarray) -> np.ndarray:
    """This process's rows. A batch with too few to go round repeats some."""
    if not _in_shared_epoch.get():
        return batch
    return batch[distributed.get_rank() % len(batch) :: distributed.get_world_size()]


def own_parts(batches: Iterable[np.ndarray], rng: np.random.Generator) -> Iterator[np.ndarray]:
    """`own_part` of each, for a source of batches to call before it prepares their rows.

    Meanwhile `rng` is a stream of this process's own. Then it is the common one again, so all plan the same batches.
    """
    if not _in_shared_epoch.get():
        yield from batches
        return
    planned, own = list(batches), rng.spawn(distributed.get_world_size())[distributed.get_rank()]
    common, rng.bit_generator.state = rng.bit_generator.state, own.bit_generator.state
    torch.manual_seed(int(rng.integers(2**62)))
    yield from map(own_part, planned)
    rng.bit_generator.state = common


class Peers:
    """What the loop asks of the others."""

    def __init__(self, name: str) -> None:
        self.size = distributed.get_world_size() if _shared.get() == name else 1

    def sharing(self, batches: Callable[[], Iterable[Batch]]) -> Iterator[Batch]:
        """An epoch. Outside one, as in validation, `own_parts` leaves batches whole."""
        with _setting(_in_shared_epoch, self.size > 1):
            yield from batches()

    def align(self, network: nn.Module) -> None:
        """Take the first process's weights: unlike processors round differently, and would drift apart."""
        if self.size > 1:
            for tensor in network.state_dict().values():
                distributed.broadcast(tensor, 0)

    def average_gradients(self, parameters: list[nn.Parameter]) -> None:
        if self.size == 1:
            return
        dense = []
        for own in parameters:
            if own.grad is not None and own.grad.is_sparse:  # a table that all read in every step
                distributed.all_reduce(rows := own.grad.coalesce().cpu() / self.size)  # NCCL can't sum these
                own.grad = rows.to(own.device)
            else:
                dense.append(own)
        if dense:
            self._average_dense(dense)

    def _average_dense(self, parameters: list[nn.Parameter]) -> None:
        """A weight that has no gradient anywhere keeps none, so that the optimizer leaves it be."""
        # On the host, since reading it back from a GPU would wait for the backward pass.
        holders = torch.tensor([own.grad is not None for own in parameters], dtype=torch.int32, device="cpu")
        distributed.all_reduce(holders)
        moved = [own for own, count in zip(parameters, holders.tolist(), strict=True) if count]
        flat = torch.cat([(torch.zeros_like(own) if own.grad is None else own.grad).flatten() for own in moved])
        distributed.all_reduce(flat.div_(self.size))
        for own, gradient in zip(moved, flat.split([own.numel() for own in moved]), strict=True):
            own.grad = gradient.view_as(own)

    def mean(self, figures: dict[str, float]) -> dict[str, float]:
        """The same on all, so that all stop at the same epoch."""
        if self.size == 1:
            return figures
        everyone: list[Any] = [None] * self.size
        distributed.all_gather_object(everyone, figures)
        return {key: fmean(theirs[key] for theirs in everyone if key in theirs) for key in figures}


@contextmanager
def _setting(variable: ContextVar[Any], value: object) -> Iterator[None]:
    before = variable.get()
    variable.set(value)
    try:
        yield
    finally:
        variable.set(before)
