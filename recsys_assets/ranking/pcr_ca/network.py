"""PCR-CA: ID and semantic vectors, dual attention over the history, and the prediction network."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_assets.content.autoencoder import AutoEncoder
from recsys_assets.dataset.tokens import BUCKETS
from recsys_assets.ranking.features import rows
from recsys_assets.ranking.pcr_ca.attention import Attention, Vectors
from recsys_assets.settings.models import RankingSettings
from recsys_assets.training.layers import TokenBag

_LAYERS = (96, 48, 24)
_FEATURE_LAYERS = (64, 32)
_TOKEN_WIDTH = 8


class Prediction(NamedTuple):
    """The logit is the sum of two parts, each [groups, candidates]."""

    by_features: Tensor
    by_vectors: Tensor


class PcrCa(nn.Module):
    """Vectors can memorise an item's clicks, and would take the credit from counters that also hold for new items.
    So features make a prediction of their own, and the paper's network learns what that leaves."""

    ITEM_TABLES = ("ids", "item_bias")

    def __init__(self, items: int, autoencoder: AutoEncoder, settings: RankingSettings) -> None:
        super().__init__()
        self.settings = settings
        self.autoencoder = autoencoder
        semantic_width = autoencoder.width if settings.content else 0
        self.ids = nn.Parameter(0.05 * torch.randn(items, settings.id_width))
        self.item_bias = nn.Parameter(torch.zeros(items, 1))
        """Absorbs each item's historical click rate while training on impressions. It is left out at inference."""
        self.to_ids = nn.Linear(autoencoder.width, settings.id_width, bias=False)  # a cosine needs equal widths
        self.attention = Attention(semantic_width, settings)
        self.tokens = TokenBag(BUCKETS, _TOKEN_WIDTH)
        self.read_features = _hidden_layers(rows.WIDTH + 3 * _TOKEN_WIDTH, _FEATURE_LAYERS)
        self.from_features = nn.Linear(_FEATURE_LAYERS[-1], 1)
        inputs = (2 + settings.products) * (settings.id_width + semantic_width) + settings.features * _FEATURE_LAYERS[
            -1
        ]
        # A weighted inner product of candidate and history, which a deep network is slow to discover.
        self.direct = nn.Parameter(
            torch.cat([torch.full([settings.id_width], 2.0), torch.full([semantic_width], 0.03)])
        )
        self.predict = _hidden_layers(inputs, _LAYERS).append(nn.Linear(_LAYERS[-1], 1))

    def forward(self, history: Vectors, candidates: Vectors, present: Tensor, extras: Tensor | None) -> Prediction:
        weights = self.attention(history, candidates, present)
        candidate = torch.cat(candidates, dim=2)
        attended = weights @ torch.cat(history, dim=2)
        if self.training and self.settings.dropout:
            # One mask a group, not a row: drawing random numbers would cost more than the layers.
            candidate = candidate * functional.dropout(torch.ones_like(candidate[:, :1]), self.settings.dropout)
        inputs, direct = [candidate, attended], torch.zeros(candidate.shape[:2])
        if self.settings.products:
            inputs.append(candidate * attended)
            direct = inputs[-1] @ self.direct
        by_features = torch.zeros(candidate.shape[:2])
        if extras is not None:
            summary = self.read_features(extras)
            by_features = self.from_features(summary)[..., 0]
            inputs.append(summary.detach())
        return Prediction(by_features, self.predict(torch.cat(inputs, dim=2))[..., 0] + direct)


def _hidden_layers(inputs: int, widths: tuple[int, ...]) -> nn.Sequential:
    layers = nn.Sequential()
    for before, after in zip((inputs, *widths), widths, strict=False):
        layers.append(nn.Linear(before, after)).append(nn.ReLU())
    return layers
