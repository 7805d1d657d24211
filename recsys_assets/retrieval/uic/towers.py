"""The default two towers: a user is their recent items and interests; an item is its id, text and cluster."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_assets.dataset.log import Log
from recsys_assets.dataset.requests import Requests
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.tokens import BUCKETS
from recsys_assets.dataset.vocabulary import UNKNOWN, take_known
from recsys_assets.retrieval.uic.next_items import NO_WAIT, NextItems, UserInputs
from recsys_assets.retrieval.uic.protocol import Rows, Sizes, Towers, towers
from recsys_assets.retrieval.uic.softmax import softmax_loss
from recsys_assets.retrieval.uic.space import Space
from recsys_assets.settings.models import RetrievalSettings
from recsys_assets.training.layers import Dropout, TokenBag, id_vectors, long, padded

_DECAYS = (1.0, 0.3, 0.1, 0.0)  # by place in the history; training adjusts them
_TIME_BUCKETS = 32
_SHRINKAGE = 15  # engagements at which an ID vector counts half
_GRADE_STARTS = np.array([0, 0.9, 1.1, 1.5, 1.9, 2.2, 2.6])  # of strength; grade 0 is negative
_INTEREST_DECAY = 0.95
_COUNTS = 2  # the last places of an item's vector hold its popularity, of all time and of late
_FUSED_SCALE = 0.3  # the towers start near "more of what you had, if it is popular"


@towers("history")
class HistoryTowers(Towers):
    ITEM_TABLES = ("ids",)
    CLUSTER_TABLES = ("clusters", "interests", "cluster_head")

    def __init__(self, sizes: Sizes, settings: RetrievalSettings) -> None:
        super().__init__(sizes, settings)
        items, clusters, text_width = sizes.items, sizes.clusters, sizes.text
        width = settings.width - _COUNTS
        self.ids = nn.Parameter(torch.zeros(items, width))
        self.clusters = nn.Parameter(torch.zeros(clusters, width))
        self.tokens = TokenBag(BUCKETS, width)
        self.text = nn.Linear(text_width, width, bias=False)
        self.interests = nn.Parameter(torch.zeros(clusters, width))
        self.by_place = nn.Parameter(-torch.arange(settings.history)[:, None] * torch.tensor(_DECAYS))
        self.by_age = nn.Parameter(torch.zeros(_TIME_BUCKETS, len(_DECAYS)))
        self.by_grade = nn.Parameter(torch.zeros(1 + len(_GRADE_STARTS), len(_DECAYS)))
        self.signs = nn.Parameter(torch.ones(1 + len(_GRADE_STARTS), len(_DECAYS)))
        """How far an item of each grade pulls the user towards it. A disliked one starts by pushing them away."""
        self.signs.data[0] = -0.25
        self.context = nn.Parameter(torch.zeros(3 * _TIME_BUCKETS + 1, width))
        self.mixing = nn.Linear(width, len(_DECAYS))
        self.dropout = Dropout(settings.dropout)
        self.user = nn.Sequential(
            nn.LayerNorm((len(_DECAYS) + 2) * width),
            Dropout(settings.dropout),
            nn.Linear((len(_DECAYS) + 2) * width, 4 * settings.width),
            nn.GELU(),
            nn.Linear(4 * settings.width, settings.width),
        )
        self.cluster_head = nn.Parameter(torch.zeros(clusters, settings.width + 1))

    def training_rows(
        self, space: Space, log: Log, fresh: np.ndarray | None, passes: int, rng: np.random.Generator
    ) -> Rows:
        return NextItems(self, space, log, fresh, passes, rng)

    def item_vectors(self, space: Space, rows: np.ndarray, counts: np.ndarray | None = None) -> Tensor:
        """[items, width]. Training gives the `counts` as they stood at the time of its rows."""
        totals = torch.as_tensor(space.popularity[rows].astype(np.float32))
        # Adam moves a rare item's ID vector as fast as any other, on little evidence, so it counts for less.
        id_weights = totals / (totals + _SHRINKAGE)
        if self.training:
            id_weights *= torch.rand(len(rows)) >= self.settings.id_dropout
        vectors = (
            id_vectors(self.ids, space.model_rows[rows]) * id_weights[:, None]
            + functional.embedding(long(space.clusters[rows]), self.clusters)
            + self.text(space.text_on_device.index_select(0, padded(long(rows))))[: len(rows)]
            + self.tokens(space.tokens[rows])
        )
        return torch.cat([vectors, torch.as_tensor(space.counts[rows] if counts is None else counts).log1p()], dim=1)

    def user_vectors(self, space: Space, column: np.ndarray | None, item_vectors: Tensor, users: UserInputs) -> Tensor:
        """[users, waits, width]. If `item_vectors` are only some items', `column` gives each item's place in them."""
        present, ages = users.items != UNKNOWN, _bucket(users.times[:, :1] - users.times)
        grades, mask = np.searchsorted(_GRADE_STARTS, users.strengths), torch.as_tensor(present)[:, None]
        logits = self.by_place[: ages.shape[1]].T + _rows(self.by_age, ages) + _rows(self.by_grade, grades)
        weights = (
            logits.masked_fill(~mask, -1e4).softmax(dim=2) * mask * _rows(self.signs, grades)
        )  # [users, decays, history]
        places = users.items.clip(0) if column is None else take_known(column, users.items)
        pooled = (weights @ functional.embedding(long(places), item_vectors))[..., :-_COUNTS]  # [users, decays, width]

        length, pace = _bucket(users.lengths**2), (ages * present)[:, :4].max(axis=1)
        wait = np.where(users.waits == NO_WAIT, _TIME_BUCKETS, _bucket(users.waits))
        situation = np.broadcast_arrays(length[:, None], _TIME_BUCKETS + pace[:, None], 2 * _TIME_BUCKETS + wait)
        context = (
            functional.embedding(long(np.stack(situation)), self.context).sum(0) + self.tokens(users.tokens)[:, None]
        )
        past = torch.cat([pooled.flatten(1), self._interest_vectors(space, users.items, users.strengths > 0)], dim=1)
        fused = self.user(torch.cat([past[:, None].expand(-1, wait.shape[1], -1), context], dim=2))  # UIC, equation 1
        direct = (1 + self.mixing(context)) @ self.dropout(pooled)
        return functional.pad(direct, (0, _COUNTS), value=1 / _COUNTS) + _FUSED_SCALE * fused

    def query_vectors(self, space: Space, requests: Requests, item_vectors: Tensor) -> Tensor:
        feedback = requests.feedback
        places = feedback.recent_places(np.arange(len(requests)), feedback.lengths, self.settings.history)
        away = np.where(feedback.lengths > 0, (requests.now - feedback.last_times(0)).clip(0), NO_WAIT)
        waits = np.column_stack([np.full(len(requests), NO_WAIT), away])
        inputs = UserInputs.of(feedback, places, feedback.lengths, take_known(space.user_tokens, requests.users), waits)
        return self.user_vectors(space, None, item_vectors, inputs)

    def taste_vectors(self, item_vectors: Tensor) -> Tensor:
        return item_vectors[:, :-_COUNTS]

    def priorities(self, space: Space, requests: Requests, users: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """A cluster is worth searching by its probability for each item searched."""
        logits = functional.linear(torch.as_tensor(users), self.cluster_head[:, :-1], self.cluster_head[:, -1])
        return logits.numpy(force=True) - np.log(sizes.clip(1), dtype=np.float32)

    def cluster_loss(self, user_vectors: Tensor, clusters: np.ndarray, weights: Tensor) -> Tensor:
        """Of telling which clusters the next items are in. The head follows the towers and doesn't steer them."""
        users, head = functional.pad(user_vectors.detach(), (0, 1), value=1.0), self.cluster_head
        return softmax_loss(users, head, torch.zeros(len(head)), long(clusters), weights, long(np.zeros((2, 0))))

    def _interest_vectors(self, space: Space, items: np.ndarray, liked: np.ndarray) -> Tensor:
        oldest_first = items[:, ::-1][liked[:, ::-1]]
        histories = Sequences.of_lengths(liked.sum(axis=1), oldest_first, np.zeros(len(oldest_first)))
        return torch.as_tensor(space.user_interests(histories, _INTEREST_DECAY)) @ self.interests


def _rows(table: Tensor, rows: np.ndarray) -> Tensor:
    """[users, history] rows of a small table, as [users, columns, history].

    Gathered, since an embedding's gradient takes a call for each of these short rows.
    """
    return table.T.expand(len(rows), -1, -1).gather(2, long(rows)[:, None].expand(-1, table.shape[1], -1))


def _bucket(amounts: np.ndarray) -> np.ndarray:
    return np.minimum(np.log2(np.maximum(amounts, 0) + 1, dtype=np.float32).astype(np.int64), _TIME_BUCKETS - 1)
