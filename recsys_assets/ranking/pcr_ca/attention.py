"""How much each history item matters to a candidate (PCR-CA, section 3.4), and the paper's ablations of it."""

from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_assets.settings.models import RankingSettings


class Vectors(NamedTuple):
    ids: Tensor  # [..., id width]
    semantic: Tensor  # [..., semantic width]


class PairNetwork(nn.Module):
    """A two-layer MLP on (history item, candidate, their product)."""

    def __init__(self, width: int, settings: RankingSettings) -> None:
        super().__init__()
        narrow = min(width, settings.attention_inputs or width)
        self.narrow = nn.Linear(width, narrow, bias=False) if narrow < width else nn.Identity()
        self.first = nn.Linear(3 * narrow, settings.attention_width)
        self.second = nn.Linear(settings.attention_width, 1, bias=False)  # a bias would cancel in the softmax

    def forward(self, history: Tensor, candidates: Tensor) -> Tensor:
        """[groups, history, width] and [groups, candidates, width] to [groups, candidates, history].

        The first layer is linear in the history item, so each candidate folds into a small weight matrix, and one
        matrix product serves all pairs. The concatenation is never built.
        """
        history, candidates = self.narrow(history), self.narrow(candidates)
        of_history, of_candidate, of_product = self.first.weight.chunk(3, dim=1)  # each [hidden, width]
        # The last input is a constant 1, whose weight is what the candidate adds by itself.
        hidden, width = of_product.shape
        fold = torch.cat([torch.diag_embed(of_product), of_candidate[..., None]], dim=2).transpose(0, 1)
        constant = torch.cat([of_history, self.first.bias[:, None]], dim=1)
        folded = functional.linear(candidates, fold.flatten(1).T, constant.flatten())  # [groups, candidates, ...]
        pairs = folded.view(len(history), -1, width + 1) @ functional.pad(history, (0, 1), value=1.0).mT
        pairs, weights = pairs.view(-1, hidden, history.shape[1]), self.second.weight[0]
        logits = _Readout.apply(pairs, weights) if pairs.is_cpu else (pairs.relu() * weights[:, None]).sum(dim=1)
        return logits.view(*candidates.shape[:2], -1)


class _Readout(torch.autograd.Function):
    """`weights @ relu(hidden)`, on a CPU in one pass each way over the largest array of the step."""

    @staticmethod
    def forward(context: Any, hidden: Tensor, weights: Tensor) -> Tensor:
        context.save_for_backward(hidden, weights)
        return torch.as_tensor(_read(hidden.numpy(force=True), weights.numpy(force=True)))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        hidden, weights = (saved.detach() for saved in context.saved_tensors)
        return hidden, torch.as_tensor(
            _unread(hidden.numpy(force=True), weights.numpy(force=True), gradient.contiguous().numpy(force=True))
        )


@numba.njit(cache=True, nogil=True, fastmath=True)
def _read(hidden: np.ndarray, weights: np.ndarray) -> np.ndarray:
    logits = np.zeros((hidden.shape[0], hidden.shape[2]), np.float32)
    for row in range(hidden.shape[0]):
        for unit in range(hidden.shape[1]):
            weight = weights[unit]
            for place in range(hidden.shape[2]):
                logits[row, place] += weight * max(hidden[row, unit, place], np.float32(0))
    return logits


@numba.njit(cache=True, nogil=True, fastmath=True)
def _unread(hidden: np.ndarray, weights: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """Overwrite `hidden` with its gradient, and give that of `weights`."""
    of_weights = np.zeros_like(weights)
    for row in range(hidden.shape[0]):
        for unit in range(hidden.shape[1]):
            weight, total = weights[unit], np.float32(0)
            for place in range(hidden.shape[2]):
                value = hidden[row, unit, place]
                passed = gradient[row, place] if value > 0 else np.float32(0)
                total += passed * value
                hidden[row, unit, place] = passed * weight
            of_weights[unit] += total
    return of_weights


class Attention(nn.Module):
    def __init__(self, semantic_width: int, settings: RankingSettings) -> None:
        super().__init__()
        self.kind = settings.attention if semantic_width else "id"
        self.by_id = PairNetwork(settings.id_width + (semantic_width if self.kind == "single" else 0), settings)
        if self.kind in ("dual", "gated"):
            self.by_meaning = PairNetwork(semantic_width, settings)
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
            return torch.lerp(by_id, by_meaning, self.gate(torch.cat(candidates, dim=2)).float().sigmoid())
        return (by_id + by_meaning) / 2
