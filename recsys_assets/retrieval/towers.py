"""The default two towers: a user is their recent items and interests; an item is its id, text and cluster."""

from dataclasses import dataclass

import numba
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_assets.dataset.log import Queries
from recsys_assets.dataset.tokens import BUCKETS
from recsys_assets.dataset.vocabulary import UNKNOWN, take_known
from recsys_assets.retrieval.softmax import softmax_loss
from recsys_assets.retrieval.space import Space
from recsys_assets.settings.models import RetrievalSettings
from recsys_assets.training.layers import Dropout, TokenBag, id_vectors, long, padded

_DECAYS = (1.0, 0.3, 0.1, 0.0)  # by place in the history; training adjusts them
_TIME_BUCKETS = 32
_EVENTS_FOR_HALF_TRUST = 15
_INTEREST_DECAY = 0.95
_FUSED_SCALE = 0.3  # the towers start near "more of what you had, if it is popular"
NO_WAIT = -1


@dataclass(frozen=True)
class UserInputs:
    items: np.ndarray  # [users, history]: newest first, UNKNOWN past the end
    times: np.ndarray  # [users, history]
    lengths: np.ndarray  # of the whole history
    tokens: np.ndarray
    waits: np.ndarray
    """[users, n]: seconds from the last event to the one to predict, or `NO_WAIT` for "whenever it comes"."""


class HistoryTowers(nn.Module):
    USER_TABLES = ()
    ITEM_TABLES = ("ids",)
    CLUSTER_TABLES = ("clusters", "interests", "cluster_head")

    def __init__(self, items: int, clusters: int, text_width: int, settings: RetrievalSettings) -> None:
        super().__init__()
        width = settings.width - 1  # the last place of a vector holds popularity
        self.settings = settings
        self.ids = nn.Parameter(torch.zeros(items, width))
        self.clusters = nn.Parameter(torch.zeros(clusters, width))
        self.tokens = TokenBag(BUCKETS, width)
        self.text = nn.Linear(text_width, width, bias=False)
        self.interests = nn.Parameter(torch.zeros(clusters, width))
        self.by_place = nn.Parameter(-torch.arange(settings.history)[:, None] * torch.tensor(_DECAYS))
        self.by_age = nn.Parameter(torch.zeros(_TIME_BUCKETS, len(_DECAYS)))
        self.context = nn.Parameter(torch.zeros(3 * _TIME_BUCKETS + 1, width))
        self.shares = nn.Linear(width, len(_DECAYS))
        self.dropout = Dropout(settings.dropout)
        self.user = nn.Sequential(
            nn.LayerNorm((len(_DECAYS) + 2) * width),
            Dropout(settings.dropout),
            nn.Linear((len(_DECAYS) + 2) * width, 4 * settings.width),
            nn.GELU(),
            nn.Linear(4 * settings.width, settings.width),
        )
        self.cluster_head = nn.Parameter(torch.zeros(clusters, settings.width + 1))

    def item_vectors(self, space: Space, rows: np.ndarray) -> Tensor:
        """[items, width]"""
        counts = torch.as_tensor(space.popularity[rows].astype(np.float32))
        # Adam moves a rare item's ID vector as fast as any other, on little evidence, so it counts for less.
        trust = counts / (counts + _EVENTS_FOR_HALF_TRUST)
        if self.training:
            trust *= torch.rand(len(rows)) >= self.settings.id_dropout
        vectors = (
            id_vectors(self.ids, space.model_rows[rows]) * trust[:, None]
            + functional.embedding(long(space.clusters[rows]), self.clusters)
            + self.text(space.text_on_device.index_select(0, padded(long(rows))))[: len(rows)]
            + self.tokens(space.tokens[rows])
        )
        return torch.cat([vectors, counts.log1p()[:, None]], dim=1)

    def user_vectors(self, space: Space, column: np.ndarray | None, item_vectors: Tensor, users: UserInputs) -> Tensor:
        """[users, waits, width]. If `item_vectors` are only some items', `column` gives each item's place in them."""
        present, ages = users.items != UNKNOWN, _bucket(users.times[:, :1] - users.times)
        # Gathered, since an embedding's gradient takes a call for each of these short rows.
        by_age = self.by_age.T.expand(len(ages), -1, -1).gather(2, long(ages)[:, None].expand(-1, len(_DECAYS), -1))
        logits, mask = self.by_place[: ages.shape[1]].T + by_age, torch.as_tensor(present)[:, None]
        weights = logits.masked_fill(~mask, -1e4).softmax(dim=2) * mask  # [users, decays, history]
        places = users.items.clip(0) if column is None else take_known(column, users.items)
        pooled = (weights @ functional.embedding(long(places), item_vectors))[..., :-1]  # [users, decays, width]

        length, pace = _bucket(users.lengths**2), (ages * present)[:, :4].max(axis=1)
        wait = np.where(users.waits == NO_WAIT, _TIME_BUCKETS, _bucket(users.waits))
        situation = np.broadcast_arrays(length[:, None], _TIME_BUCKETS + pace[:, None], 2 * _TIME_BUCKETS + wait)
        context = (
            functional.embedding(long(np.stack(situation)), self.context).sum(0) + self.tokens(users.tokens)[:, None]
        )
        past = torch.cat([pooled.flatten(1), self._interest_vectors(space, users.items)], dim=1)
        fused = self.user(torch.cat([past[:, None].expand(-1, wait.shape[1], -1), context], dim=2))  # UIC, equation 1
        direct = (1 + self.shares(context)) @ self.dropout(pooled)
        return functional.pad(direct, (0, 1), value=1.0) + _FUSED_SCALE * fused

    def query_vectors(self, space: Space, queries: Queries, item_vectors: Tensor, also_now: bool) -> Tensor:
        history, times = queries.recent(self.settings.history)
        waits = np.column_stack([np.full(len(queries), NO_WAIT), (queries.now - times[:, 0]).clip(0)])[
            :, : 1 + also_now
        ]
        tokens = take_known(space.user_tokens, queries.users)
        return self.user_vectors(
            space, None, item_vectors, UserInputs(history, times, queries.histories.lengths, tokens, waits)
        )

    def attention(self, space: Space, queries: Queries) -> None:
        """These towers fuse interests by concatenation, so no cluster's scores are reweighed."""

    def priorities(self, space: Space, queries: Queries, users: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """A cluster is worth searching by its chance for each item searched."""
        logits = functional.linear(torch.as_tensor(users), self.cluster_head[:, :-1], self.cluster_head[:, -1])
        return logits.numpy(force=True) - np.log(sizes.clip(1), dtype=np.float32)

    def cluster_loss(self, user_vectors: Tensor, clusters: np.ndarray, weights: Tensor) -> Tensor:
        """Of telling which clusters the next items are in. The head follows the towers and doesn't steer them."""
        users, head = functional.pad(user_vectors.detach(), (0, 1), value=1.0), self.cluster_head
        return softmax_loss(users, head, torch.zeros(len(head)), long(clusters), weights, long(np.zeros((2, 0))))

    def _interest_vectors(self, space: Space, items: np.ndarray) -> Tensor:
        """The PageRank weights of the history, the newest items counting most, as one vector."""
        of_items = space.interests
        weights = _history_interests(items, of_items.indptr, of_items.indices, of_items.data, of_items.shape[1])
        return torch.as_tensor(weights) @ self.interests


@numba.njit(cache=True, nogil=True)
def _history_interests(
    items: np.ndarray, indptr: np.ndarray, clusters: np.ndarray, masses: np.ndarray, count: int
) -> np.ndarray:
    weights = np.zeros((len(items), count), np.float32)
    for user, history in enumerate(items):
        known = history[history != UNKNOWN]
        weight = (1 - _INTEREST_DECAY) / (1 - _INTEREST_DECAY ** max(len(known), 1))
        for item in known:
            for entry in range(indptr[item], indptr[item + 1]):
                weights[user, clusters[entry]] += weight * masses[entry]
            weight *= _INTEREST_DECAY
    return weights


def _bucket(amounts: np.ndarray) -> np.ndarray:
    return np.minimum(np.log2(np.maximum(amounts, 0) + 1, dtype=np.float32).astype(np.int64), _TIME_BUCKETS - 1)
