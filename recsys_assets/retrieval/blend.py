"""One score from all the signals on a candidate, by a small network fitted on validation cases."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from recsys_assets import metrics
from recsys_assets.dataset.lists import Lists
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
_K = 50
_RETURNING = 0.95  # the share of returning users whose time away counts as active
_FOLDS = 4  # each member stops early on one of them
_ENOUGH_CASES = 3000


@dataclass(frozen=True)
class Pool:
    items: np.ndarray  # [users, candidates], padded with UNKNOWN
    signals: np.ndarray  # [users, candidates, signals]; the first is the towers' log chance
    users: np.ndarray  # [users, signals]; the first grows with their time away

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
            torch.as_tensor(sample.mean(axis=0)),
            torch.as_tensor(sample.std(axis=0).clip(0.05)),
        )

    def forward(self, values: np.ndarray) -> Tensor:
        return (torch.as_tensor(values) - self.centre).div_(self.spread).clamp_(-5, 5)


class _Member(nn.Module):
    """The user's situation sets each signal's weight: someone long away wants other things than someone mid-visit."""

    def __init__(self, signals: int, user_signals: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(signals, _HIDDEN)
        self.shift = nn.Linear(user_signals, _HIDDEN, bias=False)
        self.gates = nn.Linear(user_signals, _GATES)
        self.weights = nn.Parameter(torch.zeros(1 + _GATES, signals + _HIDDEN))

    def forward(self, signals: Tensor, users: Tensor) -> Tensor:
        weights = self.weights[0] + 0.5 * self.gates(users).tanh() @ self.weights[1:]
        direct, learnt = weights[:, None].split([signals.shape[2], _HIDDEN], dim=2)
        hidden = (self.hidden(signals) + self.shift(users)[:, None]).relu_()
        return (direct @ signals.mT + learnt @ hidden.mT)[:, 0]


class Blend(nn.Module):
    """The towers' score plus the mean of its members' corrections, which start at zero."""

    trend: Tensor
    away_limit: Tensor

    def __init__(self, signals: int, user_signals: int, members: int) -> None:
        super().__init__()
        self.signals, self.users = _Standard(signals), _Standard(user_signals)
        self.members = nn.ModuleList(_Member(signals, user_signals) for _ in range(members))
        self.register_buffer("trend", torch.zeros(signals))
        self.register_buffer("away_limit", torch.zeros(1))

    @classmethod
    def of(cls, weights: Weights) -> "Blend":
        members = sum(name.endswith(".weights") for name in weights)
        return restore(cls(len(weights["signals.centre"]), len(weights["users.centre"]), members), weights)

    def forward(self, pool: Pool, only: nn.Module | None = None) -> Tensor:
        """Each candidate's log chance of being the next item, among the pool."""
        signals, users, raw = self.signals(pool.signals), self.users(pool.users), torch.as_tensor(pool.signals)
        corrections = [member(signals, users) for member in ([only] if only else self.members)]
        scores = raw[..., 0] + torch.stack(corrections).mean(dim=0)
        if self.trend.any():
            scores = scores + raw @ self.trend * (torch.as_tensor(pool.users[:, :1]) <= self.away_limit)
        return scores.masked_fill(torch.as_tensor(pool.items == UNKNOWN), -1e9).log_softmax(dim=1)


def fit_blend(pool: Pool, cases: Cases, trends: range, seed: int) -> Weights:
    """`trends` are the signals that are log counts of recent engagements."""
    rng = seeded(seed)
    hits = cases.truth.contains(pool.items)
    found = hits.sum(axis=1)
    # A user's hits share one vote, which is smaller when much of their truth is outside the pool.
    votes = torch.as_tensor(hits * (cases.weights / np.sqrt(found * cases.truth.lengths).clip(1))[:, None]).float()
    useful, returning = rng.permutation(np.flatnonzero(found)), np.flatnonzero(cases.after_cut)
    # A fit on few cases is noisy, and cheap, so several are averaged.
    members = min(_FOLDS, math.ceil(_ENOUGH_CASES / max(len(useful), 1)))
    blend = Blend(pool.signals.shape[2], pool.users.shape[1], members)
    if len(useful) < _FOLDS or not len(returning):
        return weights_of(blend)
    sample = pool.take(useful[:512])
    blend.signals.fit(sample.signals[sample.items != UNKNOWN])
    blend.users.fit(sample.users)

    def fit(member: nn.Module, checked: np.ndarray) -> None:
        def loss(rows: np.ndarray) -> Tensor:
            return -(blend(pool.take(rows), member) * votes[rows]).sum() / len(rows)

        fitted = np.setdiff1d(useful, checked)
        size = int(np.clip(len(fitted) // _STEPS_IN_AN_EPOCH, 8, _SCHEDULE.batch_size))
        train(
            member,
            _SCHEDULE,
            name="blend",
            batches=lambda: shuffled_batches(len(fitted), size, rng),
            losses=lambda rows: {"blend": loss(fitted[rows])},
            validate=torch.no_grad()(lambda: -loss(checked).item()),
        )

    for member, checked in zip(blend.members, np.array_split(useful, _FOLDS), strict=False):
        fit(member, checked)
    _lean_on_trend(blend, pool.take(returning), cases.take(returning), trends)
    return weights_of(blend)


@torch.no_grad()
def _lean_on_trend(blend: Blend, pool: Pool, cases: Cases, trends: range) -> None:
    """Unless the blend clearly beats recent popularity, multiply active users' chances by that.

    Where items come and go in days, one stretch's hits are on a handful of them, and a blend fitted to those misleads.
    So "clearly" counts items as the independent evidence, not users.
    """

    def gains(scores: np.ndarray) -> np.ndarray:
        items = Lists.best(pool.items, scores, _K).items
        credit = metrics.ndcg_terms(cases.truth.contains(items), cases.truth.lengths)
        return np.bincount(items.clip(0).ravel(), credit.ravel(), pool.items.max() + 1)

    by_trend = {signal: gains(pool.signals[..., signal]) for signal in trends}
    best = max(by_trend, key=lambda signal: by_trend[signal].sum())
    lead = gains(blend(pool).numpy(force=True)) - by_trend[best]
    if lead.sum() < 2 * np.linalg.norm(lead):
        blend.trend[best] = 1
        blend.away_limit[0] = float(np.quantile(pool.users[:, 0], _RETURNING))
