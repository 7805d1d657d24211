"""Features of any unit as a network's inputs, so that whoever adds one needn't scale it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

_ROWS_SAMPLED = 50_000
_MOST_DEVIATIONS = 5


@dataclass(frozen=True)
class Scaling:
    """A signed logarithm, which is linear below the feature's usual size, and then a standard score."""

    units: np.ndarray  # each float32 [columns, 1]
    means: np.ndarray
    deviations: np.ndarray
    flagged: np.ndarray
    """The columns that get a second input, which says whether they are unknown."""

    @classmethod
    def of(cls, values: np.ndarray) -> "Scaling":
        sample = np.ma.masked_invalid(values[:, :: 1 + values.shape[1] // _ROWS_SAMPLED])
        sizes = [np.abs(column.compressed()) for column in sample]
        units = np.array([np.quantile(own[own > 0], 0.25) if own.any() else 1 for own in sizes], np.float32).reshape(
            -1, 1
        )
        logs = np.ma.arcsinh(sample / units)
        means, deviations = (
            part.filled(0).astype(np.float32).reshape(-1, 1) for part in (logs.mean(axis=1), logs.std(axis=1))
        )
        return cls(units, means, deviations.clip(0.02), np.flatnonzero(np.ma.getmaskarray(sample).any(axis=1)))

    @property
    def sources(self) -> np.ndarray:
        """The column behind each input."""
        return np.concatenate([np.arange(len(self.units)), self.flagged])

    def inputs(self, values: np.ndarray) -> Tensor:
        """From [columns, rows] to [rows, inputs]."""
        scores = np.arcsinh(values / self.units)
        scores -= self.means
        scores /= self.deviations
        known = torch.as_tensor(scores).nan_to_num_(0).clamp_(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        return torch.cat([known, torch.as_tensor(np.isnan(values[self.flagged]))]).T
