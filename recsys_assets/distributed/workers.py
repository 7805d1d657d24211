"""Where a heavy step runs: in this process or, if the settings say so, on Ray."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa

from recsys_assets import progress
from recsys_assets.distributed.connection import Crew, connected
from recsys_assets.distributed.exchange import Exchange, exchange, unpacked
from recsys_assets.home import Home
from recsys_assets.pieces import on_threads
from recsys_assets.settings.root import Settings

Model = TypeVar("Model")


@dataclass(frozen=True)
class Workers:
    """Any bound argument of a call may be `Stored`. Hold the home's lock."""

    home: Home
    settings: Settings

    def fit(self, name: str, fit: partial[Model]) -> Model:
        """`name` is the one that `fit` gives the loop for the training to share."""
        if not self.settings.ray.workers:
            return unpacked(fit)()
        with self._on_ray(self.settings.device) as (crew, folder):
            from recsys_assets.distributed.fitting import fit_on

            return fit_on(crew, folder, name, fit)

    def map(self, function: partial[pa.Table], pieces: Sequence[Any]) -> Iterator[pa.Table]:
        """A `Map` for a function that uses all of a worker's cores, or its GPU."""
        if not self.shares(pieces):
            yield from map(unpacked(function), pieces)
            return
        with self._on_ray(self.settings.device) as (crew, folder):
            from recsys_assets.distributed.mapping import map_on

            yield from map_on(crew, folder, function, pieces, crew.device)

    def map_by_core(self, function: partial[pa.Table], pieces: Sequence[Any]) -> Iterator[pa.Table]:
        """A `Map` for a function that uses one core, and releases the GIL."""
        if not self.shares(pieces):
            yield from on_threads(unpacked(function), pieces)
            return
        with self._on_ray("cpu") as (crew, folder):
            from recsys_assets.distributed.mapping import map_on

            yield from map_on(replace(crew, workers=crew.workers * crew.cpus, cpus=1), folder, function, pieces, None)

    def shares(self, pieces: Sequence[Any]) -> bool:
        """One piece is done sooner here than Ray could start a worker."""
        return self.settings.ray.workers > 0 and len(pieces) > 1

    @contextmanager
    def _on_ray(self, device: str) -> Iterator[tuple[Crew, Exchange]]:
        chosen = self.settings.ray
        with exchange(self.home, chosen.storage) as folder, connected(chosen, device) as crew:
            progress.say(f"  on Ray: {crew.workers} workers, each with {crew.cpus} CPU and {crew.gpus} GPU")
            yield crew, folder
