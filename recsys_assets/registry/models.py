"""Runs, registered versions and their aliases."""

import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from mlflow.entities import Metric, Param
from mlflow.entities.model_registry import ModelVersion
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from recsys_assets import storage
from recsys_assets.errors import RecsysError
from recsys_assets.evaluation.gate import Backtested
from recsys_assets.home import Home
from recsys_assets.recommender.bundle import Bundle
from recsys_assets.registry.location import tracking_uri
from recsys_assets.registry.packaging import save_model
from recsys_assets.registry.store import EXPERIMENT, EXPERIMENT_TAGS, open_client
from recsys_assets.training.loop import Curve

RECOMMENDER = "recommender"
NAMES = ("uic", "pcr_ca", RECOMMENDER)  # the last decides: a version or an alias counts once it is there
CHAMPION = "champion"
CHALLENGER = "challenger"
BUNDLE = f"{RECOMMENDER}/artifacts/bundle"
BACKTEST = "backtest"
REPLACED = "replaced"
"""A version's tag for the champion that it took over from."""


class Registry:
    """A version is the recommender's. Those of `uic` and `pcr_ca` from the same run go with it."""

    def __init__(self, home: Home) -> None:
        self.home, self.client = home, open_client(home)

    @cached_property
    def owner(self) -> str:
        """Tells this home's runs from another's on a shared server."""
        if not (path := self.home.mlflow / "owner").exists():
            storage.write_text(path, uuid.uuid4().hex)
        return path.read_text()

    def versions(self, name: str = RECOMMENDER) -> dict[str, ModelVersion]:
        """Oldest first."""
        found = sorted(self.client.search_model_versions(f"name = '{name}'"), key=lambda version: int(version.version))
        if any(version.tags.get("owner") != self.owner for version in found):
            raise RecsysError(
                f'The model "{name}" on this MLflow server was not registered from {self.home.root}. Give each home '
                "a server or workspace of its own, or unset MLFLOW_TRACKING_URI."
            )
        return {str(version.version): version for version in found}

    def aliases(self, name: str = RECOMMENDER) -> dict[str, str]:
        exists = self.client.search_registered_models(f"name = '{name}'")
        found = self.client.get_registered_model(name).aliases if exists else {}
        return {alias: str(version) for alias, version in found.items()}

    def champion(self) -> str | None:
        return self.aliases().get(CHAMPION)

    def find(self, build: str) -> str | None:
        return next((number for number, version in self.versions().items() if version.tags["build"] == build), None)

    def register(
        self,
        bundle: Bundle,
        backtested: Backtested,
        params: Mapping[str, Any],
        curves: Mapping[str, Curve],
        figures: Mapping[str, float],
        tags: Mapping[str, str],
    ) -> str:
        """Log one run, and register a version of each of the three models. `tags` has the `build`."""
        tags = {**tags, "owner": self.owner}
        run_id = self._log_run(params, curves, figures, tags)
        with self._scratch() as draft:
            storage.save(bundle, stored := draft / "bundle")
            for name in NAMES:
                self.client.log_artifacts(run_id, str(save_model(name, bundle, stored, draft)), name)
            storage.save(backtested, draft / BACKTEST)
            self.client.log_artifacts(run_id, str(draft / BACKTEST), BACKTEST)
        self.client.set_terminated(run_id)
        artifacts = self.client.get_run(run_id).info.artifact_uri
        for name in NAMES:
            if not self.client.search_registered_models(f"name = '{name}'"):
                self.client.create_registered_model(name)
            version = self.client.create_model_version(name, f"{artifacts}/{name}", run_id, tags)
        return str(version.version)

    def set_alias(self, alias: str, version: str | None) -> None:
        """Move it on all three models, or remove it."""
        run_id = version and self.versions()[version].run_id
        for name in NAMES:
            wanted = next((number for number, own in self.versions(name).items() if own.run_id == run_id), None)
            if wanted == self.aliases(name).get(alias):
                continue
            if wanted:
                self.client.set_registered_model_alias(name, alias, wanted)
            else:
                self.client.delete_registered_model_alias(name, alias)

    def tag(self, version: str, **tags: str) -> None:
        for key, value in tags.items():
            self.client.set_model_version_tag(RECOMMENDER, version, key, value)

    @contextmanager
    def fetched(self, version: str, artifact: str) -> Iterator[Path]:
        """A copy of one of the version's artifacts, on the home's file system."""
        # Not through the client, which reports every failure, a full disk too, as a wrong path.
        run = self.client.get_run(str(self.versions()[version].run_id))
        files = get_artifact_repository(run.info.artifact_uri, tracking_uri(self.home))
        with self._scratch() as draft:
            yield Path(files.download_artifacts(artifact, str(draft)))

    def prune(self, keep: int) -> None:
        """Delete older versions, and the files of runs that have none. The runs' curves and figures stay."""
        versions = self.versions()
        way_back = versions[self.aliases()[CHAMPION]].tags.get(REPLACED)
        kept = {version.run_id for number, version in versions.items() if number in [way_back, *list(versions)[-keep:]]}
        for name in NAMES:
            kept |= {self.versions(name)[number].run_id for number in self.aliases(name).values()}
        for name in reversed(NAMES):
            for number, version in self.versions(name).items():
                if version.run_id not in kept:
                    self.client.delete_model_version(name, number)
        for run in self.client.search_runs(
            [self._experiment()], f"tags.owner = '{self.owner}' and tags.files = 'kept'"
        ):
            if run.info.run_id not in kept:
                get_artifact_repository(run.info.artifact_uri, tracking_uri(self.home)).delete_artifacts()
                if run.info.status == "RUNNING":
                    self.client.set_terminated(run.info.run_id, "KILLED")
                self.client.set_tag(run.info.run_id, "files", "pruned")

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.home.mlflow, prefix=".draft-") as draft:
            yield Path(draft)

    def _experiment(self) -> str:
        experiment = self.client.get_experiment_by_name(EXPERIMENT)
        if experiment:
            return str(experiment.experiment_id)
        return self.client.create_experiment(EXPERIMENT, tags=EXPERIMENT_TAGS)

    def _log_run(
        self,
        params: Mapping[str, Any],
        curves: Mapping[str, Curve],
        figures: Mapping[str, float],
        tags: Mapping[str, str],
    ) -> str:
        run = self.client.create_run(self._experiment(), tags={**tags, "files": "kept"}, run_name=tags["build"])
        now = int(time.time() * 1000)
        points = [Metric(key, figure, now, 0) for key, figure in figures.items()] + [
            Metric(f"{model}/{key}", value, now, epoch)
            for model, curve in curves.items()
            for epoch, entry in enumerate(curve, 1)
            for key, value in entry.items()
        ]
        self.client.log_batch(run.info.run_id, points, [Param(key, str(value)) for key, value in params.items()])
        return str(run.info.run_id)
