"""LightGBM's trees as plain arrays. They need no LightGBM to serve, and are walked without branches."""

from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

DEPTH = 6
_SPLITS = 2**DEPTH - 1
_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Trees:
    """Complete binary trees: node `n` has the children `2n + 1` and, for a value above its threshold, `2n + 2`."""

    columns: np.ndarray  # uint32 [trees, splits]
    thresholds: np.ndarray  # float32 [trees, splits]
    leaves: np.ndarray  # float32 [trees, splits + 1]

    @classmethod
    def of(cls, dumped: list[dict[str, Any]]) -> "Trees":
        """From `Booster.dump_model()["tree_info"]`, trained with at most `DEPTH` levels and no missing values."""
        columns, thresholds = np.zeros((len(dumped), _SPLITS), np.uint32), np.full((len(dumped), _SPLITS), np.inf)
        leaves = np.zeros((len(dumped), _SPLITS + 1), np.float32)

        def place(tree: int, at: int, node: dict[str, Any]) -> None:
            if "leaf_value" in node:
                while at < _SPLITS:  # nothing is above an infinite threshold
                    at = 2 * at + 1
                leaves[tree, at - _SPLITS] = node["leaf_value"]
                return
            columns[tree, at], thresholds[tree, at] = node["split_feature"], node["threshold"]
            place(tree, 2 * at + 1, node["left_child"])
            place(tree, 2 * at + 2, node["right_child"])

        for tree, info in enumerate(dumped):
            place(tree, 0, info["tree_structure"])
        rounded = thresholds.astype(np.float32)  # downwards, so that every float32 falls on the same side as before
        return cls(columns, np.where(rounded > thresholds, np.nextafter(rounded, -np.inf), rounded), leaves)

    def __len__(self) -> int:
        return len(self.leaves)

    def followed_by(self, more: "Trees") -> "Trees":
        return Trees(
            *(np.vstack([own, new]) for own, new in zip(vars(self).values(), vars(more).values(), strict=True))
        )

    def predict(self, values: np.ndarray) -> np.ndarray:
        """From float32 [columns, rows] to [rows]."""
        return _predict(self.columns, self.thresholds, self.leaves, np.ascontiguousarray(values))


@numba.njit(cache=True, nogil=True)
def _predict(columns: np.ndarray, thresholds: np.ndarray, leaves: np.ndarray, values: np.ndarray) -> np.ndarray:
    scores = np.zeros(values.shape[1], np.float32)
    block, nodes = np.empty((len(values), _ROWS_AT_ONCE), np.float32), np.empty(_ROWS_AT_ONCE, np.uint32)
    for start in range(0, len(scores), _ROWS_AT_ONCE):
        size = min(_ROWS_AT_ONCE, len(scores) - start)
        for column in range(len(values)):
            for row in range(size):
                block[column, row] = values[column, start + row]
        for tree in range(len(leaves)):
            column, threshold = columns[tree], thresholds[tree]
            for row in range(size):
                nodes[row] = 1 + (block[column[0], row] > threshold[0])
            for _ in range(DEPTH - 1):  # a level at a time, so that the rows' reads don't wait for each other
                for row in range(size):
                    node = nodes[row]
                    nodes[row] = (
                        np.uint32(2) * node + np.uint32(1) + np.uint32(block[column[node], row] > threshold[node])
                    )
            for row in range(size):
                scores[start + row] += leaves[tree, nodes[row] - np.uint32(_SPLITS)]
    return scores
