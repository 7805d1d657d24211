"""The two towers that UIC and every baseline share."""

import math

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from recsys_assets.dataset.log import Log
from recsys_assets.retrieval.uic.id_towers import IdTowers
from recsys_assets.retrieval.uic.protocol import Sizes
from recsys_assets.retrieval.uic.space import Space
from recsys_assets.settings.models import RetrievalSettings

HISTORY = 20
"""How many of a user's newest items the baselines read."""


class Backbone(IdTowers):
    """As it stands it is UIC. A baseline puts something else in the interests' place, or nothing."""

    def __init__(self, log: Log, space: Space, settings: RetrievalSettings) -> None:
        super().__init__(Sizes(len(log.users), len(space), space.interests.shape[1], 0), settings)
        self.recent = log.requests(np.arange(len(log.users))).recent(HISTORY)[0]  # [users, HISTORY], newest first
        for tower in (self.user_tower, self.item_tower):
            _start_linear(tower)

    def all_scores(self, users: Tensor, items: Tensor) -> Tensor:
        return users @ items.T

    def pair_scores(self, users: Tensor, items: Tensor, user_places: Tensor, item_places: Tensor) -> Tensor:
        # A step has few users, so one product with all its items is cheaper than a copy of both vectors for each pair.
        places = user_places[:, None] * len(items) + item_places
        return (users @ items.T).flatten().gather(0, places.flatten()).view_as(places)


@torch.no_grad()
def _start_linear(tower: nn.Sequential) -> None:
    """Gaussian weights in mirrored pairs, since relu(x) - relu(-x) = x.

    From torch's start, towers learn nothing but popularity for many epochs, and early stopping can end them there.
    """
    first, last = (layer for layer in tower if isinstance(layer, nn.Linear))
    half = torch.randn(first.in_features, first.in_features) / math.sqrt(first.in_features)
    first.weight.copy_(torch.cat([half, -half]))
    last.weight.copy_(first.weight.T)
    first.bias.zero_()
    last.bias.zero_()


def plain_space(log: Log) -> Space:
    """For towers that use no interests: one cluster, and no text."""
    labels = np.zeros(len(log.items), np.int32)
    return Space(
        model_rows=np.arange(len(log.items)),
        text=np.zeros((len(log.items), 1), np.float32),
        tokens=log.catalogue.tokens,
        clusters=labels,
        interests=sparse.csr_array((len(labels), 1), dtype=np.float32),
        popularity=log.popularity,
        counts=np.zeros((len(labels), 2), np.float32),
        user_tokens=log.user_tokens,
        model_users=np.arange(len(log.users)),
    )
