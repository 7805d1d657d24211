"""The scale of a log's ratings, and which of them are dislikes."""

from dataclasses import dataclass
from typing import Any

# Usual scales, the narrowest first: thumbs, stars, points and percentages.
_SCALES = ((0, 1), (-1, 1), (1, 5), (0.5, 5), (0, 5), (1, 10), (0, 10), (0, 100))
_DISLIKED = 0.42  # the low end of a scale: up to 2.5 stars of 5, or 4 points of 10
_OUTLIERS = 0.001


@dataclass(frozen=True)
class RatingScale:
    low: float
    high: float

    @classmethod
    def of(cls, db: Any, table: str = "events") -> "RatingScale | None":
        """The narrowest usual scale that holds the table's ratings. None if they are all alike, and so say nothing."""
        quantiles = f"quantile_disc(rating, [{_OUTLIERS}, {1 - _OUTLIERS}])"
        [(ends,)] = db.sql(f"select {quantiles} from {table}").fetchall()
        if not ends or ends[0] == ends[1]:
            return None
        return cls(*next((scale for scale in _SCALES if scale[0] <= ends[0] and ends[1] <= scale[1]), ends))

    @property
    def dislike_below(self) -> float:
        return self.low + _DISLIKED * (self.high - self.low)
