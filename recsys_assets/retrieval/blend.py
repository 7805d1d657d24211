"""One score from all the signals on a candidate, by a small network fitted on validation cases."""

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

_HIDDEN = 24
_GATES = 4
_SCHEDULE = Schedule(epochs=12, patience=3, batch_size=64, learning_rate=0.006, weight_decay=0.1, averaging=1)
_STEPS_IN_AN_EPOCH = 40
_CHECKED_SHARE = 5  # one case in this many decides when to stop


@dataclass(frozen=True)
class Pool:
    items: np.ndarray  # [users, candidates], padded with UNKNOWN
    signals: np.ndarray  # [users, candidates, signals]; the first is the towers' log chance
    users: np.ndarray  # [users, signals]

    def take(self, rows: np.ndarray) -> "Pool":
        return Pool(self.items[rows], self.signals[rows], self.users[rows])


class _Standard(nn.Module):
    centre: Tensor
    spread: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))

    def fit(self, sample: np.ndarray) -> None:
        self.centre, self.spread = (
            torch.from_numpy(sample.mean(axis=0)),
            torch.from_numpy(sample.std(axis=0).clip(0.05)),
        )

    def forward(self, values: np.ndarray) -> Tensor:
        return (torch.from_numpy(values) - self.centre).div_(self.spread).clamp_(-5, 5)


class Blend(nn.Module):
    """It starts as the towers' score, and departs from that only as far as the cases support.

    The user's situation sets each signal's weight: someone long away wants other things than someone mid-visit.
    """

    def __init__(self, signals: int, user_signals: int) -> None:
        super().__init__()
        self.signals, self.users = _Standard(signals), _Standard(user_signals)
        self.hidden = nn.Linear(signals, _HIDDEN)
        self.shift = nn.Linear(user_signals, _HIDDEN, bias=False)
        self.gates = nn.Linear(user_signals, _GATES)
        self.weights = nn.Parameter(torch.zeros(1 + _GATES, signals + _HIDDEN))

    @classmethod
    def of(cls, weights: Weights) -> "Blend":
        return restore(cls(len(weights["signals.centre"]), len(weights["users.centre"])), weights)

    def forward(self, pool: Pool) -> Tensor:
        """Each candidate's log chance of being the next item, among the pool."""
        signals, users = self.signals(pool.signals), self.users(pool.users)
        weights = self.weights[0] + 0.5 * self.gates(users).tanh() @ self.weights[1:]
        direct, learnt = weights[..., None].split([signals.shape[2], _HIDDEN], dim=1)
        hidden = (self.hidden(signals) + self.shift(users)[:, None]).relu_()
        scores = torch.from_numpy(pool.signals[..., 0]) + (signals @ direct + hidden @ learnt)[..., 0]
        return scores.masked_fill(torch.from_numpy(pool.items == UNKNOWN), -1e9).log_softmax(dim=1)


def fit_blend(pool: Pool, cases: Cases, seed: int) -> Weights:
    rng = seeded(seed)
    hits = cases.truth.contains(pool.items)
    found = hits.sum(axis=1)
    # A user's hits share one vote, which is smaller when much of their truth is outside the pool.
    votes = torch.from_numpy(hits * (cases.weights / np.sqrt(found * cases.truth.lengths).clip(1))[:, None]).float()
    useful = rng.permutation(np.flatnonzero(found))
    checked, fitted = np.split(useful, [len(useful) // _CHECKED_SHARE])
    blend = Blend(pool.signals.shape[2], pool.users.shape[1])
    if not len(checked):
        return weights_of(blend)
    sample = pool.take(fitted[:512])
    blend.signals.fit(sample.signals[sample.items != UNKNOWN])
    blend.users.fit(sample.users)

    def loss(rows: np.ndarray) -> Tensor:
        return -(blend(pool.take(rows)) * votes[rows]).sum() / len(rows)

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
