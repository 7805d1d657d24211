"""What the retriever knows of a log's items and users, including those it was not trained on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import sparse

from recsys_assets.content.basis import TextBasis
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.vocabulary import UNKNOWN, take_known
from recsys_assets.interests.clusters import Clusters, nearest_cluster
from recsys_assets.interests.pagerank import Interests


@dataclass(frozen=True)
class Space:
    """Arrays by the log's item rows, and then two by its user rows."""

    model_rows: np.ndarray  # or UNKNOWN
    text: np.ndarray
    tokens: np.ndarray
    clusters: np.ndarray
    interests: sparse.csr_array  # [items, clusters]
    popularity: np.ndarray
    user_tokens: np.ndarray
    model_users: np.ndarray  # only for ID towers

    @classmethod
    def of(
        cls,
        log: Log,
        text: np.ndarray,
        basis: TextBasis,
        clusters: Clusters,
        interests: Interests,
        model_users: np.ndarray,
    ) -> "Space":
        rows = clusters.items.rows(log.items)
        new = rows == UNKNOWN
        labels = take_known(clusters.labels, rows)
        if new.any():
            labels[new] = nearest_cluster(text[new], text[~new], labels[~new], len(clusters))
        # A new item's only interest is its own cluster.
        known_then_pure = sparse.vstack([interests.of_items, sparse.eye_array(len(clusters), dtype=np.float32)], "csr")
        of_items = known_then_pure[np.where(new, len(clusters.items) + labels, rows)]
        return cls(
            rows,
            basis.project(text),
            log.catalogue.tokens,
            labels,
            of_items,
            log.popularity,
            log.user_tokens,
            model_users,
        )

    @cached_property
    def text_on_device(self) -> torch.Tensor:
        return torch.as_tensor(self.text)

    def __len__(self) -> int:
        return len(self.model_rows)
