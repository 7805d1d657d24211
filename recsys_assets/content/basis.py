"""Text vectors on their main directions."""

from dataclasses import dataclass

import numpy as np

_TEXT_WIDTH = 128
_TEXTS_FOR_BASIS = 20_000


@dataclass(frozen=True)
class TextBasis:
    """The texts' main directions. Without what all texts share, cosines tell more, and cost less."""

    mean: np.ndarray
    axes: np.ndarray  # [text width, fewer]

    @classmethod
    def of(cls, text: np.ndarray) -> "TextBasis":
        sample = text[:: 1 + len(text) // _TEXTS_FOR_BASIS]
        sample = sample[sample.any(axis=1)]
        mean = sample.sum(axis=0) / max(len(sample), 1)
        variances, axes = np.linalg.eigh((sample - mean).T @ (sample - mean))
        # Half-way to white, so that a few broad topics don't drown the rest.
        axes = axes / (variances.clip(0) + 1e-3 * variances.max() + 1e-9) ** 0.25
        return cls(mean, np.ascontiguousarray(axes[:, ::-1][:, :_TEXT_WIDTH], np.float32))

    def project(self, text: np.ndarray) -> np.ndarray:
        projected = (text @ self.axes - self.mean @ self.axes) * text.any(axis=1, keepdims=True)
        return projected / np.linalg.norm(projected, axis=1, keepdims=True).clip(1e-9)
