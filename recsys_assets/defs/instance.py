"""Dagster's own store in the home."""

from pathlib import Path

from recsys_assets import storage
from recsys_assets.home import Home

CONFIG = """\
telemetry:
  enabled: false
nux:
  enabled: false
# A home has one writer at a time, so further runs may as well wait in the queue.
concurrency:
  runs:
    max_concurrent_runs: 1
"""


def dagster_home(home: Home) -> Path:
    """The folder for `DAGSTER_HOME`. A `dagster.yaml` that is there already is left as it is."""
    if not (home.dagster / "dagster.yaml").exists():
        storage.write_text(home.dagster / "dagster.yaml", CONFIG)
    return home.dagster
