"""What a feature is."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np

from recsys_assets.dataset.log import Log
from recsys_assets.dataset.requests import Requests
from recsys_assets.parts import Parts
from recsys_assets.storage import SchemaMismatch

if TYPE_CHECKING:
    from recsys_assets.ranking.pcr_ca.ranker import Ranker

Columns = dict[str, np.ndarray]
Scope = Literal["item", "user", "user_item"]
Compute = TypeVar("Compute", bound=Callable[..., Any])


@dataclass(frozen=True)
class Candidates:
    log: Log
    """It ends at the last refresh before the requests."""
    requests: Requests
    items: np.ndarray
    """[requests, candidates] rows. The features of an `UNKNOWN` one are never read."""
    pcr_ca: "Ranker"


@dataclass(frozen=True)
class Feature:
    name: str
    scope: Scope
    compute: Callable[..., np.ndarray | Columns]

    def columns(self, *arguments: Any) -> Columns:
        values = self.compute(*arguments)
        return (
            {f"{self.name}.{key}": column for key, column in values.items()}
            if isinstance(values, dict)
            else {self.name: values}
        )


FEATURES: Parts[Feature] = Parts("feature")


def feature(*, of: Scope) -> Callable[[Compute], Compute]:
    """Register a function under its own name. It gives an array, or several by name. NaN means unknown.

    One of an `item` takes the `Log`, gives [items], and runs once for a snapshot. One of a `user` takes the `Log` and
    the `Requests`, and gives [requests]. One of a `user_item` takes the `Candidates`, and gives [requests, candidates].
    """

    def register(compute: Compute) -> Compute:
        FEATURES.add(compute.__name__, Feature(compute.__name__, of, compute), compute.__module__)
        return compute

    return register


def require_features(model: str, stored: Sequence[str], computed: Collection[str], *, in_order: bool = False) -> None:
    missing = [name for name in stored if name not in computed]
    if missing or (in_order and list(stored) != list(computed)):
        added = [f"it lacks the feature {name}" for name in computed if name not in stored]
        differences = [f"the feature {name} is gone" for name in missing] or added or ["its features have moved"]
        raise SchemaMismatch(Path(model), differences)


class FeatureSet:
    """Some features over one log."""

    def __init__(self, names: list[str], log: Log) -> None:
        self.features = [FEATURES.named(name) for name in names]
        self.of_items = {
            name: np.asarray(column, np.float32)
            for feature in self.features
            if feature.scope == "item"
            for name, column in feature.columns(log).items()
        }

    def of(self, candidates: Candidates) -> Columns:
        """Each broadcasts to [requests, candidates]."""
        columns = {name: column[candidates.items] for name, column in self.of_items.items()}
        for feature in self.features:
            if feature.scope == "user":
                found = feature.columns(candidates.log, candidates.requests)
                columns |= {name: column[:, None] for name, column in found.items()}
            elif feature.scope == "user_item":
                columns |= feature.columns(candidates)
        return columns
