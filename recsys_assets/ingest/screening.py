"""Checks on the volume, schema and drift of a batch of events.

Each compares the batch's new rows with the log before them, and stays silent unless the difference is gross and
sure. So a back-fill, a first full export after a sample, and a quiet or busy day all pass.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from duckdb import DuckDBPyConnection
from scipy import sparse

from recsys_assets.ingest.sql import one_row

_DAY = 86_400
_FEWEST_ROWS = 300
_MOST_ROWS = 400_000  # of the batch, and of the log before it
_FEWEST_SAMPLES = 30
_FEWEST_TASTES = 100  # fewer users often follow one event, such as a contest, and so are not independent
_FEWEST_DAYS = 5
_FLOOD = 10
_LEFT = 0.3  # of a pattern's usual strength
_SURE = 3  # standard errors
_WIDTH = 24


def fault_of(db: DuckDBPyConnection, batch: str) -> str | None:
    """Why the batch, whose rows are in `events` but not committed, looks broken."""
    start, end, engagements, shown, log_end = one_row(
        db,
        """select min(time) filter (new), max(time) filter (new), count(*) filter (new and engaged),
            bool_or(event = 'impression') filter (new), max(time) filter (not new)
        from (select *, epoch(timestamp) as time, batch = ? as new from events)""",
        batch,
    )
    if start is None or log_end is None:
        return None
    if end > max(time.time() + 2 * _DAY, log_end + 30 * _DAY):
        return f"Schema: it has events in the future, up to {np.datetime64(int(end), 's')}."
    if not engagements:
        return None
    return _volume(db, batch, start, end) or _drift(db, batch, start, bool(shown))


def _volume(db: DuckDBPyConnection, batch: str, start: float, end: float) -> str | None:
    """Too few rows do no harm, since loading only adds. Nor is a file of many days a flood: it is a fuller export."""
    days, usual, found, untyped, mostly_shown = one_row(
        db,
        """select count(*) filter (not new), max(engagements) filter (not new), max(engagements) filter (new),
            sum(typed) filter (new) = 0, sum(shown) filter (not new) > sum(engagements) filter (not new)
        from (select batch = ? as new, count(*) filter (engaged) as engagements, count(event) as typed,
            count(*) filter (event = 'impression') as shown from events group by new, timestamp::date)""",
        batch,
    )
    if days < _FEWEST_DAYS or found < _FEWEST_ROWS or end - start > 2 * _DAY:
        return None
    figures = f"{found:,} engagements in a day, where the busiest day so far had {usual:,}."
    if untyped and mostly_shown and found > 2 * usual:
        return f"Schema: it has no event types, so what was only shown would count too: {figures}"
    return f"Volume: it has {figures}" if found > _FLOOD * usual else None


@dataclass(frozen=True)
class _Rows:
    users: np.ndarray
    items: np.ndarray
    times: np.ndarray

    def __len__(self) -> int:
        return len(self.times)

    def take(self, rows: np.ndarray) -> "_Rows":
        return _Rows(self.users[rows], self.items[rows], self.times[rows])


Pattern = Callable[[_Rows, _Rows], np.ndarray]
"""From rows and the log before them, samples whose mean is 0 if the pattern is absent."""


def _drift(db: DuckDBPyConnection, batch: str, start: float, with_impressions: bool) -> str | None:
    """Measure each pattern on the batch, and on an equal stretch at the end of the log before it."""
    found = db.execute(
        f"""with wanted as (select user_id, item_id, epoch(timestamp) as time, batch = $batch as new from events
            where engaged or $shown and event = 'impression'),
        chosen as ((from wanted where new order by time, user_id, item_id limit {_MOST_ROWS})
            union all (from wanted where not new and time < $start
                order by time desc, user_id, item_id limit {_MOST_ROWS}))
        select dense_rank() over (order by user_id) - 1 as users, dense_rank() over (order by item_id) - 1 as items,
            time, new from chosen order by time, users, items""",
        {"batch": batch, "shown": with_impressions, "start": start},
    ).fetchnumpy()
    rows = _Rows(*(np.asarray(found[name]) for name in ("users", "items", "time")))
    new, log = rows.take(found["new"]), rows.take(~found["new"])
    if min(len(new), len(log)) < _FEWEST_ROWS or len(new) > 2 * len(log):
        return None
    end = log.times[-1]
    first = min(end - (new.times[-1] - start), log.times[-_FEWEST_ROWS])
    # After a gap in the log, items and users are less familiar. The usual stretch gets the same gap.
    usual, before = log.take(log.times >= first), log.take(log.times < first - (start - end))
    if len(before) < len(usual):
        return None
    for pattern, fault in _PATTERNS.items():
        now, then = pattern(new, log), pattern(usual, before)
        if min(len(now), len(then)) < (_FEWEST_TASTES if pattern is _taste else _FEWEST_SAMPLES):
            continue
        error = np.hypot(now.std() / np.sqrt(len(now)), then.std() / np.sqrt(len(then)))
        is_gone = now.mean() < (_LEFT / 10 if pattern in (_known_items, _known_users) else _LEFT) * then.mean()
        if is_gone and min(then.mean(), then.mean() - now.mean()) > _SURE * error:
            return f"Drift: {fault} ({now.mean():.3f}, where {then.mean():.3f} is usual)."
    return None


def _known_items(rows: _Rows, log: _Rows) -> np.ndarray:
    return np.isin(np.unique(rows.items), log.items).astype(float)


def _known_users(rows: _Rows, log: _Rows) -> np.ndarray:
    users = np.unique(rows.users)
    return np.isin(users if len(users) >= _FEWEST_ROWS else [], log.users).astype(float)


def _popularity(rows: _Rows, log: _Rows) -> np.ndarray:
    """Each known item's part in the covariance between its counts now and its counts of late."""
    return _covariances(rows, log, np.unique(log.items))


def _popularity_within(rows: _Rows, log: _Rows) -> np.ndarray:
    """The same among the batch's own items, which is all that shows if their ids were swapped among themselves."""
    return _covariances(rows, log, np.intersect1d(rows.items, log.items))


def _covariances(rows: _Rows, log: _Rows, known: np.ndarray) -> np.ndarray:
    if not len(known):
        return np.zeros(0)
    now, then = (
        np.log1p(np.bincount(items, minlength=known[-1] + 1)[known]) for items in (rows.items, log.items[-len(rows) :])
    )
    return np.asarray((now - now.mean()) * (then - then.mean()) / (now.std() * then.std() + 1e-9))


def _taste(rows: _Rows, log: _Rows) -> np.ndarray:
    """How much more alike a user's consecutive items are than with the item column shuffled."""
    return np.concatenate([_taste_of(rows.users % 2 == half, rows, log) for half in (0, 1)])


def _taste_of(tested: np.ndarray, rows: _Rows, log: _Rows) -> np.ndarray:
    """Likeness comes from the log and from the batch's other users, who cover its new items."""
    rng = np.random.default_rng(0)
    if not tested.any():
        return np.zeros(0)
    users, items = np.append(log.users, rows.users[~tested]), np.append(log.items, rows.items[~tested])
    rows, size = rows.take(tested), max(items.max(), rows.items.max()) + 1
    weights = (np.bincount(users)[users] * np.bincount(items)[items]) ** -0.5
    matrix = sparse.csr_array((weights, (users, items)), (users.max() + 1, size))
    vectors = rng.normal(size=(size, _WIDTH))
    for _ in range(4):  # towards the main singular vectors
        vectors = np.linalg.qr(matrix.T @ (matrix @ vectors))[0]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
    order = np.lexsort((rng.random(len(rows)), rows.times, rows.users))
    pairs = np.flatnonzero(np.diff(rows.users[order]) == 0)

    def likeness(ordered: np.ndarray) -> np.ndarray:
        return np.asarray((vectors[ordered[pairs]] * vectors[ordered[pairs + 1]]).sum(axis=1))

    # One sample a user, since a user's pairs are not independent.
    owners = np.unique(rows.users[order][pairs], return_inverse=True)[1]
    gains = likeness(rows.items[order]) - np.mean([likeness(rng.permutation(rows.items)) for _ in range(3)], axis=0)
    return np.bincount(owners, gains) / np.bincount(owners) if len(pairs) else gains


_PATTERNS: dict[Pattern, str] = {
    _known_items: "hardly any of its item ids were seen before",
    _known_users: "hardly any of its user ids were seen before",
    _popularity: "its popular items are unrelated to those before it, as if the item ids were scrambled",
    _popularity_within: "its items' counts are unrelated to those before it, as if their ids were scrambled",
    _taste: "each user's items are unrelated to each other, as if the item column were shuffled",
}
