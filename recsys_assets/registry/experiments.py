"""Experiments and searches as nested runs. They have an MLflow experiment of their own, where nothing is pruned."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from filelock import FileLock

from recsys_assets.home import Home
from recsys_assets.registry.runs import DESCRIPTION, PARENT, log, points, running
from recsys_assets.registry.store import experiment_id, open_client

EXPERIMENT = "recsys-experiments"


class Runs:
    """A parent run and its trials. A run is found again by its key, so resuming adds only what is missing."""

    def __init__(self, home: Home, name: str, key: str, params: Mapping[str, Any]) -> None:
        self.client = client = open_client(home)
        with FileLock(home.mlflow / "experiments.lock"):
            self.experiment = experiment_id(client, home, EXPERIMENT)
            self.parent = self._run(name, {"key": key})
        self._log(self.parent, params, {})
        self._nested = {PARENT: self.parent}
        finished = client.search_runs([self.experiment], f"{_having(self._nested)} and status = 'FINISHED'")
        self._logged = {run.data.tags["key"] for run in finished}

    @contextmanager
    def running(self) -> Iterator[None]:
        self.client.update_run(self.parent, "RUNNING")
        with running(self.client, self.parent):
            yield

    def trial(self, name: str, key: str, params: Mapping[str, Any], figures: Mapping[str, float]) -> None:
        if key not in self._logged:
            run_id = self._run(name, {"key": key, **self._nested})
            self._log(run_id, params, figures)
            self.client.set_terminated(run_id)
            self._logged.add(key)

    def report(self, markdown: str) -> None:
        """Keep it as the parent's file, and as its description, which the UI shows first."""
        self.client.log_text(self.parent, markdown, "report.md")
        self.client.set_tag(self.parent, DESCRIPTION, markdown)

    def _run(self, name: str, tags: dict[str, str]) -> str:
        found = self.client.search_runs([self.experiment], _having(tags))
        return str((found[0] if found else self.client.create_run(self.experiment, None, tags, name)).info.run_id)

    def _log(self, run_id: str, params: Mapping[str, Any], figures: Mapping[str, float]) -> None:
        log(self.client, run_id, params, points({_metric_name(name): value for name, value in figures.items()}))


def _having(tags: Mapping[str, str]) -> str:
    return " and ".join(f"tags.`{name}` = '{value}'" for name, value in tags.items())


def _metric_name(figure: str) -> str:
    return re.sub(r"\W+", "_", figure.lower().replace("@", "_at_")).strip("_")
