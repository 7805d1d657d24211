"""An experiment over several seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from recsys_assets import progress, storage
from recsys_assets.errors import RecsysError
from recsys_assets.experiments.markdown import tables
from recsys_assets.experiments.study import Experiment, Figures, Row, digest
from recsys_assets.experiments.trials import identity, measure, opened, within
from recsys_assets.home import Home
from recsys_assets.registry.experiments import Runs
from recsys_assets.reports.text import SIMULATED, escaped

_STORED = ("input", "simulated", "simulation", "text.model", "text.max_tokens", "split", "ranking.label")
_ALWAYS_READ = ("preset", "seed", "device", "memory_gb")


def run_experiment(
    home: Home, experiment: Experiment, seeds: int, changes: Mapping[str, Any], only: Sequence[str] = ()
) -> str:
    """Its report, in Markdown. Seeds are the outer loop, and the stored report is replaced after each."""
    experiment = replace(experiment, rows=_chosen(experiment, only))
    rows, name = experiment.rows, experiment.name
    variant = f"-{digest(sorted(changes.items()), [row.label for row in rows])[:8]}" if changes or only else ""
    target = home.reports / f"experiment-{name}{variant}.md"
    with opened(home, changes) as study:
        _check(changes, experiment)
        notes = [SIMULATED] * study.settings.simulated
        if changes:
            notes.append(escaped(f"With {', '.join(f'{key} = {value}' for key, value in changes.items())}."))
        first = study.settings.seed
        key = digest(name, study.folder.name, first, changes, [identity(study, row) for row in rows])
        runs = Runs(home, name, key, changes)
        results: dict[str, list[Figures]] = {row.label: [] for row in rows}
        with runs.running():
            for seed in range(first, first + seeds):
                for row in rows:
                    try:
                        results[row.label].append(measure(study, row, seed, runs))
                    except RecsysError as error:
                        way_out = "Finished trials are kept, and --only picks other rows."
                        raise RecsysError(f'The row "{row.label}" failed. {error} {way_out}') from error
                report = "\n\n".join([f"## {name}", experiment.caption, *notes, *tables(experiment, results)])
                storage.write_text(target, f"{report}\n")
                runs.report(report)
                progress.say(f"Seed {seed - first + 1} of {seeds} is done. The table is in {target}")
    return report


def _chosen(experiment: Experiment, only: Sequence[str]) -> list[Row]:
    """Each text picks the row with that label or, failing that, those whose labels contain it."""
    labels, wanted = [row.label.casefold() for row in experiment.rows], set()
    for text in map(str.casefold, only):
        found = {text} & set(labels) or {label for label in labels if text in label}
        if not found:
            known = ", ".join(f'"{row.label}"' for row in experiment.rows)
            raise RecsysError(f'{experiment.name} has no row "{text}". Give --only one of: {known}.')
        wanted |= found
    return [row for row in experiment.rows if not only or row.label.casefold() in wanted]


def _check(changes: Mapping[str, Any], experiment: Experiment) -> None:
    """A setting that changes nothing would stand above the table as if it had."""
    for setting in changes:
        if within(setting, _STORED):
            raise RecsysError(f"{setting} is fixed by the stored data. Change it with `recsys run --set`.")
        free = [row for row in experiment.rows if setting not in row.changes]
        if not any(within(setting, [*row.reads, *_ALWAYS_READ]) for row in free):
            raise RecsysError(f"These rows don't read {setting}, or set it themselves. Leave it out.")
