"""The UIC paper's towers: an ID vector on each side, and the user's interests fused in."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from recsys_assets.dataset.log import Log
from recsys_assets.dataset.requests import Requests
from recsys_assets.dataset.vocabulary import UNKNOWN, take_known
from recsys_assets.pieces import even_parts
from recsys_assets.retrieval.uic.protocol import Rows, Sizes, Towers, towers
from recsys_assets.retrieval.uic.space import Space
from recsys_assets.settings.models import RetrievalSettings
from recsys_assets.training.layers import id_vectors, long
from recsys_assets.training.loop import shuffled_batches
from recsys_assets.training.peers import own_parts

_USERS_AT_ONCE = 4096


@towers("ids")
class IdTowers(Towers):
    USER_TABLES = ("user_ids",)
    ITEM_TABLES = ("ids",)
    CLUSTER_TABLES = ("interests", "keys")

    def __init__(self, sizes: Sizes, settings: RetrievalSettings) -> None:
        super().__init__(sizes, settings)
        users, items, clusters, width = sizes.users, sizes.items, sizes.clusters, settings.width
        self.user_ids = nn.Parameter(0.1 * torch.randn(users, width))
        self.ids = nn.Parameter(0.1 * torch.randn(items, width))
        self.interests = nn.Parameter(0.1 * torch.randn(clusters, width))  # the paper's W1
        self.fuse = nn.Linear(2 * width, width)  # its W2
        self.keys = nn.Parameter(torch.zeros(clusters, width))
        self.user_tower, self.item_tower = (
            nn.Sequential(
                nn.Linear(width, 2 * width), nn.ReLU(), nn.Dropout(settings.dropout), nn.Linear(2 * width, width)
            )
            for _ in range(2)
        )

    def training_rows(
        self, space: Space, log: Log, fresh: np.ndarray | None, passes: int, rng: np.random.Generator
    ) -> Rows:
        return Pairs(self, space, log, fresh, passes, rng)

    def item_vectors(self, space: Space, rows: np.ndarray) -> Tensor:
        return self.item_tower(id_vectors(self.ids, space.model_rows[rows]))

    def forward(self, space: Space, users: np.ndarray, interests: sparse.csr_array) -> tuple[Tensor, Tensor | None]:
        """Users' vectors and, when fusing by attention, their positive weight on each cluster."""
        own = id_vectors(self.user_ids, take_known(space.model_users, users, UNKNOWN))
        if self.settings.fusion == "none":
            return self.user_tower(own), None
        fused = self.fuse(torch.cat([self.interest_vectors(users, interests), own], dim=1))  # equation 1
        if self.settings.fusion == "concatenation":
            return self.user_tower(fused), None
        return self.user_tower(own), 2 * (fused @ self.keys.T).sigmoid().clamp(min=1e-6)

    def interest_vectors(self, users: np.ndarray, interests: sparse.csr_array) -> Tensor:
        return torch.as_tensor(interests.toarray()) @ self.interests

    def pair_scores(self, users: Tensor, items: Tensor, user_places: Tensor, item_places: Tensor) -> Tensor:
        """[pairs, n] scores of the users at [pairs] places with the items at [pairs, n] places."""
        return (functional.embedding(item_places, items) * functional.embedding(user_places, users)[:, None]).sum(dim=2)

    def query_vectors(self, space: Space, requests: Requests, item_vectors: Tensor) -> Tensor:
        return self(space, requests.users, _interests(space, requests))[0][:, None].expand(-1, 2, -1)

    def attention(self, space: Space, requests: Requests) -> Tensor | None:
        return (
            self(space, requests.users, _interests(space, requests))[1] if self.settings.fusion == "attention" else None
        )

    def priorities(self, space: Space, requests: Requests, users: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Interests drawn by weight, without replacement. The history seeds the draw, so a list can be repeated."""
        histories = requests.histories
        seeds = np.bincount(histories.owners, histories.values, len(requests)).astype(int)
        noise = np.array([np.random.default_rng(seed).gumbel(size=len(sizes)) for seed in seeds])
        return np.log(space.user_interests(requests.histories) + 1e-9) + noise


def _interests(space: Space, requests: Requests) -> sparse.csr_array:
    return sparse.csr_array(space.user_interests(requests.histories))


class Pairs:
    """The paper's training: each engagement among uniformly drawn items, by binary cross-entropy."""

    def __init__(
        self, towers: IdTowers, space: Space, log: Log, fresh: np.ndarray | None, passes: int, rng: np.random.Generator
    ) -> None:
        self.towers, self.space, self.log, self.rng = towers, space, log, rng
        self.owners = log.histories.owners
        parts = even_parts(np.arange(len(log.users)), _USERS_AT_ONCE)
        self.interests = sparse.vstack([_interests(space, log.requests(users)) for users in parts], format="csr")
        # A new user's ID vector starts from nothing, so continuing takes whole passes.
        self.passes = 1 if fresh is None else math.ceil(passes * min(0.5, 4 * fresh.mean()))

    def batches(self) -> Iterator[np.ndarray]:
        for _ in range(max(self.passes, 1)):
            batches = shuffled_batches(len(self.owners), self.towers.settings.batch_size, self.rng)
            yield from own_parts(batches, self.rng)

    def losses(self, places: np.ndarray) -> dict[str, Tensor]:
        space, count = self.space, self.towers.settings.negatives
        items = np.column_stack(
            [self.log.histories.values[places], self.rng.integers(len(space), size=(len(places), count))]
        )
        distinct_users, user_places = _distinct(self.owners[places])
        distinct_items, item_places = _distinct(items)
        users, attention = self.towers(space, distinct_users, self.interests[distinct_users])
        vectors = self.towers.item_vectors(space, distinct_items)
        logits = self.towers.pair_scores(users, vectors, user_places, item_places)
        if attention is not None:
            logits = logits * attention[user_places[:, None], long(space.clusters[items])]
        labels = (torch.arange(count + 1) == 0).float().expand_as(logits)
        return {"items": functional.binary_cross_entropy_with_logits(logits, labels)}


def _distinct(rows: np.ndarray) -> tuple[np.ndarray, Tensor]:
    """The distinct rows, and each row's place among them. Unlike `np.unique`, it doesn't sort."""
    present = np.bincount(rows.ravel()) > 0
    return np.flatnonzero(present), torch.as_tensor((np.cumsum(present) - 1)[rows])
