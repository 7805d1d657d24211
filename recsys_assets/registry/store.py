"""Opening MLflow: an outside server, or the home's own store, which may have moved, aged or been damaged."""

import logging
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import mlflow
import mlflow.db
from filelock import FileLock
from mlflow.entities import Experiment, ViewType
from mlflow.exceptions import MlflowException
from mlflow.store.db.utils import _get_latest_schema_revision  # no public call says whether a store is out of date

from recsys_assets import progress, storage
from recsys_assets.errors import RecsysError
from recsys_assets.home import Home
from recsys_assets.registry.location import (
    artifact_root,
    database,
    is_home,
    outside_uri,
    scoped,
    sqlite_uri,
    without_password,
)

EXPERIMENT = "recsys-assets"
_FIRST_NAME = "recsys.experiment"
"""An experiment's tag for the name that it was created under."""
_EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}  # or the UI opens on its GenAI pages
_ABSOLUTE_PATHS = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "logged_models": ["artifact_location"],
    "model_versions": ["source", "storage_location"],
}
_POOL_CLASS = "MLFLOW_SQLALCHEMYSTORE_POOLCLASS"
_installed_schema = cache(_get_latest_schema_revision)


def open_client(home: Home, *, create: bool = True) -> mlflow.MlflowClient:
    """With `create`, a missing or damaged store of the home's is started anew."""
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    if create:
        home.mlflow.mkdir(parents=True, exist_ok=True)
    if outside := outside_uri():
        return _outside_client(home, outside)
    path = database(home)
    if (schema := _schema(path)) != _installed_schema():
        if not schema and not create:
            raise RecsysError(f"{path} is missing or damaged. Set MLFLOW_TRACKING_URI if MLflow is elsewhere.")
        with FileLock(home.mlflow / "store.lock"):
            if not (schema := _schema(path)):
                _create(home)
            elif schema != _installed_schema():
                _migrate(path, schema)
    _follow_move(home)
    return _sqlite_client(path)


def experiment_id(client: mlflow.MlflowClient, home: Home, name: str) -> str:
    """A renamed experiment is followed. A deleted one stays deleted, and a new one takes over."""
    name = scoped(home, name)
    if found := _experiments(client, name, ViewType.ACTIVE_ONLY):
        if _FIRST_NAME not in found[0].tags:
            client.set_experiment_tag(found[0].experiment_id, _FIRST_NAME, name)
        return str(found[0].experiment_id)
    free, number = name, 1
    while client.get_experiment_by_name(free):  # a deleted experiment keeps its name
        free = f"{name} ({(number := number + 1)})"
    location = None if outside_uri() else artifact_root(home)
    return client.create_experiment(free, location, _EXPERIMENT_TAGS | {_FIRST_NAME: name})


def local_path(uri: str) -> Path | None:
    parts = urlparse(uri)
    return Path(url2pathname(parts.path)) if parts.scheme == "file" else None


def _experiments(client: mlflow.MlflowClient, name: str, view: int) -> list[Experiment]:
    tagged = client.search_experiments(view, filter_string=f"tags.`{_FIRST_NAME}` = '{name}'")
    return tagged or client.search_experiments(view, filter_string=f"name = '{name}'")


def _outside_client(home: Home, uri: str) -> mlflow.MlflowClient:
    try:
        client = mlflow.MlflowClient(uri, uri)
        tagged = client.search_experiments(ViewType.ALL, filter_string=f"tags.`{_FIRST_NAME}` LIKE '%'")
        experiments = [*tagged, *_experiments(client, EXPERIMENT, ViewType.ALL)]
    except MlflowException as error:
        cause = without_password(str(error).partition("\n")[0])
        raise RecsysError(
            f"Can't use the MLflow server in MLFLOW_TRACKING_URI: {cause[:300]}\nStart it, or correct the variable."
        ) from None
    for location in {experiment.artifact_location for experiment in experiments} - {artifact_root(home)}:
        if location.endswith("/mlflow/artifacts") and (files := local_path(location)) and is_home(files.parent.parent):
            raise RecsysError(
                f"MLFLOW_TRACKING_URI leads to the own store of another home, {files.parent.parent}, as its "
                "`recsys ui` does. Unset the variable, or give it a server that belongs to no home."
            )
    return client


def _sqlite_client(path: Path) -> mlflow.MlflowClient:
    with _unpooled():
        client = mlflow.MlflowClient(sqlite_uri(path), sqlite_uri(path))
        client.search_registered_models(max_results=1)  # the registry's side connects on first use
    return client


@contextmanager
def _unpooled() -> Iterator[None]:
    """MLflow pools connections for the life of the process, and they would outlive a file that is replaced."""
    was_set = _POOL_CLASS in os.environ
    os.environ.setdefault(_POOL_CLASS, "NullPool")
    try:
        yield
    finally:
        if not was_set:
            os.environ.pop(_POOL_CLASS, None)


def _schema(path: Path) -> str | None:
    """None if the store is missing or damaged."""
    if not path.exists():
        return None
    try:
        with closing(sqlite3.connect(path)) as db:
            if not db.execute("select 1 from sqlite_master where name = 'alembic_version'").fetchall():
                return None
            return db.execute("select max(version_num) from alembic_version").fetchone()[0]
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return None
        raise RecsysError(f"Can't read {path}: {error}.") from error


def _create(home: Home) -> None:
    if (path := database(home)).exists():
        kept = path.replace(path.with_name(f"{path.name}.damaged"))
        progress.say(f"{path} is damaged, so MLflow's records start anew. The file is kept as {kept.name}.")
    # MLflow builds its tables by a series of migrations, and can't resume one that was cut short.
    with storage.replacing(path) as draft:
        experiment_id(_sqlite_client(draft), home, EXPERIMENT)


def _migrate(path: Path, schema: str) -> None:
    """On a copy, since a migration that fails can't be undone."""
    backup = path.with_name(f"{path.name}.{schema}.backup")
    with storage.replacing(path) as new, storage.replacing(backup) as old:
        for copy in (old, new):
            with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(copy)) as target:
                source.backup(target)
        try:
            with _unpooled():
                mlflow.db.commands.main(["upgrade", sqlite_uri(new)], standalone_mode=False)
        except Exception as error:  # Alembic's, SQLAlchemy's or MLflow's
            raise RecsysError(
                f"MLflow {mlflow.__version__} can't migrate {path} from the schema {schema}: "
                f"{str(error).splitlines()[0]}. The file is unchanged. If a newer MLflow wrote it, install that one."
            ) from error
    progress.say(f"Migrated {path} to MLflow {mlflow.__version__}. The old file is kept as {backup.name}.")


def _follow_move(home: Home) -> None:
    """MLflow stores absolute paths and has no call to change them. A copy must not use the original's files."""
    with closing(sqlite3.connect(database(home))) as db, db:
        locations = db.execute("select artifact_location from experiments").fetchall()
        roots = {location for (location,) in locations if location.endswith("/mlflow/artifacts")}
        for old in roots - {artifact_root(home)}:
            for table, columns in _ABSOLUTE_PATHS.items():
                for column in columns:
                    db.execute(f"update {table} set {column} = replace({column}, ?, ?)", [old, artifact_root(home)])
