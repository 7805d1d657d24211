"""Progress, on stderr so that stdout holds only results."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def track(steps: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """Show a bar once the steps have taken a while; in a log file it moves rarely."""
    pause = 0.5 if sys.stderr.isatty() else 15
    return tqdm(steps, desc=f"  {label}", total=total, leave=False, delay=pause, mininterval=pause, maxinterval=60)
