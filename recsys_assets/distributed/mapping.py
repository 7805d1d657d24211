"""Ray Data: a function over pieces, on workers that each load its arguments once."""

import logging
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import pyarrow as pa
import ray.data
from ray.exceptions import RayError, RayTaskError

from recsys_assets.distributed.connection import Crew
from recsys_assets.distributed.exchange import Exchange, unpacked
from recsys_assets.errors import RecsysError


def map_on(
    crew: Crew, exchange: Exchange, function: partial[pa.Table], pieces: Sequence[Any], device: str | None
) -> Iterator[pa.Table]:
    """If a worker is lost, Ray starts another, and only the pieces in hand are done again.

    With no `device`, the workers needn't import torch.
    """
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    given = ray.data.from_arrow([pa.table({"piece": [piece]}) for piece in pieces])
    given.context.execution_options.preserve_order = True
    given.context.enable_progress_bars = False
    given.context.raise_original_map_exception = True
    results = given.map_batches(
        _Worker,
        fn_constructor_args=(exchange.packed(function), device),
        batch_size=1,
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(size=min(crew.workers, len(pieces))),
        num_cpus=crew.cpus,
        num_gpus=crew.gpus,
    )
    try:
        yield from results.iter_batches(batch_size=None, batch_format="pyarrow")
    except RayError as error:
        if isinstance(error, RayTaskError) and isinstance(error.cause, RecsysError):
            raise RecsysError(*error.cause.args) from None
        raise RecsysError(f"A Ray worker failed. {error}") from error


class _Worker:
    def __init__(self, function: partial[pa.Table], device: str | None) -> None:
        self.packed, self.device = function, device

    @cached_property
    def function(self) -> partial[pa.Table]:
        return unpacked(self.packed)

    def __call__(self, pieces: pa.Table) -> Iterator[pa.Table]:
        for piece in pieces["piece"].to_pylist():
            yield self._do(piece)

    def _do(self, piece: Any) -> pa.Table:
        if self.device is None:
            return self.function(piece)
        from recsys_assets.training.device import computing_on

        with computing_on(self.device):
            return self.function(piece)
