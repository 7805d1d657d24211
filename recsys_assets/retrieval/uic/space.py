"""What the retriever knows of a log's items and users, including those it was not trained on."""

from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np
import torch
from scipy import sparse

from recsys_assets.content.basis import TextBasis
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.vocabulary import UNKNOWN, take_known
from recsys_assets.interests.clusters import Clusters, nearest_cluster
from recsys_assets.interests.pagerank import Interests

_LATELY = 0.05  # as a fraction of the engagements


@dataclass(frozen=True)
class Space:
    """Arrays by the log's item rows, and then two by its user rows."""

    model_rows: np.ndarray  # or UNKNOWN
    text: np.ndarray
    tokens: np.ndarray
    clusters: np.ndarray
    interests: sparse.csr_array  # [items, clusters]
    popularity: np.ndarray
    counts: np.ndarray  # float32 [items, 2]: `counts_at` the end of the log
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
            counts_at(log, np.arange(len(log.items)), 1),
            log.user_tokens,
            model_users,
        )

    @cached_property
    def text_on_device(self) -> torch.Tensor:
        return torch.as_tensor(self.text)

    def __len__(self) -> int:
        return len(self.model_rows)

    def user_interests(self, histories: Sequences, decay: float = 1.0) -> np.ndarray:
        """[histories, clusters]: the mean of the items' PageRank vectors, each step back counting `decay` as much."""
        of_items = self.interests
        return _mean_rows(
            histories.offsets,
            histories.values,
            decay,
            of_items.indptr,
            of_items.indices,
            of_items.data,
            of_items.shape[1],
        )


def counts_at(log: Log, rows: np.ndarray, fraction: float) -> np.ndarray:
    """[rows, 2]: the items' engagements of all time and of late, when this fraction of the log had happened."""
    edges = [log.end if fraction >= 1 else log.time_at(fraction), log.time_at(fraction - _LATELY)]
    ever, earlier = log.by_item.count_before(rows, np.array(edges)[:, None]).astype(np.float32)
    return np.column_stack([ever, ever - earlier])


@numba.njit(cache=True, nogil=True)
def _mean_rows(
    offsets: np.ndarray,
    items: np.ndarray,
    decay: float,
    indptr: np.ndarray,
    clusters: np.ndarray,
    masses: np.ndarray,
    count: int,
) -> np.ndarray:
    means = np.zeros((len(offsets) - 1, count), np.float32)
    for user in range(len(means)):
        length = offsets[user + 1] - offsets[user]
        weight = 1 / max(length, 1) if decay == 1 else (1 - decay) / (1 - decay ** max(length, 1))
        for item in items[offsets[user] : offsets[user + 1]][::-1]:
            for entry in range(indptr[item], indptr[item + 1]):
                means[user, clusters[entry]] += weight * masses[entry]
            weight *= decay
    return means
