"""Running each trial once, beside the daily run and beside other experiments."""

import json
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from recsys_assets import progress, storage
from recsys_assets.experiments.study import ASSETS, Figures, Row, Study, digest
from recsys_assets.home import Home
from recsys_assets.registry.experiments import Runs
from recsys_assets.scratch import scratch_in
from recsys_assets.training.device import computing_on


@contextmanager
def opened(home: Home, changes: Mapping[str, Any], assets: Iterable[str] = ASSETS) -> Iterator[Study]:
    """A study of one run's assets. The home is locked only while they are opened: a mapped file outlives its name."""
    home.require("backtest/pcr_ca_model")
    with ExitStack() as stack:
        with home.writing():
            study = Study(home, changes)
            for name in assets:
                study.asset(name)
            mark = study.folder / f"{uuid.uuid4().hex}.user"
            stack.callback(mark.unlink, missing_ok=True)
            stack.enter_context(FileLock(mark))
            for folder in list(study.folder.parent.glob("*/")):
                if folder != study.folder and not _in_use(folder):
                    storage.discard(folder)
        with computing_on(study.settings.device), scratch_in(home.root):
            yield study


def _in_use(folder: Path) -> bool:
    try:
        for mark in folder.glob("*.user"):
            with FileLock(mark, blocking=False):
                pass
    except Timeout:
        return True
    return False


def identity(study: Study, row: Row) -> str:
    return digest(row.key, study.changed(row.changes).values(row.reads))


def measure(study: Study, row: Row, seed: int, runs: Runs) -> Figures:
    """The trial's stored figures, after running it if there are none. If another process is on it, this waits."""
    own, key, name = study.changed(row.changes), digest(identity(study, row), seed), f"{row.label}, seed {seed}"
    path = study.folder / "trials" / f"{key}.json"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            progress.say(f"Running {name}")
            storage.write_text(path, json.dumps(row.trial(own, seed), default=float))
    figures: Figures = json.loads(path.read_bytes())
    params = {setting: value for setting, value in own.settings.flat().items() if within(setting, row.reads)}
    runs.trial(name, key, params | {"row": row.label, "seed": seed}, figures)
    return figures


def within(setting: str, names: Iterable[str]) -> bool:
    """Whether a setting is one of these, or in a section that is."""
    return any(f"{setting}.".startswith(f"{name}.") for name in names)
