"""How a home stands, from its pointers. It opens neither the warehouse nor MLflow."""

import shlex
from dataclasses import asdict
from typing import Any

from recsys_assets.health.damage import find_damage
from recsys_assets.health.problems import Problem, batches, operation_settings, problems, quarantined, timestamp
from recsys_assets.health.runs import last_event, last_runs
from recsys_assets.home import Home
from recsys_assets.lineage import ChampionRecord, SnapshotRecord
from recsys_assets.reports.text import printable

__all__ = ["batches", "home_option", "home_problems", "notes", "problem_lines", "quarantined", "status"]


def status(home: Home, found: list[Problem] | None = None) -> dict[str, Any]:
    """`found` saves looking for the problems again."""
    champion, snapshot, runs = home.require("champion"), home.require("snapshot").read(SnapshotRecord), last_runs(home)
    release = champion.read(ChampionRecord)
    failure = {"time": timestamp(runs.last_failure), "error": runs.error}
    return {
        "champion": int(champion.version),
        "latest": release.latest,
        **{name: getattr(snapshot, name) for name in ("events", "users", "items", "simulated")},
        "gate": {"outcome": release.gate, "reason": release.reason},
        "quarantined": quarantined(home),
        "last_event": timestamp(last_event(home)),
        "last_good_run": timestamp(runs.last_good),
        "last_failure": failure if runs.last_failure else None,
        "running_since": timestamp(runs.started),
        "problems": [asdict(problem) for problem in (home_problems(home) if found is None else found)],
    }


def home_problems(home: Home, *, quick: bool = True) -> list[Problem]:
    runs = last_runs(home)
    return problems(home, runs, operation_settings(home), [] if runs.started else find_damage(home, quick=quick))


def home_option(given: str | None) -> str:
    """For a command that the user may paste, if they named the home."""
    return f" --home {shlex.quote(given)}" if given else ""


def notes(home: Home, given: str | None, found: list[Problem] | None = None) -> list[str]:
    """What may need someone's attention, each with the command for it."""
    champion, lines = home.require("champion"), []
    release = champion.read(ChampionRecord)
    latest, outcome = release.latest, release.gate
    if latest != int(champion.version):
        cause = "Another version was chosen by hand." if outcome == "promoted" else release.reason
        label = "is not the champion" if outcome == "promoted" else f"was {outcome}"
        lines += [
            f"Version {latest} {label}. {cause}",
            f"  To serve it all the same: recsys promote{home_option(given)}",
        ]
    return [*map(printable, lines), *problem_lines(home_problems(home) if found is None else found, given)]


def problem_lines(found: list[Problem], given: str | None) -> list[str]:
    lines = []
    for problem in found:
        lines.append(problem.detail or problem.summary)
        lines += [f"  {purpose}: {command}{home_option(given)}" for purpose, command in problem.remedies]
    return [printable(line) for line in lines]
