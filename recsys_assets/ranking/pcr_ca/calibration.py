"""From the network's two parts to one logit."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special


@dataclass(frozen=True)
class Calibration:
    by_features: float = 1.0
    by_vectors: float = 1.0
    offset: float = 0.0

    def logits(self, parts: np.ndarray) -> np.ndarray:
        """[..., 2] to [...]"""
        return parts[..., 0] * self.by_features + parts[..., 1] * self.by_vectors + self.offset


def calibrate(labels: np.ndarray, parts: np.ndarray, slopes: Calibration | None = None) -> Calibration:
    """Logistic regression. Rows that were trained on would overstate the slopes, so those can be given."""
    inputs = np.column_stack([parts, np.ones(len(parts))])

    def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
        logits = inputs @ line
        return np.mean(np.logaddexp(0, logits) - labels * logits), (special.expit(logits) - labels) @ inputs / len(
            inputs
        )

    limits = (
        [(0.1, 2.0)] * 2 if slopes is None else [(slope, slope) for slope in (slopes.by_features, slopes.by_vectors)]
    )
    return Calibration(*optimize.minimize(loss, [1, 1, 0], jac=True, bounds=[*limits, (None, None)]).x.tolist())
