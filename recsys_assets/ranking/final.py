"""The final ranker: boosted trees over every source's score, PCR-CA's and the features."""

from dataclasses import dataclass, replace

import numpy as np

from recsys_assets.dataset.sequences import ranges
from recsys_assets.ranking.features.protocol import Columns, require_features
from recsys_assets.ranking.trees import DEPTH, Trees

_MISSING = np.float32(-1e30)  # below every value, so that a tree can split it off
_FEWEST_GROUPS = 20
_PARAMETERS = {
    "objective": "lambdarank",
    "label_gain": [0, 0.15, 0.5, 1],
    "lambdarank_truncation_level": 20,
    "learning_rate": 0.05,
    "num_leaves": 24,
    "max_depth": DEPTH,
    "min_data_in_leaf": 100,
    "lambda_l2": 10,
    "feature_fraction": 0.3,
    "max_bin": 63,
    "use_missing": False,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}


@dataclass(frozen=True)
class Examples:
    """Candidates with their grades, in a group for each request. They name no user."""

    columns: list[str]
    values: np.ndarray  # float32 [columns, rows]
    grades: np.ndarray  # int8 [rows]; 0 was not engaged with
    sizes: np.ndarray  # [groups]
    weights: np.ndarray  # [groups]

    @classmethod
    def joined(cls, parts: "list[Examples]") -> "Examples":
        filled = [part for part in parts if len(part)] or [cls.none()]
        arrays = zip(*((part.values, part.grades, part.sizes, part.weights) for part in filled), strict=True)
        return cls(filled[0].columns, *map(np.hstack, arrays))

    @classmethod
    def none(cls) -> "Examples":
        return cls([], np.zeros((0, 0), np.float32), np.zeros(0, np.int8), np.zeros(0, np.int64), np.zeros(0))

    def __len__(self) -> int:
        return len(self.sizes)

    def take(self, groups: np.ndarray) -> "Examples":
        rows = ranges((np.cumsum(self.sizes) - self.sizes)[groups], self.sizes[groups])
        return Examples(self.columns, self.values[:, rows], self.grades[rows], self.sizes[groups], self.weights[groups])


@dataclass(frozen=True)
class FinalRanker:
    """The trees correct a prior, which alone orders the lists of a log too small to fit any."""

    columns: list[str]
    """The schema: the features that the trees read, by name."""
    trees: Trees
    gains: list[float]
    """What each column's splits gained in training."""

    @classmethod
    def untrained(cls) -> "FinalRanker":
        return cls([], Trees.of([]), [])

    def scores(self, columns: Columns, shape: tuple[int, ...]) -> np.ndarray:
        require_features("The final ranker", self.columns, columns)
        corrections = self.trees.predict(as_matrix(columns, self.columns, shape)).reshape(shape)
        return corrections + _prior(columns)

    def trained(self, examples: Examples, trees: int, seed: int) -> "FinalRanker":
        """With so many more trees."""
        import lightgbm

        if len(examples) < _FEWEST_GROUPS:
            return self
        values = dict(zip(examples.columns, examples.values, strict=True))
        columns = self.columns or [name for name, column in values.items() if column.min() < column.max()]
        rows = lightgbm.Dataset(
            as_matrix(values, columns, examples.grades.shape).T,
            examples.grades,
            group=examples.sizes,
            weight=np.repeat(examples.weights, examples.sizes),
            init_score=self.scores(values, examples.grades.shape),
        )
        booster = lightgbm.train(_PARAMETERS | {"seed": seed}, rows, trees)
        gains = booster.feature_importance("gain") + (self.gains or 0)
        grown = self.trees.followed_by(Trees.of(booster.dump_model()["tree_info"]))
        return replace(self, columns=columns, trees=grown, gains=gains.tolist())


def as_matrix(columns: Columns, names: list[str], shape: tuple[int, ...]) -> np.ndarray:
    """[names, rows], where each column is broadcast to `shape` and flattened."""
    matrix = np.empty((len(names), *shape), np.float32)
    for row, name in zip(matrix, names, strict=True):
        row[...] = columns[name]
    return np.fmax(matrix, _MISSING, out=matrix).reshape(len(names), int(np.prod(shape)))


def _prior(columns: Columns) -> np.ndarray:
    """What the towers expect, and for an item that the user keeps coming back to, that they will again."""
    towers = np.fmax(columns.get("uic.log_probability", 0), -30)
    return np.asarray(0.4 * towers + 2 * np.log1p(np.fmax(columns.get("own.days", 0) - 1, 0)), np.float32)
