"""Contrastive alignment of semantic and ID vectors (PCR-CA, section 3.3)."""

import torch
from torch import Tensor
from torch.nn import functional


def info_nce(semantic: Tensor, ids: Tensor, positive: Tensor, temperature: float) -> Tensor:
    """Each semantic vector should be near its `positive` ID vectors and far from the rest, and the other way round.

    `positive` is [n, n], symmetric, and true on the diagonal.
    """
    logits = functional.normalize(semantic, dim=1) @ functional.normalize(ids, dim=1).T / temperature
    matching = logits.masked_fill(~positive, -torch.inf)
    both_ways = sum(logits.logsumexp(side) - matching.logsumexp(side) for side in (0, 1))
    return torch.as_tensor(both_ways).sum() / (2 * max(len(ids), 1))
