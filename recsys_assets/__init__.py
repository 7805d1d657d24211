"""A two-stage recommender for long-tail catalogues."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from recsys_assets.defs.refresh import run
    from recsys_assets.errors import RecsysError
    from recsys_assets.recommender.api import Recommender

__all__ = ["Recommender", "RecsysError", "run"]

# These libraries report usage unless told otherwise, and read the switch on import.
for _switch in ("DAGSTER_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY", "MLFLOW_DISABLE_TELEMETRY"):
    os.environ.setdefault(_switch, "true")

_MODULES = {"Recommender": "recommender.api", "RecsysError": "errors", "run": "defs.refresh"}


def __getattr__(name: str) -> Any:
    """Import on first use: torch and Dagster take seconds, and most commands need only one of them."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
