"""Contrastive alignment of semantic and ID vectors (PCR-CA, section 3.3).

`table` holds a batch's distinct items, `usable` marks those with both vectors, and `history` points into them.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recsys_assets.ranking.pcr_ca.attention import Vectors
from recsys_assets.ranking.pcr_ca.ranker import look_up
from recsys_assets.training.layers import long

_PAIRS = 48


def item_alignment(
    table: Vectors,
    usable: np.ndarray,
    history: np.ndarray,
    near: np.ndarray,
    temperature: float,
    rng: np.random.Generator,
) -> Tensor:
    """An item's positives are itself and its neighbours in a history, where `near` says they are close in time."""
    linked = near & usable[history[:, 1:]] & usable[history[:, :-1]]
    pairs = np.stack([history[:, 1:][linked], history[:, :-1][linked]], axis=1)
    pairs = pairs[rng.choice(len(pairs), min(len(pairs), _PAIRS), replace=False)]
    chosen = np.union1d(pairs, rng.permutation(np.flatnonzero(usable))[:_PAIRS])
    first, second = np.searchsorted(chosen, pairs).T
    positive = np.eye(len(chosen), dtype=bool)
    positive[first, second] = positive[second, first] = True
    return info_nce(look_up(table, chosen), positive, temperature)


def user_alignment(
    table: Vectors, usable: np.ndarray, history: np.ndarray, users: np.ndarray, temperature: float
) -> Tensor:
    """A user is the mean of their history, in each space. Under a cosine the sum is as good as the mean."""
    counted = usable[history]
    rows = np.flatnonzero(counted.any(axis=1))
    lengths = counted[rows].sum(axis=1)
    members, starts = long(history[counted]), long(np.cumsum(lengths) - lengths)
    ids, semantic = (functional.embedding_bag(members, part, starts, mode="sum") for part in table)
    return info_nce(Vectors(ids, semantic), users[rows, None] == users[rows], temperature)


def info_nce(vectors: Vectors, positive: np.ndarray, temperature: float) -> Tensor:
    """Each semantic vector should be near its `positive` ID vectors and far from the rest, and the other way round.

    `positive` is [n, n], symmetric, and true on the diagonal.
    """
    cosines = functional.normalize(vectors.semantic, dim=1) @ functional.normalize(vectors.ids, dim=1).T
    odds = ((cosines - 1) / temperature).exp()  # at most 1, so it can't overflow
    matching = odds * torch.as_tensor(positive)
    shares = torch.cat([matching.sum(side) / odds.sum(side) for side in (0, 1)])
    return -shares.log().sum() / max(len(shares), 1)
