"""PCR-CA: ID and semantic vectors, dual attention over the history, and the prediction network."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_assets.content.autoencoder import AutoEncoder
from recsys_assets.dataset.tokens import BUCKETS
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.ranking import features
from recsys_assets.ranking.attention import Attention, Vectors
from recsys_assets.settings.models import RankingSettings
from recsys_assets.training.layers import TokenBag, long

_LAYERS = (128, 64, 32)
_TOKEN_WIDTH = 8


class PcrCa(nn.Module):
    ITEM_TABLES = ("ids",)

    def __init__(self, items: int, autoencoder: AutoEncoder, settings: RankingSettings) -> None:
        super().__init__()
        self.settings = settings
        self.autoencoder = autoencoder
        semantic_width = autoencoder.width if settings.content else 0
        self.ids = nn.Parameter(0.05 * torch.randn(items, settings.id_width))
        self.to_ids = nn.Linear(autoencoder.width, settings.id_width, bias=False)  # a cosine needs equal widths
        self.attention = Attention(semantic_width, settings)
        self.tokens = TokenBag(BUCKETS, _TOKEN_WIDTH)
        inputs = 3 * (settings.id_width + semantic_width) + settings.features * (features.WIDTH + 3 * _TOKEN_WIDTH)
        layers: list[nn.Module] = []
        for before, after in zip((inputs, *_LAYERS), _LAYERS, strict=False):
            layers += [nn.Linear(before, after), nn.ReLU(inplace=True)]
        self.predict = nn.Sequential(*layers, nn.Linear(_LAYERS[-1], 1))

    def id_vectors(self, model_rows: np.ndarray) -> Tensor:
        """Zeros for an item that training never saw."""
        rows = long(model_rows)
        return functional.embedding(rows.clamp(min=0), self.ids) * (rows != UNKNOWN)[..., None]

    def forward(
        self, history: Vectors, candidates: Vectors, present: Tensor, extras: list[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Logits [groups, candidates], and the attention weights [groups, candidates, history] behind them."""
        weights = self.attention(history, candidates, present)
        candidate = torch.cat(candidates, dim=2)
        attended = weights @ torch.cat(history, dim=2)
        vectors = torch.cat([candidate, attended, candidate * attended], dim=2)
        if self.training and self.settings.dropout:
            # One mask a group, not a row: drawing random numbers would cost more than the layers.
            vectors = vectors * functional.dropout(torch.ones_like(vectors[:, :1]), self.settings.dropout)
        return self.predict(torch.cat([vectors, *extras], dim=2))[..., 0], weights
