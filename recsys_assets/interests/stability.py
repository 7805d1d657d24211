"""How much the interests changed between two clusterings."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from recsys_assets.interests.clusters import Clusters
from recsys_assets.interests.lineage import contingency_table, match_clusters
from recsys_assets.interests.louvain import NONE


@dataclass(frozen=True)
class Stability:
    ari: float
    """The adjusted Rand index on the shared items: 1 if they are grouped alike, about 0 by chance or with none."""
    shared_items: int
    births: int
    """New interests, other than those split off."""
    splits: int
    """New interests that took most of their items from one earlier interest."""
    merges: int
    """Vanished interests that gave most of their items to one later interest."""
    deaths: int
    """Vanished interests, other than those merged."""
    largest_share: float
    """The fraction of all items that the largest interest now holds."""


def compare(before: Clusters, after: Clusters) -> Stability:
    """Goes by the items alone, so neither clustering need have started from the other."""
    table = contingency_table(before.on(after.items), after.labels, (len(before), len(after)))
    matches = match_clusters(table)
    new, vanished = matches == NONE, ~np.isin(np.arange(len(before)), matches)
    splits = np.count_nonzero(new[table.col] & (2 * table.data > after.sizes[table.col]))
    merges = np.count_nonzero(vanished[table.row] & (2 * table.data > before.sizes[table.row]))
    return Stability(
        ari=_adjusted_rand_index(table) if table.nnz else 0.0,
        shared_items=int(table.data.sum()),
        births=int(new.sum() - splits),
        splits=int(splits),
        merges=int(merges),
        deaths=int(vanished.sum() - merges),
        largest_share=float(after.sizes.max() / len(after.items)),
    )


def _adjusted_rand_index(table: sparse.coo_array) -> float:
    def pairs(sizes: np.ndarray) -> float:
        return float((sizes * (sizes - 1) / 2).sum())

    before, after = (pairs(np.bincount(side, table.data)) for side in (table.row, table.col))
    expected = before * after / (pairs(table.data.sum()) or 1)
    best = (before + after) / 2
    return (pairs(table.data) - expected) / (best - expected) if best != expected else 1.0
