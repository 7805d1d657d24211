"""The paper's baselines, as we read its line or two on each. All keep UIC's towers, loss and schedule."""

import math

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from recsys_assets.dataset.log import Log
from recsys_assets.dataset.requests import Requests
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.experiments.uic.backbone import HISTORY, Backbone
from recsys_assets.interests.graph import build_graph
from recsys_assets.interests.rows import normalised
from recsys_assets.retrieval.uic.space import Space
from recsys_assets.settings.models import GraphSettings, RetrievalSettings
from recsys_assets.training.layers import id_vectors, long

_ATTENTION_WIDTH = 16
_LEVELS, _POOLING_POWER = 3, 4
_DEPENDENCIES = GraphSettings(neighbours=10, window=3)
_HOPS = 2
_EXPERTS = 4


class Vanilla(Backbone):
    """With `centres`, a search takes the clusters whose centres score highest."""

    centres: np.ndarray

    def priorities(self, space: Space, requests: Requests, users: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return users @ self.centres.T


class ItemAttention(Backbone):
    """A network weighs each pair's score, so no index can find the best items."""

    def __init__(self, log: Log, space: Space, settings: RetrievalSettings) -> None:
        super().__init__(log, space, settings)
        self.asking, self.offering = (nn.Linear(settings.width, _ATTENTION_WIDTH) for _ in range(2))
        self.weighing = nn.Linear(_ATTENTION_WIDTH, 1)

    def all_scores(self, users: Tensor, items: Tensor) -> Tensor:
        return super().all_scores(users, items) * self._weights(self.asking(users), self.offering(items))

    def pair_scores(self, users: Tensor, items: Tensor, user_places: Tensor, item_places: Tensor) -> Tensor:
        asking = self.asking(users).index_select(0, user_places)
        offering = self.offering(items).index_select(0, item_places.flatten()).unflatten(0, item_places.shape)
        return super().pair_scores(users, items, user_places, item_places) * self._weights(asking, offering)

    def _weights(self, asking: Tensor, offering: Tensor) -> Tensor:
        return 2 * self.weighing((asking[:, None] + offering).relu_())[..., 0].sigmoid()


class MultiLevelAttention(Backbone):
    """Atten-Mixer: the newest one, two and three items each attend to the history, and their weights are pooled."""

    def __init__(self, log: Log, space: Space, settings: RetrievalSettings) -> None:
        super().__init__(log, space, settings)
        width = settings.width
        self.intents = nn.ModuleList(nn.Linear(width, width) for _ in range(_LEVELS))
        self.reading = nn.Linear(2 * width, width)

    def interest_vectors(self, users: np.ndarray, interests: sparse.csr_array) -> Tensor:
        history = id_vectors(self.ids, self.recent[users])  # [users, history, width]
        intents = [intent(history[:, :level].sum(dim=1)) for level, intent in enumerate(self.intents, 1)]
        logits = torch.stack(intents, dim=1) @ history.mT / math.sqrt(history.shape[2])  # [users, levels, history]
        padding = torch.as_tensor(self.recent[users] == UNKNOWN)[:, None]
        pooled = torch.linalg.vector_norm(logits.masked_fill(padding, -1e4).softmax(dim=2), _POOLING_POWER, dim=1)
        return self.reading(torch.cat([(pooled[:, None] @ history)[:, 0], history[:, 0]], dim=1))


class Csr(Backbone):
    """Items are joined by their neighbours in everyone's sequences, and a transformer layer reads the user's own."""

    def __init__(self, log: Log, space: Space, settings: RetrievalSettings) -> None:
        super().__init__(log, space, settings)
        width = settings.width
        edges = normalised(build_graph(log.histories, log.items, _DEPENDENCIES).neighbours)
        self.neighbours, self.starts = long(edges.indices), long(edges.indptr[:-1])
        self.strengths = torch.as_tensor(edges.data)
        self.views = nn.Linear((1 + _HOPS) * width, width)
        self.places = nn.Parameter(0.1 * torch.randn(HISTORY, width))
        self.attending = nn.MultiheadAttention(width, math.gcd(width, 2), batch_first=True)
        self.feeding = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))

    def interest_vectors(self, users: np.ndarray, interests: sparse.csr_array) -> Tensor:
        views: list[Tensor] = [self.ids]
        for _ in range(_HOPS):
            views.append(
                functional.embedding_bag(
                    self.neighbours, views[-1], self.starts, mode="sum", per_sample_weights=self.strengths
                )
            )
        recent = self.recent[users]
        history = id_vectors(self.views(torch.cat(views, dim=1)), recent) + self.places[: recent.shape[1]]
        newest = history[:, :1]  # the only place whose output is used
        read = newest + self.attending(newest, history, history, torch.as_tensor(recent == UNKNOWN))[0]
        return (read + self.feeding(read))[:, 0]


class Kar(Backbone):
    """What a language model says of a user's newest items, through a mixture of experts."""

    def __init__(self, log: Log, space: Space, settings: RetrievalSettings, knowledge: np.ndarray) -> None:
        """`knowledge` is [items, n], with zeros where the model was asked nothing."""
        super().__init__(log, space, settings)
        newest = log.histories.where(log.histories.places_from_end < HISTORY)
        said = normalised(newest.matrix(len(space))) @ knowledge
        # Answers share most of their wording, so it is their differences that are scaled to the size of an ID vector.
        said -= said.mean(axis=0)
        self.said = torch.as_tensor(0.1 * said / max(said.std(), 1e-6), dtype=torch.float32)
        inputs, width = knowledge.shape[1], settings.width
        self.gate = nn.Linear(inputs, _EXPERTS)
        self.experts = nn.ModuleList(
            nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width)) for _ in range(_EXPERTS)
        )

    def interest_vectors(self, users: np.ndarray, interests: sparse.csr_array) -> Tensor:
        said = self.said[long(users)]
        opinions = torch.stack([expert(said) for expert in self.experts], dim=1)
        return (self.gate(said).softmax(dim=1)[:, None] @ opinions)[:, 0]
