"""Who asks for a list, and that as the stages' queries."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from recsys_assets.dataset.log import Log, Queries
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.errors import RecsysError


@dataclass(frozen=True)
class Visit:
    """A user, an anonymous history, or a user and what they chose since the last load."""

    user_id: str | None
    history: tuple[str, ...] = ()
    """Item ids, oldest first."""

    @classmethod
    def of(cls, user_id: str | int | None, history: Iterable[str | int] | None = None) -> "Visit":
        if user_id is None and history is None:
            raise RecsysError("Give a user id, a history of item ids, or both.")
        if isinstance(history, str):
            raise RecsysError(f"A history is a list of item ids, such as [{history!r}], and not one text.")
        given = () if history is None else history
        return cls(None if user_id is None else str(user_id), tuple(dict.fromkeys(map(str, given))))


def queries_of(log: Log, visits: Sequence[Visit]) -> Queries:
    """Each stored history, then the visit's own items as the newest events. As in the log, an item stands once."""
    users = log.users.rows(visit.user_id or "" for visit in visits)
    stored = log.queries(users)
    if not any(visit.history for visit in visits):
        return stored
    lengths = np.array([len(visit.history) for visit in visits])
    fresh = np.full((len(visits), lengths.max()), UNKNOWN, np.int32)
    fresh[np.arange(lengths.max()) < lengths[:, None]] = log.items.rows(n for visit in visits for n in visit.history)
    fresh[stored.histories.contains(fresh)] = UNKNOWN
    return Queries(stored.histories.with_values(fresh, log.end - 1), users, stored.now)


def nothing_seen(count: int) -> Sequences:
    return Sequences.of_lengths(np.zeros(count, int), np.empty(0), np.empty(0))
