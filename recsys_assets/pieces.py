"""Work in pieces, which may run here or on other machines."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import pyarrow as pa

Map = Callable[[partial[pa.Table], Sequence[Any]], Iterable[pa.Table]]
"""Like the built-in `map`, and in order, but the rows of the results may come in other tables than they were made in.

The function's bound arguments hold what is large. A piece is small, and made of what Arrow can hold.
"""


def on_threads(function: partial[pa.Table], pieces: Sequence[Any]) -> Iterator[pa.Table]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        yield from pool.map(function, pieces)
