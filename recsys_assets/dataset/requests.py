"""A batch of requests, on row numbers. Training, the backtest, the gate, export and serving all ask in this form."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from recsys_assets.dataset.events import Events, Feedback
from recsys_assets.dataset.sequences import Sequences

T = TypeVar("T")


@dataclass(frozen=True)
class Requests:
    events: Events
    """What each user has done: the stored events, and then any fresh ones."""
    users: np.ndarray  # rows in the log, or UNKNOWN
    now: np.ndarray  # int64
    context: np.ndarray  # [requests, n] tokens
    repeats: bool = False
    """Whether the lists may hold items that the user has met."""
    struck: Sequences | None = None
    """More items to leave out of each list."""

    @classmethod
    def of(cls, events: Events, users: np.ndarray, now: np.ndarray | int) -> "Requests":
        """With no context."""
        return cls(events, users, np.full(len(users), now, np.int64), np.zeros((len(users), 0), np.int16))

    @classmethod
    def of_feedback(cls, feedback: Feedback, users: np.ndarray, now: np.ndarray | int) -> "Requests":
        """For training rows, which are cut from the log's feedback rather than from its events."""
        requests = cls.of(Events.plain(feedback), users, now)
        vars(requests)["feedback"] = feedback
        return requests

    def __len__(self) -> int:
        return len(self.users)

    @cached_property
    def feedback(self) -> Feedback:
        return self.events.feedback()

    @cached_property
    def histories(self) -> Feedback:
        """The positive feedback."""
        return self.feedback.positives()

    @cached_property
    def excluded(self) -> Sequences:
        """The items that each list must leave out."""
        own = self.feedback.where(self.feedback.strengths < 0) if self.repeats else self.events
        return own if self.struck is None else own.plain_values.followed_by(self.struck)

    def take(self, rows: np.ndarray) -> "Requests":
        struck = None if self.struck is None else self.struck.take(rows)
        return Requests(
            self.events.take(rows), self.users[rows], self.now[rows], self.context[rows], self.repeats, struck
        )

    def without(self, items: np.ndarray) -> "Requests":
        """With these [requests, n] items struck too."""
        return replace(self, struck=(self.struck or Sequences.empty(len(self))).with_values(items))

    def recent(self, length: int) -> tuple[np.ndarray, np.ndarray]:
        return self.histories.recent(np.arange(len(self)), self.histories.lengths, length)

    def batches(self, size: int) -> list[np.ndarray]:
        """Rows in batches of similar history length, which need little padding."""
        order = np.argsort(self.events.lengths, kind="stable")
        return [order[start : start + size] for start in range(0, len(order), size)]

    def cached(self, compute: Callable[["Requests"], T]) -> T:
        """`compute(self)`, worked out once for all the sources and features that ask for it."""
        if compute not in self._results:
            self._results[compute] = compute(self)
        return self._results[compute]

    @cached_property
    def _results(self) -> dict[Any, Any]:
        return {}
