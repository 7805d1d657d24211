"""The final ranker: a small listwise network over every source's score, PCR-CA's and the features."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from recsys_assets.dataset.sequences import ranges
from recsys_assets.ranking.examples import Examples, as_matrix
from recsys_assets.ranking.features.protocol import Columns, require_features
from recsys_assets.ranking.scaling import Scaling
from recsys_assets.settings.section import Schedule
from recsys_assets.storage import Weights
from recsys_assets.training.device import full_precision
from recsys_assets.training.layers import long, padded
from recsys_assets.training.loop import seeded, shuffled_batches, train
from recsys_assets.training.weights import restore, weights_of

_HIDDEN = (48, 24)
_SCHEDULE = Schedule(batch_size=32, learning_rate=0.002, weight_decay=0.05, averaging=3)  # a batch is of requests
_FEWEST_REQUESTS = 20
_REQUESTS_FOR_IMPORTANCE = 500
_HEAVY_USERS = 0.7  # a request's hits count as their number to the power of 1 less this
_NEARLY_ALL = 0.98
_HANDOVER = (0.8, 1.2)  # as multiples of the longest absence
_TOWERS = "uic.log_probability"


class _Network(nn.Module):
    """It starts at zero, so that an untrained one leaves the prior as it is."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        first, second = _HIDDEN
        self.hidden = nn.Sequential(nn.Linear(inputs, first), nn.SiLU(), nn.Linear(first, second), nn.SiLU())
        self.direct, self.out = nn.Parameter(torch.zeros(inputs)), nn.Parameter(torch.zeros(second))

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs @ self.direct + self.hidden(inputs) @ self.out


@dataclass(frozen=True)
class FinalRanker:
    """The network corrects a prior, which alone orders the lists of a log too small to train it."""

    columns: list[str]
    """The schema: the features that the network reads, by name."""
    scaling: Scaling
    weights: Weights
    longest_absence: float
    """In seconds. Hardly any user in training came back after longer, so the ranker knows nothing of such users."""
    towers_offset: float
    """How far a hit's score lies above the towers' log probability, on average."""
    importance: dict[str, float]
    """By source or feature: how much the training loss rises without it."""

    @classmethod
    def untrained(cls) -> "FinalRanker":
        nothing = np.zeros((0, 1), np.float32)
        return cls([], Scaling(nothing, nothing, nothing, np.zeros(0, int)), {}, 0.0, 0.0, {})

    @property
    def is_trained(self) -> bool:
        return bool(self.weights)

    def trained(self, examples: Examples, epochs: int, seed: int) -> "FinalRanker":
        """For so many more epochs."""
        if len(examples) < _FEWEST_REQUESTS:
            return self
        rng, values = seeded(seed), examples.by_name
        columns = self.columns or [name for name, column in values.items() if _varies(column)]
        matrix = as_matrix(values, columns, examples.gains.shape)
        scaling = self.scaling if self.is_trained else Scaling.of(matrix)
        network = self.network() if self.is_trained else _Network(len(scaling.sources))
        lists = _Lists(examples, scaling.inputs(matrix).contiguous())
        train(
            network,
            _SCHEDULE.continuing(epochs) if self.is_trained else _SCHEDULE.model_copy(update={"epochs": epochs}),
            name="final ranker",
            batches=lambda: shuffled_batches(len(examples), _SCHEDULE.batch_size, rng),
            losses=lambda groups: {"listwise": lists.loss(network, groups)},
        )
        parts = np.array([name.partition(".")[0] for name in columns])[scaling.sources]
        absences = examples.absences[examples.absences > 0]
        return replace(
            self,
            columns=columns,
            scaling=scaling,
            weights=weights_of(network),
            longest_absence=float(np.quantile(absences, _NEARLY_ALL)) if len(absences) else 0.0,
            towers_offset=lists.mean_hit_score(network) - float(values[_TOWERS][examples.gains > 0].mean())
            if _TOWERS in values
            else 0.0,
            importance=lists.importance(network, parts, rng.permutation(len(examples))[:_REQUESTS_FOR_IMPORTANCE]),
        )

    def network(self) -> _Network:
        return restore(_Network(len(self.scaling.sources)), self.weights)


class Scorer:
    """A final ranker at work, on the device where it was made."""

    def __init__(self, ranker: FinalRanker) -> None:
        self.ranker, self.network = ranker, ranker.network() if ranker.is_trained else None

    @torch.no_grad()
    def __call__(self, columns: Columns, shape: tuple[int, ...]) -> np.ndarray:
        prior = np.broadcast_to(_prior(columns), shape)
        if self.network is None:
            return prior.copy()
        require_features("The final ranker", self.ranker.columns, columns)
        inputs = self.ranker.scaling.inputs(as_matrix(columns, self.ranker.columns, shape))
        return prior + self.network(inputs).numpy(force=True).reshape(shape)

    def for_absences(self, scores: np.ndarray, columns: Columns, absences: np.ndarray) -> np.ndarray:
        """Past the absences that it has examples of, the ranker gives way to the towers."""
        longest = self.ranker.longest_absence
        if not longest or _TOWERS not in columns:
            return scores
        weights = np.interp(absences / longest, _HANDOVER, (0, 1)).astype(np.float32)[:, None]
        return scores + weights * (columns[_TOWERS] + np.float32(self.ranker.towers_offset) - scores)


class _Lists:
    def __init__(self, examples: Examples, inputs: Tensor) -> None:
        self.inputs, self.sizes, self.starts = inputs, examples.sizes, np.cumsum(examples.sizes) - examples.sizes
        self.prior = torch.as_tensor(np.broadcast_to(_prior(examples.by_name), examples.gains.shape).copy())
        totals = np.add.reduceat(examples.gains, self.starts).clip(1)
        weights = np.repeat(examples.weights / totals**_HEAVY_USERS, self.sizes)
        self.targets = torch.as_tensor((examples.gains * weights).astype(np.float32))

    @full_precision()
    def loss(self, network: _Network, groups: np.ndarray, mask: Tensor | float = 1.0) -> Tensor:
        """The softmax loss of each hit against its request's misses. Hits don't compete with each other."""
        rows, owners = (
            long(ranges(self.starts[groups], self.sizes[groups])),
            long(np.repeat(np.arange(len(groups)), self.sizes[groups])),
        )
        targets, inputs = self.targets[rows], self.inputs.index_select(0, padded(rows)) * mask
        scores = (network(inputs)[: len(rows)] + self.prior[rows]).clamp(-60, 60)
        misses = torch.full([len(groups)], 1e-30).index_add(0, owners, scores.exp() * (targets == 0))
        return (targets * functional.softplus(misses.log()[owners] - scores)).sum() / len(groups)

    @torch.no_grad()
    def mean_hit_score(self, network: _Network) -> float:
        hits = self.targets > 0
        return (network(self.inputs[hits]) + self.prior[hits]).mean().item()

    @torch.no_grad()
    def importance(self, network: _Network, parts: np.ndarray, groups: np.ndarray) -> dict[str, float]:
        """Each part's inputs are set to their means in turn."""
        whole = self.loss(network, groups).item()
        return {
            part: self.loss(network, groups, torch.as_tensor(parts != part)).item() - whole
            for part in dict.fromkeys(parts.tolist())
        }


def _varies(column: np.ndarray) -> bool:
    known = column[~np.isnan(column)]
    return bool(len(known) and (len(known) < len(column) or known.min() < known.max()))


def _prior(columns: Columns) -> np.ndarray:
    """What the towers expect, and for an item that the user keeps coming back to, that they will again."""
    towers = np.fmax(columns.get("uic.log_probability_now", 0), -30)
    return np.asarray(0.6 * towers + 2 * np.log1p(np.fmax(columns.get("own.days", 0) - 1, 0)), np.float32)
