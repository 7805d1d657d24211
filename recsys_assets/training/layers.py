"""Small parts that both networks use."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_assets.dataset.vocabulary import UNKNOWN

_LARGE_TABLE = 1 << 21  # weights; from about here, a pass over all of them costs more than picking out a batch's
_ROUND_ROWS = 256


def long(array: np.ndarray) -> Tensor:
    return torch.as_tensor(array.astype(np.int64))


def is_large(table: Tensor) -> bool:
    """Then a training step should touch only the rows that it read."""
    return table.numel() > _LARGE_TABLE


def id_vectors(table: Tensor, rows: np.ndarray) -> Tensor:
    """Zeros for an `UNKNOWN` row: something that training never saw."""
    vectors = functional.embedding(long(rows.clip(0)), table, sparse=is_large(table))
    return vectors * torch.as_tensor(rows != UNKNOWN)[..., None]


def padded(values: Tensor, fill: float = 0) -> Tensor:
    """With rows added up to a round number, since oneDNN compiles a kernel for each new shape of a product."""
    return functional.pad(values, (*[0, 0] * (values.ndim - 1), 0, -len(values) % _ROUND_ROWS), value=fill)


class Dropout(nn.Module):
    """torch's draws a number for each value, one at a time on a CPU. Here a draw is cut into four."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or not self.rate:
            return values
        draws = torch.empty(values.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
        kept = draws[: values.numel()].view(values.shape) >= int(self.rate * 2**16) - 2**15
        return values * (kept.to(values.dtype) / (1 - self.rate))


class TokenBag(nn.Module):
    """One vector for a set of tokens. It starts at zero, so a token that training never saw changes nothing."""

    def __init__(self, tokens: int, width: int) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.zeros(tokens, width))

    def forward(self, tokens: np.ndarray) -> Tensor:
        """[..., n] tokens, 0 for none, to [..., width]."""
        present = tokens > 0
        counts = present.sum(axis=-1).ravel()
        sums = functional.embedding_bag(long(tokens[present]), self.table, long(np.cumsum(counts) - counts), mode="sum")
        scaled = sums / torch.as_tensor(np.sqrt(counts.clip(1), dtype=np.float32))[:, None]
        return scaled.unflatten(0, tokens.shape[:-1])
