"""What every kind of MLflow run logs."""

import json
import math
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param
from mlflow.exceptions import MlflowException

from recsys_assets.errors import RecsysError
from recsys_assets.home import Home
from recsys_assets.lineage import DatasetRecord
from recsys_assets.training.loop import Curve

PARENT = "mlflow.parentRunId"
DESCRIPTION = "mlflow.note.content"
PIPELINE_RUN = "pipeline_run"
"""A tag that the trainings and the registration of one Dagster run share."""


@contextmanager
def running(client: MlflowClient, run_id: str) -> Iterator[None]:
    """End the run as the block ends."""
    try:
        yield
    except BaseException as error:
        # Others' messages may quote the data, and `recsys forget` doesn't reach tags.
        cause = str(error)[:1000] if isinstance(error, RecsysError) else type(error).__name__
        with suppress(MlflowException):  # it must not hide the cause
            client.set_tag(run_id, "error", cause)
            client.set_terminated(run_id, "FAILED" if isinstance(error, Exception) else "KILLED")
        raise
    client.set_terminated(run_id)


def log(client: MlflowClient, run_id: str, params: Mapping[str, Any], metrics: Iterable[Metric]) -> None:
    client.log_batch(run_id, list(metrics), [Param(name, str(value)) for name, value in params.items()])


def points(figures: Mapping[str, float], step: int = 0, prefix: str = "") -> list[Metric]:
    now = int(time.time() * 1000)
    return [Metric(prefix + name, value, now, step) for name, value in figures.items() if math.isfinite(value)]


def curve_points(curve: Curve, *, skip: int = 0, prefix: str = "") -> list[Metric]:
    return [point for epoch, entry in enumerate(curve[skip:], skip + 1) for point in points(entry, epoch, prefix)]


def log_dataset(client: MlflowClient, run_id: str, home: Home, asset: str) -> None:
    """Name the asset's current version as the run's input, with its counts. No rows leave the home."""
    if pointer := home.pointer(asset):
        source = json.dumps({"uri": str(home.folder(asset, pointer.version))})
        counts = {name: count for name, count in asdict(pointer.read(DatasetRecord)).items() if count}
        dataset = Dataset(asset, pointer.version, "local", source, profile=json.dumps(counts))
        client.log_inputs(run_id, [DatasetInput(dataset, [InputTag("mlflow.data.context", "training")])])
