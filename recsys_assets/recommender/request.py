"""What a caller asks for, and that as the pipeline's row numbers."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np
import pyarrow as pa
from pydantic import TypeAdapter, ValidationError

from recsys_assets.dataset.events import Events
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.requests import Requests
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.tokens import feature_tokens
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.errors import RecsysError
from recsys_assets.settings.rules import id_text as id_text

Id = str | int | float
Time = datetime | str | int | float
ListKind = Literal["for_you", "again", "new", "trending"]

_MOMENT = TypeAdapter(datetime)


@dataclass(frozen=True)
class Request:
    """A user, an anonymous history, or a user and what they chose since the last load."""

    user_id: str | None
    history: tuple[str, ...] = ()
    """Item ids, oldest first."""
    time: int | None = None
    """Unix seconds. None is now."""
    context: tuple[tuple[str, str], ...] = ()
    """Request features, named as the log's columns are."""
    kind: ListKind = "for_you"
    window: float | None = None
    """The hours that a trending list counts."""

    @classmethod
    def of(
        cls,
        user_id: Id | None,
        history: Iterable[Id] | None = None,
        *,
        timestamp: Time | None = None,
        context: Mapping[str, Any] | None = None,
        kind: ListKind = "for_you",
        window: float | None = None,
    ) -> "Request":
        if kind not in get_args(ListKind):
            raise RecsysError(f"There is no list {kind!r}. Give one of {', '.join(get_args(ListKind))}.")
        if user_id is None and history is None and not context and kind in ("for_you", "again"):
            raise RecsysError("Give a user id, a history of item ids, or both.")
        if window is not None and (kind != "trending" or not isinstance(window, Real) or not 0 < window < math.inf):
            raise RecsysError(f'The window is {window!r}. It is a number of hours above 0, for the list "trending".')
        if isinstance(history, str):
            raise RecsysError(f"A history is a list of item ids, such as [{history!r}], and not one text.")
        return cls(
            user_id=None if user_id is None else id_text(user_id),
            history=tuple(map(id_text, () if history is None else history)),
            time=None if timestamp is None else _seconds(timestamp),
            context=tuple(
                (str(name), _value_text(value)) for name, value in (context or {}).items() if value is not None
            ),
            kind=kind,
            window=window,
        )

    @property
    def visitor(self) -> str:
        """Tells one visitor from another, as far as the request can."""
        return self.user_id or "\n".join(self.history)


def on_rows(log: Log, asked: Sequence[Request], now: int, repeats: bool = False) -> Requests:
    """Each stored history, then the request's own items as events that have just happened."""
    users = log.users.rows(request.user_id or "" for request in asked)
    times = np.array([now if request.time is None or not log.timed else request.time for request in asked], np.int64)
    requests = replace(Requests.of(log.events.take(users), users, times), repeats=repeats)
    is_earlier = requests.events.times < times[requests.events.owners]
    if not is_earlier.all():  # the models can't read a later event, but its item is still not to be listed
        requests = replace(requests, events=requests.events.where(is_earlier), struck=requests.excluded.plain_values)
    if any(request.history for request in asked):
        lengths = np.array([len(request.history) for request in asked])
        items = log.items.rows(name for request in asked for name in request.history)
        fresh = Events.plain(Sequences.of_lengths(lengths, items, np.repeat(times - 1, lengths)))
        fresh.levels[:] = log.usual_level
        requests = replace(requests, events=requests.events.followed_by(fresh.where(items != UNKNOWN)))
    if any(request.context for request in asked):
        contexts = pa.array([request.context for request in asked], pa.map_(pa.string(), pa.string()))
        requests = replace(requests, context=feature_tokens(pa.chunked_array([contexts])))
    return requests


def _seconds(timestamp: Time) -> int:
    try:
        moment = _MOMENT.validate_python(timestamp)
        return math.floor((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp())
    except (ValidationError, ValueError):
        raise RecsysError(
            f'The timestamp {timestamp!r} is no time. Give Unix seconds, or one like "2026-03-04T18:30:00Z".'
        ) from None


def _value_text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
