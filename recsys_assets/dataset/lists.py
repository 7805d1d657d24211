"""Ranked items for many users."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from recsys_assets import progress
from recsys_assets.dataset.requests import Requests
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.pieces import side_by_side

Answer = TypeVar("Answer")

_USERS_AT_ONCE = 128


def answered(
    requests: Requests, answer: Callable[[Requests], Answer], label: str
) -> Iterator[tuple[np.ndarray, Answer]]:
    """Each batch's rows and its answer. `answer` is called from several threads."""
    batches = requests.batches(_USERS_AT_ONCE)[::-1]  # a first batch of empty histories would build no tables
    answers = side_by_side(lambda rows: answer(requests.take(rows)), batches)
    return zip(batches, progress.track(answers, label, len(batches)), strict=True)


@dataclass(frozen=True)
class Lists:
    """Best first. A list that ran out of items is padded with `UNKNOWN` and minus infinity."""

    items: np.ndarray  # int32 [users, k]
    scores: np.ndarray  # float32 [users, k]

    @classmethod
    def empty(cls, users: int, k: int) -> "Lists":
        return cls(np.full((users, k), UNKNOWN, np.int32), np.full((users, k), -np.inf, np.float32))

    @classmethod
    def best(cls, items: np.ndarray, scores: np.ndarray, k: int) -> "Lists":
        scores = np.where(items == UNKNOWN, -np.inf, scores)
        order = np.argsort(-scores, axis=1, kind="stable")[:, :k]
        lists = cls.empty(len(items), k)
        lists.items[:, : order.shape[1]] = np.take_along_axis(items, order, axis=1)
        lists.scores[:, : order.shape[1]] = np.take_along_axis(scores, order, axis=1)
        return lists

    @classmethod
    def in_batches(cls, requests: Requests, k: int, answer: Callable[[Requests], "Lists"], label: str) -> "Lists":
        lists = cls.empty(len(requests), k)
        for rows, part in answered(requests, answer, label):
            lists.items[rows], lists.scores[rows] = part.items, part.scores
        return lists

    def followed_by(self, rest: "Lists", k: int) -> "Lists":
        """These lists, then `rest`'s items. Those are scored on another scale, so they are moved to lie below."""
        lowest = np.where(self.items == UNKNOWN, np.inf, self.scores).min(axis=1, keepdims=True)
        highest = rest.scores.max(axis=1, keepdims=True, initial=-np.inf)
        shift = np.where(np.isfinite(lowest) & np.isfinite(highest), lowest - highest, 0)
        below = np.minimum(rest.scores + shift, lowest)
        return Lists.best(np.hstack([self.items, rest.items]), np.hstack([self.scores, below]), k)
