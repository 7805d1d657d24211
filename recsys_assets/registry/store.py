"""Opening MLflow's store, also after the home has moved."""

import logging
import os
import re
import sqlite3
from contextlib import closing

import mlflow
from mlflow.exceptions import MlflowException

from recsys_assets import storage
from recsys_assets.errors import RecsysError
from recsys_assets.home import Home
from recsys_assets.registry.location import artifact_root, database, outside_uri, sqlite_uri, tracking_uri

EXPERIMENT = "recsys-assets"
EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}  # or the UI opens on its GenAI pages
_ABSOLUTE_PATHS = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "model_versions": ["source", "storage_location"],
}


def open_client(home: Home) -> mlflow.MlflowClient:
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    home.mlflow.mkdir(parents=True, exist_ok=True)
    if outside := outside_uri():
        return _reached(mlflow.MlflowClient(outside, outside))
    if not database(home).exists():
        # MLflow builds its tables by a series of migrations, and can't resume one that was cut short.
        with storage.replacing(database(home)) as draft:
            mlflow.MlflowClient(sqlite_uri(draft)).create_experiment(EXPERIMENT, artifact_root(home), EXPERIMENT_TAGS)
    _follow_move(home)
    return mlflow.MlflowClient(tracking_uri(home), tracking_uri(home))


def _reached(client: mlflow.MlflowClient) -> mlflow.MlflowClient:
    try:
        client.get_experiment_by_name(EXPERIMENT)
    except MlflowException as error:
        cause = re.sub(r"//[^/@\s]*@", "//", str(error).partition("\n")[0])  # the address may hold a password
        raise RecsysError(
            f"Can't use the MLflow server in MLFLOW_TRACKING_URI: {cause[:300]}\nStart it, or correct the variable."
        ) from None
    return client


def _follow_move(home: Home) -> None:
    """MLflow stores absolute paths and has no call to change them. A copy must not use the original's files."""
    with closing(sqlite3.connect(database(home))) as db, db:
        [(old,)] = db.execute("select artifact_location from experiments where name = ?", [EXPERIMENT])
        if old == artifact_root(home):
            return
        for table, columns in _ABSOLUTE_PATHS.items():
            for column in columns:
                db.execute(f"update {table} set {column} = replace({column}, ?, ?)", [old, artifact_root(home)])
