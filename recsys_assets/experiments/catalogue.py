"""Every experiment, by name."""

from recsys_assets.errors import RecsysError
from recsys_assets.experiments.pcr_ca import tables as pcr_ca
from recsys_assets.experiments.study import Experiment
from recsys_assets.experiments.uic import tables as uic
from recsys_assets.reports.text import table

EXPERIMENTS = {experiment.name: experiment for experiment in [*uic.EXPERIMENTS, *pcr_ca.EXPERIMENTS]}


def named(name: str) -> Experiment:
    if name not in EXPERIMENTS:
        raise RecsysError(f'Unknown experiment "{name}". Use one of: {", ".join(EXPERIMENTS)}.')
    return EXPERIMENTS[name]


def listing() -> str:
    rows = [
        [name, str(len(experiment.rows)), experiment.caption.split(". ")[0].removesuffix(".")]
        for name, experiment in EXPERIMENTS.items()
    ]
    return table(["Name", "Rows", "Compares"], rows)
