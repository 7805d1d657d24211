"""A log cut at one moment, and scoring lists against what users did just after it."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

K = 50
LENGTH = 5  # percentiles
PAIR = ["user_id", "item_id"]


@dataclass(frozen=True)
class Task:
    data: str
    wanted: str | None = None
    """A pandas query for the events that count as targets."""
    repeats: bool = False
    label: str = "any"


@lru_cache(maxsize=1)
def _events(folder: Path) -> pd.DataFrame:
    return pd.read_parquet(folder / "events.parquet").sort_values("timestamp", kind="stable", ignore_index=True)


def _actions(events: pd.DataFrame) -> pd.DataFrame:
    return events[events.event != "impression"] if "event" in events else events


def _among(pairs: pd.DataFrame, others: pd.DataFrame) -> np.ndarray:
    return pd.MultiIndex.from_frame(pairs[PAIR]).isin(pd.MultiIndex.from_frame(others[PAIR]))


@dataclass(frozen=True)
class Window:
    folder: Path
    task: Task
    cut: int
    """A percentile of the times of all rows but impressions."""

    def table(self, name: str) -> Path | None:
        return path if (path := self.folder / f"{name}.parquet").exists() else None

    @cached_property
    def given(self) -> pd.DataFrame:
        events = _events(self.folder)
        return events[events.timestamp < self._time(self.cut)]

    @cached_property
    def actions(self) -> pd.DataFrame:
        """The given events that aren't impressions, oldest first."""
        return _actions(self.given)

    @cached_property
    def targets(self) -> pd.DataFrame:
        later = _actions(_events(self.folder))
        later = later[(later.timestamp >= self._time(self.cut)) & later.user_id.isin(self.actions.user_id.unique())]
        if self.cut + LENGTH < 100:
            later = later[later.timestamp < self._time(self.cut + LENGTH)]
        pairs = (later.query(self.task.wanted) if self.task.wanted else later)[PAIR].drop_duplicates()
        return pairs if self.task.repeats else pairs[~_among(pairs, self.actions)]

    def score(self, lists: pd.DataFrame) -> dict[str, float]:
        """The tail is all but the fewest items that have half of the given pairs of a user and an item."""
        targets = self.targets
        lists = lists[lists.user_id.isin(targets.user_id.unique())].sort_values("rank", kind="stable")
        lists = lists if self.task.repeats else lists[~_among(lists, self.actions)]
        lists = lists.assign(place=lists.groupby("user_id").cumcount())
        found = targets.merge(lists[[*PAIR, "place"]], how="left").fillna({"place": np.inf})
        counts, discounts = found.groupby("user_id").size(), 1 / np.log2(np.arange(K) + 2)
        figures = {"users": len(counts)}
        for k in (10, K):
            gains = ((found.place < k) / np.log2(found.place + 2)).groupby(found.user_id).sum()
            figures[f"ndcg@{k}"] = (gains / discounts.cumsum()[counts.clip(upper=k) - 1]).mean()
        popularity = self.actions[PAIR].drop_duplicates().item_id.value_counts().sort_index()
        popularity = popularity.sort_values(ascending=False, kind="stable")
        tail = found[~found.item_id.isin(popularity.index[popularity.cumsum() - popularity < popularity.sum() / 2])]
        figures[f"tail@{K}"] = (tail.place < K).groupby(tail.user_id).mean().mean()
        return figures | {"items@10": lists[lists.place < 10].item_id.nunique()}

    def _time(self, percentile: int) -> pd.Timestamp:
        times = _actions(_events(self.folder)).timestamp
        return times.iloc[-(-len(times) * percentile // 100) - 1]
