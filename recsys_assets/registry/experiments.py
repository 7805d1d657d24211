"""Experiments and searches as nested runs. They have an MLflow experiment of their own, where nothing is pruned."""

import math
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from filelock import FileLock
from mlflow.entities import Metric, Param
from mlflow.utils.mlflow_tags import MLFLOW_PARENT_RUN_ID

from recsys_assets.home import Home
from recsys_assets.registry.location import artifact_root, outside_uri
from recsys_assets.registry.store import EXPERIMENT_TAGS, open_client

EXPERIMENT = "recsys-experiments"


class Runs:
    """A parent run and its trials. A run is found again by its key, so resuming adds only what is missing."""

    def __init__(self, home: Home, name: str, key: str, params: Mapping[str, Any]) -> None:
        self.client = client = open_client(home)
        with FileLock(home.mlflow / "experiments.lock"):
            found, location = client.get_experiment_by_name(EXPERIMENT), None if outside_uri() else artifact_root(home)
            self.experiment = (
                found.experiment_id if found else client.create_experiment(EXPERIMENT, location, EXPERIMENT_TAGS)
            )
            self.parent = self._run(name, {"key": key})
        self._log(self.parent, params, {})
        self._nested = {MLFLOW_PARENT_RUN_ID: self.parent}
        finished = client.search_runs([self.experiment], f"{_having(self._nested)} and status = 'FINISHED'")
        self._logged = {run.data.tags["key"] for run in finished}

    @contextmanager
    def running(self) -> Iterator[None]:
        self.client.update_run(self.parent, "RUNNING")
        try:
            yield
        except BaseException as error:
            self.client.set_terminated(self.parent, "FAILED" if isinstance(error, Exception) else "KILLED")
            raise
        self.client.set_terminated(self.parent)

    def trial(self, name: str, key: str, params: Mapping[str, Any], figures: Mapping[str, float]) -> None:
        if key not in self._logged:
            run_id = self._run(name, {"key": key, **self._nested})
            self._log(run_id, params, figures)
            self.client.set_terminated(run_id)
            self._logged.add(key)

    def report(self, markdown: str) -> None:
        """Keep it as the parent's file, and as its description, which the UI shows first."""
        self.client.log_text(self.parent, markdown, "report.md")
        self.client.set_tag(self.parent, "mlflow.note.content", markdown)

    def _run(self, name: str, tags: dict[str, str]) -> str:
        found = self.client.search_runs([self.experiment], _having(tags))
        return str((found[0] if found else self.client.create_run(self.experiment, None, tags, name)).info.run_id)

    def _log(self, run_id: str, params: Mapping[str, Any], figures: Mapping[str, float]) -> None:
        now = int(time.time() * 1000)
        points = [Metric(_metric_name(name), value, now, 0) for name, value in figures.items() if math.isfinite(value)]
        self.client.log_batch(run_id, points, [Param(name, str(value)) for name, value in params.items()])


def _having(tags: Mapping[str, str]) -> str:
    return " and ".join(f"tags.`{name}` = '{value}'" for name, value in tags.items())


def _metric_name(figure: str) -> str:
    return re.sub(r"\W+", "_", figure.lower().replace("@", "_at_")).strip("_")
