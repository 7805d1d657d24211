"""A time-boxed search for better settings, on validation data.

Optuna keeps no state here. Its sampler is seeded and trials are stored, so a resumed search asks for the same trials
again, gets their figures at once, and goes on from there.
"""

import itertools
import time
from collections.abc import Mapping
from contextlib import suppress

import optuna
from torch.nn.modules.module import register_module_forward_pre_hook

from recsys_assets import progress, storage
from recsys_assets.errors import RecsysError
from recsys_assets.experiments.study import Figures, Row, Study, digest
from recsys_assets.experiments.targets import BEFORE_THE_TEST, TARGETS, Target
from recsys_assets.experiments.trials import measure, opened
from recsys_assets.home import Home
from recsys_assets.registry.experiments import Runs
from recsys_assets.reports.text import SIMULATED, table
from recsys_assets.settings.file import read_settings

Changes = Mapping[str, float]

_RANDOM_TRIALS = 5


class _OutOfTimeError(Exception):
    pass


class Search:
    """The best of many noisy figures is too high, so a winner must beat the current settings on two seeds."""

    def __init__(self, study: Study, target: Target, runs: Runs, deadline: float) -> None:
        self.study, self.target, self.runs, self.deadline = study, target, runs, deadline
        self.seeds = (study.settings.seed, study.settings.seed + 1)
        self.tried = 0
        self.winner: Changes = {}

    def run(self, most: int | None) -> None:
        now, space = self.study.settings.flat(), self.target.space(self.study.settings)
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = optuna.samplers.TPESampler(seed=self.seeds[0], n_startup_trials=_RANDOM_TRIALS)
        search = optuna.create_study(direction="maximize", sampler=sampler)
        search.enqueue_trial({name: values.index(now[name]) for name, values in space.items()})
        with suppress(_OutOfTimeError), register_module_forward_pre_hook(self._check_time):  # ends a trial midway
            for _ in itertools.islice(itertools.count(), most):
                asked = search.ask()
                chosen = {name: values[asked.suggest_int(name, 0, len(values) - 1)] for name, values in space.items()}
                changes = {name: value for name, value in chosen.items() if value != now[name]}
                search.tell(asked, figure := self.score(changes, self.seeds[0]))
                self.tried += 1
                progress.say(f"Trial {self.tried}: {self.target.figure} {figure:.4f}")
                if self._wins(changes):
                    self.winner = changes
                self._check_time()

    def score(self, changes: Changes, seed: int) -> float:
        def trial(study: Study, seed: int) -> Figures:
            self._check_time()
            try:
                return {self.target.figure: self.target.score(study, seed)}
            except RecsysError as error:  # such as a step size that diverges
                if not changes:
                    raise
                progress.say(str(error))
                return {}

        label = ", ".join(f"{name}={value}" for name, value in changes.items()) or "the current settings"
        row = Row(label, trial, f"tuning {self.target.figure}", self.target.reads, changes)
        return measure(self.study, row, seed, self.runs).get(self.target.figure, 0.0)

    def mean(self, changes: Changes) -> float:
        return sum(self.score(changes, seed) for seed in self.seeds) / len(self.seeds)

    def _wins(self, changes: Changes) -> bool:
        first, second = self.seeds
        return (
            self.score(changes, first) > self.score(self.winner, first)
            and self.score(changes, second) > self.score({}, second)
            and self.mean(changes) > self.mean(self.winner)
        )

    def _check_time(self, *_: object) -> None:
        if time.monotonic() > self.deadline:
            raise _OutOfTimeError


def tune(home: Home, stage: str, minutes: float, most: int | None = None) -> tuple[str, bool]:
    """What was found, in Markdown, and whether `recsys.toml` has changed."""
    target = TARGETS[stage]
    with opened(home, {}, BEFORE_THE_TEST) as study:
        key = digest(stage, study.folder.name, study.values([*target.reads, "seed"]))
        runs = Runs(home, f"tune {stage}", key, {"stage": stage})
        search = Search(study, target, runs, time.monotonic() + 60 * minutes)
        with runs.running():
            search.run(most)
            if not search.tried:
                raise RecsysError(f"The current settings didn't finish training in {minutes:g} min. Raise --minutes.")
            report = "\n\n".join([*[SIMULATED] * study.settings.simulated, *_findings(search)])
            runs.report(report)
            if search.winner:
                _adopt(study, stage, search.winner)
    return report, bool(search.winner)


def _findings(search: Search) -> list[str]:
    figure, now, winner = f"Validation {search.target.figure}", search.study.settings.flat(), search.winner
    tried = f"Trials so far: {search.tried:,}."
    if not winner:
        current = search.score({}, search.seeds[0])
        return [f"{figure} is {current:.4f}, and no other settings beat that on two seeds. {tried}"]
    return [
        f"{figure} rose from {search.mean({}):.4f} to {search.mean(winner):.4f} (means of two seeds). {tried}",
        table(["Setting", "Was", "Now"], [[name, str(now[name]), str(value)] for name, value in winner.items()]),
    ]


def _adopt(study: Study, stage: str, winner: Changes) -> None:
    path = study.home.settings_file
    with study.home.writing():
        if getattr(read_settings(path)[0], stage) != getattr(study.settings, stage):
            options = " ".join(f"--set {name}={value}" for name, value in winner.items())
            raise RecsysError(
                f"The {stage} settings in {path} changed during the search, so its winner was not written. "
                f"To use it anyway, give `recsys run` {options}"
            )
        storage.write_text(path, read_settings(path, winner)[1])
