"""A version's report, among its run's artifacts."""

from collections.abc import Iterable
from pathlib import Path

from recsys_assets.registry.models import Registry

REPORT = "report"


def log_report(registry: Registry, version: str, files: Iterable[Path]) -> None:
    run_id = str(registry.versions()[version].run_id)
    for path in files:
        registry.client.log_artifact(run_id, str(path), REPORT)
