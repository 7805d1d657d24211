"""The home's problems as a server reports them. `/health` needs no token, so this has only kinds and times."""

import asyncio
import time
from dataclasses import dataclass

from recsys_assets.health.damage import find_served_damage
from recsys_assets.health.problems import KINDS, problems
from recsys_assets.health.runs import last_event, last_runs
from recsys_assets.home import Home
from recsys_assets.settings.root import Settings


@dataclass(frozen=True)
class Condition:
    failing: dict[str, bool]
    """By the kind of problem."""
    times: dict[str, float | None]
    """Of the last `event`, `good_run` and `failure`, in Unix seconds."""


class HomeMonitor:
    """Looks at the home no more often than the server polls it for models."""

    def __init__(self, home: Home, settings: Settings) -> None:
        self._home, self._settings = home, settings
        self._condition, self._expires = Condition(dict.fromkeys(KINDS, False), {}), 0.0

    async def condition(self) -> Condition:
        if time.monotonic() >= self._expires:
            self._condition = await asyncio.to_thread(self._look)  # a slow disk must not hold up the lists
            self._expires = time.monotonic() + self._settings.serving.poll_seconds
        return self._condition

    def _look(self) -> Condition:
        try:
            runs = last_runs(self._home)
            found = problems(self._home, runs, self._settings.operation, find_served_damage(self._home))
            times = {"event": last_event(self._home), "good_run": runs.last_good, "failure": runs.last_failure}
        except OSError:  # the models at hand still work
            return Condition(self._condition.failing | {"damage": True}, self._condition.times)
        kinds = {problem.kind for problem in found}
        return Condition({kind: kind in kinds for kind in KINDS}, times)
