"""MMDIN, MIM and SaviorRec, as we read the PCR-CA paper's few lines on each. Base and MV-DNN are only settings."""

import torch
from torch import Tensor, nn

from recsys_assets.content.autoencoder import AutoEncoder
from recsys_assets.ranking.pcr_ca.attention import Attention, Vectors
from recsys_assets.ranking.pcr_ca.network import PcrCa, Prediction
from recsys_assets.settings.models import RankingSettings

_RESIDUAL_HEADS, _RESIDUAL_WIDTH = 2, 48  # together as wide as PCR-CA's first layer


class Head(nn.Module):
    """One of PCR-CA's attention networks, over vectors of any width."""

    def __init__(self, width: int, settings: RankingSettings) -> None:
        super().__init__()
        self.attention = Attention(0, settings.model_copy(update={"id_width": width}))

    def forward(self, history: Tensor, candidates: Tensor, present: Tensor) -> Tensor:
        """[groups, candidates, history]"""
        return self.attention(Vectors(history, history[..., :0]), Vectors(candidates, candidates[..., :0]), present)


class Baseline(PcrCa):
    """PCR-CA's features and prediction, after another way to sum the history."""

    def __init__(self, items: int, autoencoder: AutoEncoder, settings: RankingSettings) -> None:
        super().__init__(items, autoencoder, settings)
        self.attention = _OwnSum()  # type: ignore[assignment]
        self.by_id, self.by_meaning = Head(settings.id_width, settings), Head(autoencoder.width, settings)

    def forward(self, history: Vectors, candidates: Vectors, present: Tensor, extras: Tensor | None) -> Prediction:
        sums = self.attend(history, candidates, present).tensor_split([self.settings.id_width], dim=2)
        return super().forward(Vectors(*sums), candidates, present.new_ones(sums[0].shape[:2]), extras)

    def attend(self, history: Vectors, candidates: Vectors, present: Tensor) -> Tensor:
        """[groups, candidates, id width + semantic width]: the history as each candidate sees it."""
        raise NotImplementedError

    def heads(self, history: Vectors, candidates: Vectors, present: Tensor) -> list[Tensor]:
        return [
            self.by_id(history.ids, candidates.ids, present),
            self.by_meaning(history.semantic, candidates.semantic, present),
        ]


class Mmdin(Baseline):
    """Each modality has a head that sums only its own vectors, and residual networks predict."""

    def __init__(self, items: int, autoencoder: AutoEncoder, settings: RankingSettings) -> None:
        super().__init__(items, autoencoder, settings)
        self.predict = nn.Sequential(_ResidualHeads(next(self.predict.parameters()).shape[1]))

    def attend(self, history: Vectors, candidates: Vectors, present: Tensor) -> Tensor:
        by_id, by_meaning = self.heads(history, candidates, present)
        return torch.cat([by_id @ history.ids, by_meaning @ history.semantic], dim=2)


class Mim(Baseline):
    """Two more heads cross the modalities: the candidate's text asks the history's IDs, and its ID their texts."""

    def __init__(self, items: int, autoencoder: AutoEncoder, settings: RankingSettings) -> None:
        super().__init__(items, autoencoder, settings)
        self.as_id = nn.Linear(autoencoder.width, settings.id_width, bias=False)
        self.text_asks, self.id_asks = Head(settings.id_width, settings), Head(settings.id_width, settings)

    def attend(self, history: Vectors, candidates: Vectors, present: Tensor) -> Tensor:
        weights = [
            *self.heads(history, candidates, present),
            self.text_asks(history.ids, self.as_id(candidates.semantic), present),
            self.id_asks(self.as_id(history.semantic), candidates.ids, present),
        ]
        return torch.stack(weights).mean(dim=0) @ torch.cat(history, dim=2)


class SaviorRec(Baseline):
    """Attention runs both ways: each modality's weights sum both modalities, and a layer joins the four sums."""

    def __init__(self, items: int, autoencoder: AutoEncoder, settings: RankingSettings) -> None:
        super().__init__(items, autoencoder, settings)
        # It starts as the mean, so that a sum stays comparable with the candidate that it is multiplied by.
        self.join = nn.Parameter(torch.eye(settings.id_width + autoencoder.width).repeat(2, 1) / 2)

    def attend(self, history: Vectors, candidates: Vectors, present: Tensor) -> Tensor:
        both = torch.cat(history, dim=2)
        return torch.cat([weights @ both for weights in self.heads(history, candidates, present)], dim=2) @ self.join


class _OwnSum(nn.Module):
    """Attention over a history that holds one finished sum for each candidate."""

    def forward(self, history: Vectors, candidates: Vectors, present: Tensor) -> Tensor:
        return torch.diag_embed(present.to(history.ids.dtype))


class _ResidualHeads(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        width = _RESIDUAL_WIDTH
        self.first, self.last = nn.Linear(inputs, _RESIDUAL_HEADS * width), nn.Linear(_RESIDUAL_HEADS * width, 1)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width)) for _ in range(_RESIDUAL_HEADS)
        )

    def forward(self, inputs: Tensor) -> Tensor:
        parts = self.first(inputs).relu().chunk(_RESIDUAL_HEADS, dim=2)
        heads = [part + block(part) for part, block in zip(parts, self.blocks, strict=True)]
        return self.last(torch.cat(heads, dim=2).relu())
