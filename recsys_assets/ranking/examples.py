"""What the final ranker learns from."""

from dataclasses import dataclass

import numpy as np

from recsys_assets.ranking.features.protocol import Columns


@dataclass(frozen=True)
class Examples:
    """Candidates with their gains, in a group for each request. They name no user."""

    columns: list[str]
    values: np.ndarray  # float32 [columns, rows]; NaN is unknown
    gains: np.ndarray  # float32 [rows]; 0 was not engaged with
    sizes: np.ndarray  # [groups]
    weights: np.ndarray  # [groups]
    absences: np.ndarray  # [groups]: seconds from the user's last event to the cut; 0 if they came after it

    @classmethod
    def joined(cls, parts: "list[Examples]") -> "Examples":
        filled = [part for part in parts if len(part)] or [cls.none()]
        arrays = zip(
            *((part.values, part.gains, part.sizes, part.weights, part.absences) for part in filled), strict=True
        )
        return cls(filled[0].columns, *map(np.hstack, arrays))

    @classmethod
    def none(cls) -> "Examples":
        nothing = np.zeros(0, np.float32)
        return cls([], nothing.reshape(0, 0), nothing, np.zeros(0, np.int64), nothing, nothing)

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def by_name(self) -> Columns:
        return dict(zip(self.columns, self.values, strict=True))


def as_matrix(columns: Columns, names: list[str], shape: tuple[int, ...]) -> np.ndarray:
    """[names, rows], where each column is broadcast to `shape` and flattened."""
    matrix = np.empty((len(names), *shape), np.float32)
    for row, name in zip(matrix, names, strict=True):
        row[...] = columns[name]
    return matrix.reshape(len(names), int(np.prod(shape)))
