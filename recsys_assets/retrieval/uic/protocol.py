"""What a pair of towers has to offer, so that one training loop and one search serve every kind."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np
from torch import Tensor, nn

from recsys_assets.dataset.log import Log
from recsys_assets.dataset.requests import Requests
from recsys_assets.parts import Parts
from recsys_assets.retrieval.uic.space import Space
from recsys_assets.settings.models import RetrievalSettings


@dataclass(frozen=True)
class Sizes:
    users: int
    items: int
    clusters: int
    text: int


class Rows(Protocol):
    def batches(self) -> Iterator[np.ndarray]: ...

    def losses(self, places: np.ndarray) -> dict[str, Tensor]: ...


class Towers(nn.Module, ABC):
    """A user's score for an item is the dot product of their vectors."""

    # Weights with a row for each user, item or cluster. A warm start moves their rows to the new vocabulary.
    USER_TABLES: ClassVar[tuple[str, ...]] = ()
    ITEM_TABLES: ClassVar[tuple[str, ...]] = ()
    CLUSTER_TABLES: ClassVar[tuple[str, ...]] = ()

    def __init__(self, sizes: Sizes, settings: RetrievalSettings) -> None:
        super().__init__()
        self.settings = settings

    @abstractmethod
    def training_rows(
        self, space: Space, log: Log, fresh: np.ndarray | None, passes: int, rng: np.random.Generator
    ) -> Rows:
        """For a warm start, `fresh` marks the feedback that the towers haven't met, which is due so many `passes`."""

    @abstractmethod
    def item_vectors(self, space: Space, rows: np.ndarray) -> Tensor:
        """[items, dimension]"""

    @abstractmethod
    def query_vectors(self, space: Space, requests: Requests, item_vectors: Tensor) -> Tensor:
        """[requests, 2, dimension]: for the next engagement whenever it comes, and for one at the request's time."""

    @abstractmethod
    def priorities(self, space: Space, requests: Requests, users: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """[requests, clusters]: the search takes clusters in this order."""

    def attention(self, space: Space, requests: Requests) -> Tensor | None:
        """[requests, clusters] weights on the scores, if there are any."""
        return None

    def taste_vectors(self, item_vectors: Tensor) -> Tensor:
        """The dimensions that say what an item is like, rather than how popular it is."""
        return item_vectors


TOWERS: Parts[type[Towers]] = Parts("pair of towers")
towers = TOWERS.register
towers_named = TOWERS.named
