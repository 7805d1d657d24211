"""What lists are scored by."""

from dataclasses import dataclass

import numpy as np

from recsys_assets import metrics
from recsys_assets.dataset.splits import EvaluationSet

K = 50
SHORT_K = 10
MAIN = f"ndcg@{K}"
FEWEST_USERS = 30
"""With fewer, an interval from the normal curve is unreliable."""


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float
    """Half the width of the 95% interval, over users."""

    @classmethod
    def of(cls, values: np.ndarray) -> "Estimate":
        return cls(float(values.mean()), metrics.margin(values))

    def sign(self, users: int) -> int:
        """The mean's if it is sure, and else 0."""
        return int(np.sign(self.mean)) if users >= FEWEST_USERS and abs(self.mean) > self.margin else 0


def by_user(held_out: EvaluationSet, items: np.ndarray) -> dict[str, np.ndarray]:
    """Each metric of each request's list."""
    hits, wanted, found = held_out.targets.contains(items), held_out.targets.lengths, {}
    for k in (SHORT_K, K):
        found[f"precision@{k}"] = metrics.precision(hits[:, :k])
        found[f"recall@{k}"] = metrics.recall(hits[:, :k], wanted)
        found[f"ndcg@{k}"] = metrics.ndcg(hits[:, :k], wanted)
    return found
