"""Runs, registered versions and their aliases."""

import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import mlflow.artifacts
from mlflow.entities import Run, ViewType
from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.entities import PagedList

from recsys_assets import storage
from recsys_assets.errors import RecsysError
from recsys_assets.home import Home
from recsys_assets.recommender.bundle import Bundle
from recsys_assets.registry.bundles import UnusableVersion, load_bundle
from recsys_assets.registry.location import outside_uri, scoped, tracking_uri
from recsys_assets.registry.packaging import BUNDLE, FOLDERS, save_models
from recsys_assets.registry.runs import PARENT, PIPELINE_RUN, curve_points, log, log_dataset, points, running
from recsys_assets.registry.store import EXPERIMENT, experiment_id, local_path, open_client
from recsys_assets.training.loop import Curve

T = TypeVar("T")

_RULE_SETS = "serving.rules"
RECOMMENDER = "recommender"
NAMES = ("uic", "pcr_ca", RECOMMENDER)  # the last decides: a version or an alias counts once it is there
CHAMPION = "champion"
CHALLENGER = "challenger"
LAST_BUILD = "last_build"
"""The registered model's tag for the build that was registered last. It outlasts that version's deletion."""

_EXPERIMENTS_IN_A_SEARCH = 200


class Registry:
    """A version is the recommender's. Those of `uic` and `pcr_ca` from the same run go with it.

    Methods take a model's plain name, and scope it by the home's.
    """

    def __init__(self, home: Home, *, create: bool = True) -> None:
        self.home, self.client = home, open_client(home, create=create)

    @cached_property
    def owner(self) -> str:
        """Tells this home's runs from another's on a shared server."""
        path = self.home.mlflow / "owner"
        if not path.exists() or not path.read_text().strip():
            storage.write_text(path, self._owner_in_own_store() or uuid.uuid4().hex)
        return path.read_text().strip()

    def check_names(self) -> None:
        """Refuse if someone else has registered under one of this home's names."""
        for name in reversed(NAMES):
            self.versions(name)

    def versions(self, name: str = RECOMMENDER) -> dict[str, ModelVersion]:
        """Oldest first, with any that were registered by hand."""
        found = self._search_versions(name)
        has_none_of_ours = outside_uri() and found and not any(map(self.owns, found))
        if has_none_of_ours and self.model_tags(name).get("owner") != self.owner:
            raise RecsysError(
                f'The model "{scoped(self.home, name)}" on this MLflow server was not registered from '
                f"{self.home.root}. Give this home a name with `recsys name NAME`, or unset MLFLOW_TRACKING_URI."
            )
        return {str(version.version): version for version in found}

    def own_versions(self, name: str = RECOMMENDER) -> dict[str, ModelVersion]:
        return {number: version for number, version in self.versions(name).items() if self.owns(version)}

    def owns(self, version: ModelVersion) -> bool:
        """A copy that was made in MLflow has the original's tags, and the original as its source."""
        return version.tags.get("owner") == self.owner and not str(version.source).startswith("models:")

    def aliases(self, name: str = RECOMMENDER) -> dict[str, str]:
        model = self._model(name)
        return {alias: str(version) for alias, version in model.aliases.items()} if model else {}

    def champion(self) -> str | None:
        return self.aliases().get(CHAMPION)

    def model_tags(self, name: str = RECOMMENDER) -> dict[str, str]:
        model = self._model(name)
        return model.tags if model else {}

    def find(self, build: str) -> str | None:
        versions = reversed(self.own_versions().items())
        return next((number for number, version in versions if version.tags.get("build") == build), None)

    def lacks(self, build: str) -> bool:
        """Whether it has to be registered: it is new, or its files are damaged. If someone deleted it, it is not."""
        if not (version := self.find(build)):
            return self.model_tags().get(LAST_BUILD) != build
        try:
            if local_path(self._source(version)):  # on a server, looking would cost a download every run
                self.bundle(version)
        except UnusableVersion:
            return True
        return False

    def register(
        self,
        bundle: Bundle,
        params: Mapping[str, Any],
        curves: Mapping[str, Curve],
        figures: Mapping[str, float],
        tags: Mapping[str, str],
        extras: Mapping[str, Any] | None = None,
    ) -> str:
        """Log one run, and register a version of each of the three models. `tags` has the `build`.

        Trainings with the same `PIPELINE_RUN` tag are nested under the run. `extras` are dataclasses, by name.
        """
        self.check_names()
        client, tags = self.client, {**tags, "owner": self.owner}
        trainings = self.runs(f"tags.{PIPELINE_RUN} = '{tags[PIPELINE_RUN]}'") if PIPELINE_RUN in tags else []
        started = min((run.info.start_time for run in trainings), default=None)
        run_id = self.start_run("registration", {**tags, "files": "kept"}, started)
        with running(client, run_id):
            for run in filter(is_active, trainings):
                client.set_tag(run.info.run_id, PARENT, run_id)
            epochs = [point for model, curve in curves.items() for point in curve_points(curve, prefix=f"{model}/")]
            # The rule sets go into the models, and may be longer than MLflow lets a parameter be.
            plain = {name: value for name, value in params.items() if name != _RULE_SETS}
            log(client, run_id, plain, [*points(figures), *epochs])
            log_dataset(client, run_id, self.home, "dataset")
            with self._scratch() as draft:
                save_models(bundle, draft, params.get(_RULE_SETS, {}))
                for name, extra in (extras or {}).items():
                    storage.save(extra, draft / name)
                client.log_artifacts(run_id, str(draft))
            artifacts = client.get_run(run_id).info.artifact_uri
            for name in NAMES:
                if not self._model(name):
                    client.create_registered_model(scoped(self.home, name))
                self.tag_model("owner", self.owner, name)
                made = client.create_model_version(
                    scoped(self.home, name), f"{artifacts}/{FOLDERS[name]}", run_id, tags
                )
            self.tag_model(LAST_BUILD, tags["build"])
            client.update_run(run_id, name=f"version {made.version}")
        return str(made.version)

    def set_alias(self, alias: str, version: str | None) -> None:
        """Move it on all three models, or remove it."""
        run_id = version and self.versions()[version].run_id
        for name in NAMES:
            from_run = (number for number, own in self.own_versions(name).items() if own.run_id == run_id)
            wanted = version if name == RECOMMENDER else next(from_run, None)
            if wanted == self.aliases(name).get(alias):
                continue
            if wanted:
                self.client.set_registered_model_alias(scoped(self.home, name), alias, wanted)
            else:
                self.client.delete_registered_model_alias(scoped(self.home, name), alias)

    def tag(self, version: str, **tags: str | None) -> None:
        """None removes a tag."""
        for key, value in tags.items():
            if value is None:
                self.client.delete_model_version_tag(scoped(self.home, RECOMMENDER), version, key)
            else:
                self.client.set_model_version_tag(scoped(self.home, RECOMMENDER), version, key, value)

    def tag_model(self, key: str, value: str | None, name: str = RECOMMENDER) -> None:
        """None removes the tag."""
        if value is None:
            self.client.delete_registered_model_tag(scoped(self.home, name), key)
        else:
            self.client.set_registered_model_tag(scoped(self.home, name), key, value)

    def bundle(self, version: str) -> Bundle:
        """Raises `UnusableVersion`. It writes nothing in the home, so it needs no lock."""
        if source := local_path(self._source(version)):
            return load_bundle(source / BUNDLE, version)
        # Mapped files outlive their names, so the copy takes disk space only while the bundle is in use.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            return load_bundle(self._download_bundle(version, Path(folder)), version)

    @contextmanager
    def fetched_bundle(self, version: str) -> Iterator[Path]:
        """A copy on the home's file system, which is known to load. Raises `UnusableVersion`."""
        if local_path(self._source(version)):
            self.bundle(version)  # so that an error names the stored file, and not the copy
        with self._scratch() as draft:
            load_bundle(folder := self._download_bundle(version, draft), version)
            yield folder

    @contextmanager
    def fetched(self, version: str, artifact: str) -> Iterator[Path]:
        """A copy of one of the other artifacts of the version's run, such as an extra or the report."""
        run = self.client.get_run(str(self.versions()[version].run_id))
        with self._scratch() as draft:
            yield self._download(f"{run.info.artifact_uri}/{artifact}", draft)

    def has_artifact(self, version: str, artifact: str) -> bool:
        """A version that was registered by hand may have no run at all."""
        run_id = self.versions()[version].run_id
        return bool(run_id and self.files(self.client.get_run(run_id)).list_artifacts(artifact))

    def start_run(self, name: str, tags: Mapping[str, str], start_time: int | None = None) -> str:
        experiment = experiment_id(self.client, self.home, EXPERIMENT)
        return str(self.client.create_run(experiment, start_time, {**tags, "owner": self.owner}, name).info.run_id)

    def runs(self, condition: str = "tags.files LIKE '%'") -> list[Run]:
        """This home's, in any experiment, deleted ones too. By default, those that hold or held a version's files."""
        experiments = [each.experiment_id for each in _every(partial(self.client.search_experiments, ViewType.ALL))]
        query, found = f"tags.owner = '{self.owner}' and {condition}", []
        for start in range(0, len(experiments), _EXPERIMENTS_IN_A_SEARCH):
            some = experiments[start : start + _EXPERIMENTS_IN_A_SEARCH]
            found += _every(partial(self.client.search_runs, some, query, ViewType.ALL))
        return found

    def files(self, run: Run) -> ArtifactRepository:
        """The client can't delete files, and remembers a run's folder from before its home was moved or copied."""
        return get_artifact_repository(run.info.artifact_uri, tracking_uri(self.home))

    def _model(self, name: str) -> RegisteredModel | None:
        exists = self.client.search_registered_models(f"name = '{scoped(self.home, name)}'")
        return self.client.get_registered_model(scoped(self.home, name)) if exists else None

    def _search_versions(self, name: str) -> list[ModelVersion]:
        found = _every(partial(self.client.search_model_versions, f"name = '{scoped(self.home, name)}'"))
        return sorted(found, key=lambda version: int(version.version))

    def _owner_in_own_store(self) -> str | None:
        """So that losing the file doesn't lock a home out of its own versions."""
        owners = [] if outside_uri() else [each.tags.get("owner") for each in self._search_versions(RECOMMENDER)]
        return next(filter(None, owners), None)

    def _source(self, version: str) -> str:
        source = self.client.get_model_version_download_uri(scoped(self.home, RECOMMENDER), version)
        if source.startswith("runs:/"):  # registered by hand
            run_id, _, path = source.removeprefix("runs:/").partition("/")
            return f"{self.client.get_run(run_id).info.artifact_uri}/{path}"
        return Path(source).as_uri() if source.startswith("/") else source

    def _download_bundle(self, version: str, folder: Path) -> Path:
        uri = f"{self._source(version)}/{BUNDLE}"
        if not mlflow.artifacts.list_artifacts(uri, tracking_uri=tracking_uri(self.home)):
            return folder / "missing"
        return self._download(uri, folder)

    def _download(self, uri: str, folder: Path) -> Path:
        store = tracking_uri(self.home)
        path = mlflow.artifacts.download_artifacts(uri, dst_path=str(folder), tracking_uri=store, registry_uri=store)
        return Path(path)

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.home.mlflow, prefix=".draft-") as draft:
            yield Path(draft)


def is_active(run: Run) -> bool:
    """MLflow refuses to change a deleted run."""
    return bool(run.info.lifecycle_stage == "active")


def _every(search: Callable[..., PagedList[T]]) -> list[T]:
    found = list(page := search())
    while page.token:
        found += (page := search(page_token=page.token))
    return found
