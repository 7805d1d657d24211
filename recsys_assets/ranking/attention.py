"""How much each history item matters to a candidate (PCR-CA, section 3.4), and the paper's ablations of it."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_assets.settings.models import RankingSettings

_HIDDEN = 32


class Vectors(NamedTuple):
    ids: Tensor  # [..., id width]
    semantic: Tensor  # [..., semantic width]


class PairNetwork(nn.Module):
    """A two-layer MLP on (history item, candidate, their product)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Linear(3 * width, _HIDDEN)
        self.second = nn.Linear(_HIDDEN, 1, bias=False)  # a bias would cancel in the softmax

    def forward(self, history: Tensor, candidates: Tensor) -> Tensor:
        """[groups, history, width] and [groups, candidates, width] to [groups, candidates, history].

        The first layer is linear in the history item, so each candidate folds into a small weight matrix, and one
        matrix product serves all pairs. The concatenation is never built.
        """
        of_history, of_candidate, of_product = self.first.weight.chunk(3, dim=1)  # each [hidden, width]
        folded = torch.addcmul(of_history, candidates[:, :, None], of_product)  # [groups, candidates, hidden, width]
        offset = functional.linear(candidates, of_candidate, self.first.bias)  # [groups, candidates, hidden]
        hidden = torch.baddbmm(offset.flatten(1)[:, None], history, folded.flatten(1, 2).mT).relu_()
        return (hidden.unflatten(2, (-1, _HIDDEN)) @ self.second.weight[0]).mT


class Attention(nn.Module):
    def __init__(self, semantic_width: int, settings: RankingSettings) -> None:
        super().__init__()
        self.kind = settings.attention if semantic_width else "id"
        self.by_id = PairNetwork(settings.id_width + (semantic_width if self.kind == "single" else 0))
        if self.kind in ("dual", "gated"):
            self.by_meaning = PairNetwork(semantic_width)
        if self.kind == "gated":
            self.gate = nn.Linear(settings.id_width + semantic_width, 1)

    def forward(self, history: Vectors, candidates: Vectors, present: Tensor) -> Tensor:
        """[groups, candidates, history]. They sum to 1 over the history, and are all 0 for an empty one."""

        def weights(logits: Tensor) -> Tensor:
            return logits.masked_fill(~present[:, None], -1e4).softmax(dim=2) * present[:, None]

        if self.kind == "single":
            return weights(self.by_id(torch.cat(history, dim=2), torch.cat(candidates, dim=2)))
        by_id = weights(self.by_id(history.ids, candidates.ids))
        if self.kind == "id":
            return by_id
        if self.kind == "cosine":
            unit = [functional.normalize(side.semantic, dim=2) for side in (candidates, history)]
            return (by_id + weights(unit[0] @ unit[1].mT)) / 2
        by_meaning = weights(self.by_meaning(history.semantic, candidates.semantic))
        if self.kind == "gated":
            return torch.lerp(by_id, by_meaning, self.gate(torch.cat(candidates, dim=2)).sigmoid())
        return (by_id + by_meaning) / 2
