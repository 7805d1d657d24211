"""What the retriever knows of each item of a catalogue, including those it was not trained on."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from recsys_assets.dataset.log import Log
from recsys_assets.dataset.vocabulary import UNKNOWN, take_known
from recsys_assets.interests.clusters import Clusters, nearest_cluster
from recsys_assets.interests.pagerank import Interests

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


@dataclass(frozen=True)
class ItemSpace:
    """Arrays by the log's item rows."""

    model_rows: np.ndarray  # or UNKNOWN
    text: np.ndarray
    tokens: np.ndarray
    clusters: np.ndarray
    interests: sparse.csr_array  # [items, clusters]
    popularity: np.ndarray

    @classmethod
    def of(cls, log: Log, text: np.ndarray, basis: TextBasis, clusters: Clusters, interests: Interests) -> "ItemSpace":
        rows = clusters.items.rows(log.items)
        new = rows == UNKNOWN
        labels = take_known(clusters.labels, rows)
        if new.any():
            labels[new] = nearest_cluster(text[new], text[~new], labels[~new], len(clusters))
        # A new item's only interest is its own cluster.
        known_then_pure = sparse.vstack([interests.of_items, sparse.eye_array(len(clusters), dtype=np.float32)], "csr")
        of_items = known_then_pure[np.where(new, len(clusters.items) + labels, rows)]
        return cls(rows, basis.project(text), log.catalogue.tokens, labels, of_items, log.popularity)

    def __len__(self) -> int:
        return len(self.model_rows)
