"""A version's report, among its run's artifacts."""

from collections.abc import Iterable
from pathlib import Path

from recsys_assets.registry.models import LAST_BUILD, Registry

REPORT = "report"


def log_report(registry: Registry, version: str, files: Iterable[Path]) -> None:
    """The report is on the last build. If someone has deleted that version, an older one keeps its own report."""
    found, last_build = registry.own_versions().get(version), registry.model_tags().get(LAST_BUILD)
    if found and last_build in (None, found.tags.get("build")):
        artifacts = registry.files(registry.client.get_run(str(found.run_id)))
        for path in files:
            artifacts.log_artifact(str(path), REPORT)
