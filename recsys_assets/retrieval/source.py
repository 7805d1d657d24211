"""What a candidate source is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recsys_assets.dataset.log import Log
from recsys_assets.dataset.requests import Requests
from recsys_assets.parts import Parts
from recsys_assets.retrieval.uic.model import UicModel
from recsys_assets.retrieval.uic.search import TowerSearch
from recsys_assets.storage import Weights

Scores = dict[str, np.ndarray]
"""By name, each [requests, candidates]."""


@dataclass(frozen=True)
class Context:
    """What a source may read. The log may be newer than the model, and have other item rows."""

    log: Log
    text: np.ndarray  # [items, dimension]
    uic: UicModel
    tower_candidates: int = 100
    """The setting `ranking.candidates`."""

    @cached_property
    def search(self) -> TowerSearch:
        return self.uic.search(self.log, self.text)

    @cached_property
    def model_rows(self) -> np.ndarray:
        """Each item's row in the log that `fit` read, or `UNKNOWN`."""
        return self.uic.items.rows(self.log.items)


class Source(ABC):
    def __init__(self, context: Context, fitted: Weights) -> None:
        self.context, self.log = context, context.log

    @classmethod
    def fit(cls, log: Log) -> Weights:
        """Arrays to store with the model, for what is too slow to work out whenever it is loaded."""
        return {}

    @abstractmethod
    def propose(self, requests: Requests, allowed: np.ndarray) -> np.ndarray:
        """[requests, n] item rows, padded with `UNKNOWN`. Any that are excluded or not `allowed` are wasted."""

    def score(self, requests: Requests, items: np.ndarray) -> Scores:
        """Features for the final ranker. An item's must not depend on which other items are candidates."""
        return {}


SOURCES: Parts[type[Source]] = Parts("candidate source")
source = SOURCES.register
