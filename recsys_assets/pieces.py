"""Work in pieces, which may run here or on other machines."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

Piece = TypeVar("Piece")
Result = TypeVar("Result")

Map = Callable[[partial[pa.Table], Sequence[Any]], Iterable[pa.Table]]
"""Like the built-in `map`, and in order, but the rows of the results may come in other tables than they were made in.

The function's bound arguments hold what is large. A piece is small, and made of what Arrow can hold.
"""


def on_threads(function: partial[pa.Table], pieces: Sequence[Any]) -> Iterator[pa.Table]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        yield from pool.map(function, pieces)


def side_by_side(function: Callable[[Piece], Result], pieces: Sequence[Piece]) -> Iterator[Result]:
    """`map` for batches that go through torch, faiss and numba, each batch on one of torch's cores.

    Sharing out every small operation instead leaves the cores idle in between.
    """
    import faiss
    import torch

    cores, device = torch.get_num_threads(), torch.get_default_device()
    if cores == 1 or len(pieces) < 3:
        yield from map(function, pieces)
        return

    def set_up_thread() -> None:
        torch.set_num_threads(1)
        faiss.omp_set_num_threads(1)
        if device.type != "cpu":
            torch.set_default_device(device)

    yield function(pieces[0])  # alone, since it builds the tables that all of them read
    try:
        with ThreadPoolExecutor(cores, initializer=set_up_thread) as pool:
            yield from pool.map(function, pieces[1:])
    finally:
        torch.set_num_threads(cores)  # the last number set is also that of any thread yet to start


def even_parts(values: np.ndarray, most: int) -> list[np.ndarray]:
    """The fewest parts of at most `most` values, all of about one size."""
    return np.array_split(values, -(-len(values) // most)) if len(values) else []
