"""An experiment's figures as tables, with intervals over seeds."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import stats

from recsys_assets.experiments.study import Column, Experiment, Figures
from recsys_assets.reports.text import table

Results = Mapping[str, Sequence[Figures]]
"""By a row's label, then by seed."""

_NONE = "-"


def tables(experiment: Experiment, results: Results) -> list[str]:
    """Paragraphs: the rows' figures and then, if the reference is among them, their differences from it."""
    seeds, reference = len(next(iter(results.values()))), experiment.reference
    parts = [
        f"Means over {seeds} seeds, with 95% intervals." if seeds > 1 else "One seed, so there are no intervals.",
        _table([column for column in experiment.columns if not column.gain], results, None),
    ]
    gains = [column for column in experiment.columns if column.gain]
    if gains and reference and reference in results and len(results) > 1:
        others = {label: found for label, found in results.items() if label != reference}
        parts += [f'Gain over "{reference}", paired by seed.', _table(gains, others, results[reference])]
    return parts


def _table(columns: Sequence[Column], results: Results, reference: Sequence[Figures] | None) -> str:
    """A column with no figure in any row is left out."""
    cells = {column.figure: [_cell(column, found, reference) for found in results.values()] for column in columns}
    filled = {figure: texts for figure, texts in cells.items() if set(texts) != {_NONE}}
    return table(["Model", *filled], zip(results, *filled.values(), strict=True))


def _cell(column: Column, found: Sequence[Figures], reference: Sequence[Figures] | None) -> str:
    def by_seed(trials: Sequence[Figures]) -> np.ndarray:
        return column.scale * np.array([figures.get(column.figure, np.nan) for figures in trials])

    values = by_seed(found) - (by_seed(reference) if reference else 0)
    if np.isnan(values).any():
        return _NONE
    mean = f"{values.mean():{'+' if reference else ''}z.{column.digits}f}"
    if len(values) == 1:
        return mean
    return f"{mean} ± {stats.t.ppf(0.975, len(values) - 1) * stats.sem(values):.{column.digits}f}"
