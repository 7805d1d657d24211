"""Small parts that both networks use."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_assets.dataset.vocabulary import UNKNOWN


def long(array: np.ndarray) -> Tensor:
    return torch.as_tensor(array.astype(np.int64))


def id_vectors(table: Tensor, rows: np.ndarray) -> Tensor:
    """Zeros for an `UNKNOWN` row: something that training never saw."""
    return functional.embedding(long(rows.clip(0)), table) * torch.as_tensor(rows != UNKNOWN)[..., None]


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
