"""Sizes beyond which a file is a mistake, and is refused before it fills the memory or the disk."""

from collections.abc import Iterator
from typing import TextIO

from recsys_assets.errors import RecsysError

MAX_COLUMNS = 2_000
MAX_FIELD = 2_000_000  # characters
MAX_LINE = 16_000_000
MAX_GROWTH = 200  # logs unpack to 3 to 30 times their size
ALWAYS_UNPACKED = 256_000_000  # bytes


def check_columns(name: str, count: int) -> None:
    if count > MAX_COLUMNS:
        raise RecsysError(f"{name}: {count:,} columns, and the limit is {MAX_COLUMNS:,}. Export only those you need.")


def check_unpacked(name: str, unpacked: int, packed: int) -> None:
    if unpacked > max(ALWAYS_UNPACKED, MAX_GROWTH * packed):
        raise RecsysError(
            f"{name}: unpacks to over {MAX_GROWTH} times its size, which is the limit. "
            "If it really is data, unpack it yourself or save it as CSV."
        )


def bounded_lines(name: str, file: TextIO) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE), ""), 1):
        if len(line) == MAX_LINE:
            raise RecsysError(f"{name}, line {number}: over the limit of {MAX_LINE:,} characters. Put one row a line.")
        yield line
