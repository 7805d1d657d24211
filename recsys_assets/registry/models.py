"""Runs, registered versions and the `champion` alias."""

import logging
import os
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import mlflow
from mlflow.entities import Metric, Param, RunTag

from recsys_assets import storage
from recsys_assets.home import Home, Pointer
from recsys_assets.recommender.bundle import Bundle
from recsys_assets.registry.location import outside_uri, tracking_uri
from recsys_assets.registry.packaging import save_model
from recsys_assets.training.loop import Curve

RECOMMENDER = "recommender"
NAMES = ("uic", "pcr_ca", RECOMMENDER)  # the last decides: a version counts once it is there
CHAMPION = "champion"
_EXPERIMENT = "recsys-assets"
_BUILD = "build"


class Registry:
    def __init__(self, home: Home) -> None:
        logging.getLogger("mlflow").setLevel(logging.ERROR)
        os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
        self.home = home
        home.mlflow.mkdir(parents=True, exist_ok=True)
        self.client = mlflow.MlflowClient(tracking_uri(home), tracking_uri(home))

    def find(self, build: str, name: str = RECOMMENDER) -> str | None:
        """The newest version that holds this build."""
        found = self.client.search_model_versions(f"name = '{name}' and tags.{_BUILD} = '{build}'")
        return str(max(int(version.version) for version in found)) if found else None

    def register(
        self,
        bundle: Bundle,
        build: str,
        params: Mapping[str, Any],
        curves: Mapping[str, Curve],
        figures: Mapping[str, float],
        tags: Mapping[str, str],
    ) -> str:
        """Log one run, and register a version of each of the three models. Gives the recommender's version."""
        run_id = self._log_run(build, params, curves, figures, tags)
        with tempfile.TemporaryDirectory(dir=self.home.mlflow, prefix=".draft-") as draft:
            storage.save(bundle, stored := Path(draft) / "bundle")
            for name in NAMES:
                self.client.log_artifacts(run_id, str(save_model(name, bundle, stored, Path(draft))), name)
        self.client.set_terminated(run_id)
        artifacts = self.client.get_run(run_id).info.artifact_uri
        for name in NAMES:
            if not self.client.search_registered_models(f"name = '{name}'"):
                self.client.create_registered_model(name)
            version = self.client.create_model_version(name, f"{artifacts}/{name}", run_id, {**tags, _BUILD: build})
        return str(version.version)

    def promote(self, version: str) -> None:
        build = self.client.get_model_version(RECOMMENDER, version).tags[_BUILD]
        for name in NAMES:
            self.client.set_registered_model_alias(
                name, CHAMPION, version if name == RECOMMENDER else self.find(build, name)
            )

    def champion(self) -> str | None:
        models = self.client.search_registered_models(f"name = '{RECOMMENDER}'")
        version = self.client.get_registered_model(RECOMMENDER).aliases.get(CHAMPION) if models else None
        return None if version is None else str(version)

    def latest(self) -> str:
        [version] = self.client.search_model_versions(f"name = '{RECOMMENDER}'", 1, ["version_number DESC"])
        return str(version.version)

    def mirror(self, version: str, build: str) -> None:
        """Copy a version's bundle into the home and point at it, so that serving needs no MLflow.

        `build` is the last one that was considered for the alias.
        """
        target = self.home.folder(CHAMPION, version)
        if not target.exists():
            run_id = self.client.get_model_version(RECOMMENDER, version).run_id
            with tempfile.TemporaryDirectory(dir=self.home.mlflow, prefix=".draft-") as draft:
                fetched = self.client.download_artifacts(run_id, f"{RECOMMENDER}/artifacts/bundle", draft)
                target.parent.mkdir(parents=True, exist_ok=True)
                Path(fetched).replace(target)
        self.home.point(CHAMPION, Pointer(version, {"latest": int(self.latest()), "build": build}))

    def _log_run(
        self,
        name: str,
        params: Mapping[str, Any],
        curves: Mapping[str, Curve],
        figures: Mapping[str, float],
        tags: Mapping[str, str],
    ) -> str:
        experiment = self.client.get_experiment_by_name(_EXPERIMENT)
        folder = None if outside_uri() else (self.home.mlflow / "artifacts").as_uri()
        experiment_id = experiment.experiment_id if experiment else self.client.create_experiment(_EXPERIMENT, folder)
        run_id, now = self.client.create_run(experiment_id, run_name=name).info.run_id, int(time.time() * 1000)
        points = [Metric(key, figure, now, 0) for key, figure in figures.items()] + [
            Metric(f"{model}/{key}", value, now, epoch)
            for model, curve in curves.items()
            for epoch, entry in enumerate(curve, 1)
            for key, value in entry.items()
        ]
        self.client.log_batch(
            run_id,
            points,
            [Param(key, str(value)) for key, value in params.items()],
            [RunTag(*tag) for tag in tags.items()],
        )
        return str(run_id)
