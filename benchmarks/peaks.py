"""Seconds and peak memory of the steps of another process, sampled from outside it. It needs Linux.

Anonymous memory is what a process must have. Resident memory adds the pages of mapped files that it has read, which
the system takes back when memory is short. A peak that is briefer than the pause between samples can be missed.
"""

import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import psutil

from recsys_assets import progress

PAUSE = 0.02
COLUMNS = ["seconds", "anonymous GB", "resident GB"]


class Step(NamedTuple):
    name: str
    start: float
    end: float
    note: str = ""


class Usage(NamedTuple):
    name: str
    seconds: float
    anonymous: float
    resident: float
    note: str = ""

    @property
    def cells(self) -> list[str]:
        return [f"{self.seconds:,.1f}", f"{self.anonymous:.2f}", f"{self.resident:.2f}"]


class Watch:
    """Samples a process while the block runs."""

    def __init__(self, pid: int) -> None:
        self._process, self._stop = psutil.Process(pid), threading.Event()
        self._thread = threading.Thread(target=self._sample)
        self._samples: list[tuple[float, int, int]] = []

    def __enter__(self) -> "Watch":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def _sample(self) -> None:
        with suppress(psutil.NoSuchProcess):
            while not self._stop.is_set():
                memory = self._process.memory_info()
                self._samples.append((time.time(), memory.rss - memory.shared, memory.rss))
                self._stop.wait(PAUSE)

    def usage(self, *steps: Step) -> Usage:
        """The total time and the peaks of some steps, under the first one's name."""
        inside = [s for s in self._samples if any(step.start - 2 * PAUSE <= s[0] <= step.end for step in steps)]
        anonymous, resident = (max((sample[at] for sample in inside), default=float("nan")) / 1e9 for at in (1, 2))
        return Usage(steps[0].name, sum(step.end - step.start for step in steps), anonymous, resident, steps[0].note)


class Steps(list[Step]):
    @contextmanager
    def timing(self, name: str) -> Iterator[list[str]]:
        """Time the block, which may add notes to the list that it gets."""
        notes: list[str] = []
        start = time.time()
        yield notes
        self.append(Step(name, start, time.time(), ", ".join(notes)))
        progress.say(f"{name}: {self[-1].end - start:.1f} s")


def measured(work: Callable[..., Steps], *arguments: Any) -> list[Usage]:
    """Run `work` in a new process. What it prints goes to stderr."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), os.dup2, (2, 1)) as pool:
        with Watch(pool.submit(os.getpid).result()) as watch:
            steps = pool.submit(work, *arguments).result()
        return [watch.usage(step) for step in steps]
