"""A two-stage recommender for long-tail catalogues."""

import importlib
from typing import TYPE_CHECKING, Any

from recsys_assets import environment

if TYPE_CHECKING:
    from recsys_assets.defs.component import RecommenderComponent
    from recsys_assets.defs.graph import build_definitions
    from recsys_assets.defs.refresh import run
    from recsys_assets.defs.upstream import Upstream
    from recsys_assets.errors import RecsysError
    from recsys_assets.recommender.api import Recommender
    from recsys_assets.recommender.in_memory import fit

__all__ = ["Recommender", "RecommenderComponent", "RecsysError", "Upstream", "build_definitions", "fit", "run"]

environment.set_defaults()

_MODULES = {
    "Recommender": "recommender.api",
    "RecommenderComponent": "defs.component",
    "RecsysError": "errors",
    "Upstream": "defs.upstream",
    "build_definitions": "defs.graph",
    "fit": "recommender.in_memory",
    "run": "defs.refresh",
}


def __getattr__(name: str) -> Any:
    """Import on first use: torch and Dagster take seconds, and most commands need only one of them."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
