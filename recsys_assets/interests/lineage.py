"""Matching clusters to previous ones by their items, so that an interest keeps its id."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from recsys_assets.dataset.vocabulary import Vocabulary, take_known
from recsys_assets.interests.louvain import NONE

if TYPE_CHECKING:
    from recsys_assets.interests.clusters import Clusters


def contingency_table(before: np.ndarray, after: np.ndarray, shape: tuple[int, int]) -> sparse.coo_array:
    """[clusters before, clusters after]: how many items each pair shares, given both labels of the same items."""
    both = (before != NONE) & (after != NONE)
    table = sparse.coo_array((np.ones(both.sum(), np.int64), (before[both], after[both])), shape)
    table.sum_duplicates()
    return table


def match_clusters(table: sparse.coo_array) -> np.ndarray:
    """For each column of a contingency table, the row that it continues, or `NONE`.

    A pair must share half of the smaller one's items. The largest overlaps go first, and no cluster is used twice.
    """
    smaller = np.minimum(np.bincount(table.row, table.data)[table.row], np.bincount(table.col, table.data)[table.col])
    pairs = np.flatnonzero(2 * table.data >= smaller)
    matches, used = np.full(table.shape[1], NONE, np.int32), set()
    for pair in pairs[np.argsort(-table.data[pairs], kind="stable")]:
        old, new = table.row[pair], table.col[pair]
        if matches[new] == NONE and old not in used:
            matches[new] = old
            used.add(old)
    return matches


def align_labels(labels: np.ndarray, previous: np.ndarray, min_size: int) -> tuple[np.ndarray, np.ndarray]:
    """Put two labellings of the same items in one numbering, so that an unplaced item can return to its cluster.

    A community takes the label of the previous cluster that it matches, or a new one. In the second result, the items
    of previous clusters that were broken up have `NONE`.
    """
    old_count, count = previous.max() + 1, labels.max() + 1
    matches = match_clusters(contingency_table(previous, labels, (old_count, count)))
    aligned = np.where(matches == NONE, old_count + np.arange(count), matches).astype(np.int32)
    # A cluster made mostly of items without edges matches no community, and survives all the same.
    known = previous != NONE
    unplaced = np.bincount(previous[known & (labels == NONE)], minlength=old_count)
    survives = (unplaced >= min_size) & (2 * unplaced > np.bincount(previous[known], minlength=old_count))
    survives[matches[matches != NONE]] = True
    return take_known(aligned, labels, NONE), np.where(take_known(survives, previous), previous, NONE)


def assign_ids(items: Vocabulary, labels: np.ndarray, previous: Sequence["Clusters"]) -> tuple[np.ndarray, int]:
    """Each cluster's id, and the next unused one.

    A cluster takes the id of its match in the first of `previous` that has one, and otherwise an id never used before.
    """
    ids = np.full(labels.max() + 1, NONE, np.int64)
    for clusters in previous:
        matches = match_clusters(contingency_table(clusters.on(items), labels, (len(clusters), len(ids))))
        offered = take_known(clusters.ids, matches, NONE)
        ids = np.where((ids == NONE) & ~np.isin(offered, ids), offered, ids)
    new, first_id = np.flatnonzero(ids == NONE), max((clusters.next_id for clusters in previous), default=0)
    ids[new] = first_id + np.arange(len(new))
    return ids, first_id + len(new)
