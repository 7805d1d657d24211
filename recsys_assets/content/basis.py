"""Text vectors reduced by PCA."""

from dataclasses import dataclass

import numpy as np

_COMPONENTS = 128
_TEXTS_FOR_BASIS = 20_000


@dataclass(frozen=True)
class TextBasis:
    """The texts' principal components. Centred and reduced, cosines tell texts apart better, and cost less."""

    mean: np.ndarray
    axes: np.ndarray  # [text dimension, components]

    @classmethod
    def of(cls, text: np.ndarray) -> "TextBasis":
        sample = text[:: 1 + len(text) // _TEXTS_FOR_BASIS]
        sample = sample[sample.any(axis=1)]
        mean = sample.sum(axis=0) / max(len(sample), 1)
        variances, axes = np.linalg.eigh((sample - mean).T @ (sample - mean))
        # Half whitened, so that a few broad topics don't drown the rest.
        axes = axes / (variances.clip(0) + 1e-3 * variances.max() + 1e-9) ** 0.25
        return cls(mean, np.ascontiguousarray(axes[:, ::-1][:, :_COMPONENTS], np.float32))

    def project(self, text: np.ndarray) -> np.ndarray:
        projected = (text @ self.axes - self.mean @ self.axes) * text.any(axis=1, keepdims=True)
        return projected / np.linalg.norm(projected, axis=1, keepdims=True).clip(1e-9)
