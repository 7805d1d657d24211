"""One score from all the signals on a candidate, by a small network fitted on validation cases."""

import os
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from recsys_assets.dataset.splits import Cases
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.settings.section import Schedule
from recsys_assets.storage import Weights
from recsys_assets.training.loop import seeded, shuffled_batches, train
from recsys_assets.training.weights import restore, weights_of

K = lambda n, d: float(os.environ.get(n, d))
_HIDDEN = int(K("BH", 32))
_SCHEDULE = Schedule(
    epochs=int(K("BE", 12)),
    patience=3,
    batch_size=64,
    learning_rate=K("BLR", 0.01),
    weight_decay=K("BWD", 0.1),
    averaging=1,
)
_STEPS_IN_AN_EPOCH = 40
_CHECKED_SHARE = 5  # one case in this many decides when to stop


@dataclass(frozen=True)
class Pool:
    items: np.ndarray  # [users, candidates], padded with UNKNOWN
    signals: np.ndarray  # [users, candidates, signals]; the first is the towers' log chance


class Blend(nn.Module):
    """It starts as the towers' score, and departs from that only as far as the cases support."""

    centre: Tensor
    spread: Tensor

    def __init__(self, signals: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(signals))
        self.register_buffer("spread", torch.ones(signals))
        self.hidden = nn.Linear(signals, _HIDDEN)
        self.out = nn.Parameter(torch.zeros(_HIDDEN))
        self.direct = nn.Parameter(torch.zeros(signals))

    @classmethod
    def of(cls, weights: Weights) -> "Blend":
        return restore(cls(len(weights["centre"])), weights)

    def forward(self, items: np.ndarray, signals: np.ndarray) -> Tensor:
        """Each candidate's log chance of being the next item, among the pool."""
        raw = torch.from_numpy(signals)
        standard = ((raw - self.centre) / self.spread).clamp_(-5, 5)
        scores = raw[..., 0] + standard @ self.direct + nn.functional.silu(self.hidden(standard)) @ self.out
        return scores.masked_fill(torch.from_numpy(items == UNKNOWN), -1e9).log_softmax(dim=1)


def fit_blend(pool: Pool, cases: Cases, seed: int) -> Weights:
    rng = seeded(seed)
    hits = cases.truth.contains(pool.items)
    found = hits.sum(axis=1)
    # A user's hits share one vote, less the share of their truth that no blend could find.
    votes = torch.from_numpy(hits * (cases.weights / np.sqrt(found * cases.truth.lengths).clip(1))[:, None]).float()
    useful = rng.permutation(np.flatnonzero(found))
    checked, fitted = np.split(useful, [len(useful) // _CHECKED_SHARE])
    blend = Blend(pool.signals.shape[2])
    if not len(checked):
        return weights_of(blend)
    sample = torch.from_numpy(pool.signals[fitted[:512]][pool.items[fitted[:512]] != UNKNOWN])
    blend.centre, blend.spread = sample.mean(dim=0), sample.std(dim=0).clamp(min=0.05)

    def loss(rows: np.ndarray) -> Tensor:
        return -(blend(pool.items[rows], pool.signals[rows]) * votes[rows]).sum() / len(rows)

    size = int(np.clip(len(fitted) // _STEPS_IN_AN_EPOCH, 8, _SCHEDULE.batch_size))
    train(
        blend,
        _SCHEDULE,
        name="blend",
        batches=lambda: shuffled_batches(len(fitted), size, rng),
        losses=lambda rows: {"blend": loss(fitted[rows])},
        validate=torch.no_grad()(lambda: -loss(checked).item()),
    )
    return weights_of(blend)
