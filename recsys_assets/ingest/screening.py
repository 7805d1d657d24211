"""Checks on the volume and drift of a batch of events.

Each compares the batch's new rows with the log before them, and stays silent unless the difference is gross and
sure. Volume alone is no fault: a flood is held only if its rows are copies, come from a few users, or have lost the
log's patterns. So a back-fill, a sale, and a relaunch that comes with its catalogue all pass.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection
from scipy import sparse

from recsys_assets.ingest.sql import one_row, one_value
from recsys_assets.settings.input import Kind

UNKNOWN_IDS = "ids were seen before"
"""In the reason for a batch that a catalogue or a user file could let in."""

_DAY = 86_400
_FEWEST_ROWS = 300
_MOST_ROWS = 400_000  # of the batch, and of the log before it
_FEWEST_SAMPLES = 30
_FEWEST_TASTES = 100  # fewer users often follow one event, such as a contest, and so are not independent
_FEWEST_DAYS = 5
_FLOOD = 10  # times the busiest day
_BUSY = 1.5  # times the busiest day, above which there may be a sale
_LEFT = 0.3  # of a pattern's usual strength
_SURE = 3  # standard errors
_LISTED = 0.8  # of a batch's ids, for a catalogue to vouch for them
_PROMOTED = 3  # times an item's usual share of the engagements, or the average item's if that is more
_DIMENSION = 24
_SHUFFLED = "each user's items are unrelated to each other, as if the item column were shuffled"

Listed = Callable[[Kind], pa.Table]


def fault_of(db: DuckDBPyConnection, batch: str, listed: Listed) -> str | None:
    """Why the batch, whose rows are in `events` but not committed, looks broken. It quotes no value of a row."""
    start, end, shown = one_row(
        db,
        """select epoch(min(timestamp)), epoch(max(timestamp)), bool_or(event = 'impression')
        from events where batch = ?""",
        batch,
    )
    days, usual, found, untyped, mostly_shown = one_row(
        db,
        """select count(*) filter (not new), max(engagements) filter (not new), max(engagements) filter (new),
            sum(typed) filter (new) = 0, sum(shown) filter (not new) > sum(engagements) filter (not new)
        from (select batch = ? as new, count(*) filter (engaged) as engagements, count(event) as typed,
            count(*) filter (event = 'impression') as shown from events group by new, timestamp::date)""",
        batch,
    )
    if start is None or not days or not found:
        return None
    # Too few rows do no harm, since loading only adds. Nor is a file of many days a flood: it is a fuller export.
    is_comparable = days >= _FEWEST_DAYS and found >= _FEWEST_ROWS and end - start <= 2 * _DAY
    is_flood = is_comparable and found > _FLOOD * usual
    figures = f"{found:,} engagements in a day, where the busiest day so far had {usual:,}"
    if is_comparable and untyped and mostly_shown and found > 2 * usual:
        return f"Schema: it has no event types, so what was only shown would count too: {figures}."
    if is_flood and (fault := _copies(db, batch) or _anonymous_copies(db, batch) or _few_users(db, batch)):
        return f"Volume: it has {figures}, and {fault}."
    if _has_lost_users(db, batch):
        return "Schema: nearly all its rows have no user or the same one, unlike those of any batch before."
    fault = _drift(db, batch, start, bool(shown), listed, is_flood=is_flood, is_busy=found > _BUSY * usual)
    return fault and (f"Volume: it has {figures}, and {fault}." if is_flood else f"Drift: {fault}.")


def _copies(db: DuckDBPyConnection, batch: str) -> str | None:
    """Rows sent again at other times bring no new pair of user and item. Under other user ids, no visit is unique."""
    now, then = one_row(
        db,
        """select sum((not in_log)::int) / sum(in_batch), sum(in_log::int) / sum(total - in_batch)
        from (select count(*) as total, count(*) filter (batch = ?) as in_batch, total > in_batch as in_log
            from events where engaged and user_id is not null group by user_id, item_id)""",
        batch,
    )
    if now is not None and then is not None and now < 1.5 / _FLOOD * then:
        return "nearly all repeat a user's earlier rows, as if they were duplicated"
    visits, unique, sets, unique_sets = one_row(
        db,
        """select count(*), count(*) filter (users = 1),
            count(*) filter (time is null), count(*) filter (time is null and users = 1)
        from (select time, count(*) as users from (
                select sum(distinct hash(item_id)) as items,
                    if(count(distinct item_id) = 1, min(timestamp), null) as time
                from events where batch = ? and engaged and user_id is not null group by user_id)
            group by items, time)""",
        batch,
    )
    # If the copies have other times too, only the visits with several items show it.
    if any(total >= _FEWEST_SAMPLES and once < total / 20 for total, once in ((visits, unique), (sets, unique_sets))):
        return "its users are copies of each other, as if the rows were duplicated under other ids"
    return None


def _anonymous_copies(db: DuckDBPyConnection, batch: str) -> str | None:
    """Identical rows with no user are all kept, but real ones seldom share a second and an item."""
    rows, different, has_seconds = one_row(
        db,
        """select count(*), count(distinct (user_id, item_id, timestamp)), count(distinct second(timestamp)) > 1
        from events where batch = ? and engaged""",
        batch,
    )
    is_copied = has_seconds and different < 1.5 / _FLOOD * rows
    return "nearly all have the item and time of another row, as if they were duplicated" if is_copied else None


def _has_lost_users(db: DuckDBPyConnection, batch: str) -> bool:
    """Once such a batch is in the log, as a daily file of guests would be, the next ones pass."""
    found = db.execute(f"""
        select batch from (select batch, count(*) as rows from events group by batch, user_id)
        group by batch having sum(rows) >= {_FEWEST_ROWS} and max(rows) > 0.95 * sum(rows)""").fetchall()
    return found == [(batch,)]


def _few_users(db: DuckDBPyConnection, batch: str) -> str | None:
    share = one_value(
        db,
        f"""with daily as (select batch = ? as new, count(*) as engagements from events
            where engaged and user_id is not null group by new, user_id, timestamp::date)
        select sum(engagements) filter (engagements > {_FLOOD} * most) / sum(engagements)
        from daily, (select max(engagements) as most from daily where not new) where new""",
        batch,
    )
    return "most come from users far busier than any before, as if they were bots" if (share or 0) > 0.5 else None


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


def _drift(
    db: DuckDBPyConnection,
    batch: str,
    start: float,
    with_impressions: bool,
    listed: Listed,
    *,
    is_flood: bool,
    is_busy: bool,
) -> str | None:
    """Measure each pattern on the batch, and on an equal window at the end of the log before it."""
    new, log = _sample(db, batch, start, with_impressions)
    if min(len(new), len(log)) < _FEWEST_ROWS or (len(new) > 2 * len(log) and not is_flood):
        return None
    end = log.times[-1]
    first = min(end - (new.times[-1] - start), log.times[-_FEWEST_ROWS])
    # After a gap in the log, items and users are less familiar. The usual window gets the same gap.
    usual, before = log.take(log.times >= first), log.take(log.times < first - (start - end))
    if len(before) < len(usual):
        return None

    def lost(pattern: Pattern, left: float = _LEFT, fewest: int = _FEWEST_SAMPLES) -> str | None:
        return _lost(pattern(new, log), pattern(usual, before), left, fewest)

    unknown_items = lost(_known_items, _LEFT / 10)
    if unknown_items or np.isin(new.items, log.items).mean() < np.isin(usual.items, before.items).mean() / 2:
        # A relaunch or a new market. The log says nothing of its items, so only its own coherence can be judged.
        if _is_listed(db, batch, "items", listed):
            nothing = log.take(np.zeros(0, int))
            by_day = _by_day(log.take(np.arange(len(log))[-len(new) :]))
            figures = _lost(_taste(_by_day(new), nothing), _taste(by_day, nothing), _LEFT, _FEWEST_TASTES)
            return figures and f"{_SHUFFLED} {figures}"
        if unknown_items:
            return f"hardly any of its item {UNKNOWN_IDS}, and the catalogue doesn't list them {unknown_items}"

    # A crowd of newcomers hides the regular users, but they are still there.
    has_regulars = _known_users(new, log).sum() >= _LEFT * _known_users(usual, before).sum() > 0
    if not has_regulars and (figures := lost(_known_users, _LEFT / 10)):
        if not _is_listed(db, batch, "users", listed):
            return f"hardly any of its user {UNKNOWN_IDS}, and no user file lists them {figures}"
    else:  # a new market may have its own favourites
        new = _without_promotions(new, log) if is_busy else new
        if len(new) < _FEWEST_ROWS:
            return None
        # Another market's rows may fill the end of the log. Then the order among the batch's own items still holds.
        within = _popularity_within(new, log)
        keeps_order = len(within) >= _FEWEST_SAMPLES and within.mean() > max(_LEFT, _SURE * _error(within))
        if not keeps_order and (figures := lost(_popularity) or lost(_popularity_within)):
            return f"its popular items are unrelated to those before it, as if the item ids were scrambled {figures}"
    figures = lost(_taste, fewest=_FEWEST_TASTES)
    return figures and f"{_SHUFFLED} {figures}"


def _sample(db: DuckDBPyConnection, batch: str, start: float, with_impressions: bool) -> tuple[_Rows, _Rows]:
    """The start of the batch, and the end of the log before it."""
    found = db.execute(
        f"""with wanted as (select user_id, item_id, epoch(timestamp) as time, batch = $batch as new from events
            where user_id is not null and (engaged or $shown and event = 'impression')),
        chosen as ((from wanted where new order by time, user_id, item_id limit {_MOST_ROWS})
            union all (from wanted where not new and time < $start
                order by time desc, user_id, item_id limit {_MOST_ROWS}))
        select dense_rank() over (order by user_id) - 1 as users, dense_rank() over (order by item_id) - 1 as items,
            time, new from chosen order by time, users, items""",
        {"batch": batch, "shown": with_impressions, "start": start},
    ).fetchnumpy()
    rows = _Rows(*(np.asarray(found[name]) for name in ("users", "items", "time")))
    return rows.take(found["new"]), rows.take(~found["new"])


def _lost(now: np.ndarray, then: np.ndarray, left: float, fewest: int) -> str | None:
    """The figures, if a pattern was surely there and is both mostly and surely gone."""
    if min(len(now), len(then)) < fewest:
        return None
    is_sure = min(then.mean(), then.mean() - now.mean()) > _SURE * np.hypot(_error(now), _error(then))
    is_gone = now.mean() < left * then.mean()
    return f"({now.mean():.3f}, where {then.mean():.3f} is usual)" if is_gone and is_sure else None


def _error(samples: np.ndarray) -> float:
    return float(samples.std() / np.sqrt(len(samples)))


def _is_listed(db: DuckDBPyConnection, batch: str, kind: Kind, listed: Listed) -> bool:
    key = f"{kind.removesuffix('s')}_id"
    db.register("listed_ids", listed(kind))
    share = one_value(
        db,
        f"""select avg((id in (select id from listed_ids where id is not null))::int)
        from (select {key} as id from events where id is not null group by id having bool_and(batch = ?))""",
        batch,
    )
    db.unregister("listed_ids")
    return (share or 0) >= _LISTED


def _by_day(rows: _Rows) -> _Rows:
    """Each user as another on each day, so that a long window is no easier to learn from than one day."""
    visits = np.unique(np.column_stack([rows.times // _DAY, rows.users]), axis=0, return_inverse=True)[1]
    return _Rows(visits, rows.items, rows.times)


def _without_promotions(rows: _Rows, log: _Rows) -> _Rows:
    """A sale may put a few items in everyone's basket, whatever their taste or the items' past."""
    size = max(rows.items.max(), log.items.max()) + 1
    now, then = (np.bincount(side.items, minlength=size) / len(side) for side in (rows, log))
    average = 1 / np.count_nonzero(then)
    rest = rows.take((now <= _PROMOTED * np.maximum(then, average))[rows.items])
    # Where the biggest promotions are most of the day, they hide the smaller ones.
    return _without_promotions(rest, log) if 0 < len(rest) < len(rows) / 2 else rest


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
    """With the end of the log or with all of it, whichever agrees more, since the end may be a sale."""
    if not len(known):
        return np.zeros(0)

    def standardised(items: np.ndarray) -> np.ndarray:
        counts = np.log1p(np.bincount(items, minlength=known[-1] + 1)[known])
        return np.asarray((counts - counts.mean()) / (counts.std() + 1e-9))

    now = standardised(rows.items)
    return max((now * standardised(items) for items in (log.items[-len(rows) :], log.items)), key=np.ndarray.mean)


def _taste(rows: _Rows, log: _Rows) -> np.ndarray:
    """How much more alike a user's consecutive items are than with the item column shuffled."""
    return np.concatenate([_taste_of(rows.users % 2 == half, rows, log) for half in (0, 1)])


def _taste_of(tested: np.ndarray, rows: _Rows, log: _Rows) -> np.ndarray:
    """Similarity comes from the log and from the batch's other users, who cover its new items."""
    rng = np.random.default_rng(0)
    if not tested.any():
        return np.zeros(0)
    users, items = np.append(log.users, rows.users[~tested]), np.append(log.items, rows.items[~tested])
    rows, size = rows.take(tested), max(items.max(), rows.items.max()) + 1
    weights = (np.bincount(users)[users] * np.bincount(items)[items]) ** -0.5
    matrix = sparse.csr_array((weights, (users, items)), (users.max() + 1, size))
    vectors = rng.normal(size=(size, _DIMENSION))
    for _ in range(4):  # towards the main singular vectors
        vectors = np.linalg.qr(matrix.T @ (matrix @ vectors))[0]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
    order = np.lexsort((rng.random(len(rows)), rows.times, rows.users))
    pairs = np.flatnonzero(np.diff(rows.users[order]) == 0)

    def similarity(ordered: np.ndarray) -> np.ndarray:
        return np.asarray((vectors[ordered[pairs]] * vectors[ordered[pairs + 1]]).sum(axis=1))

    # One sample a user, since a user's pairs are not independent.
    owners = np.unique(rows.users[order][pairs], return_inverse=True)[1]
    gains = similarity(rows.items[order]) - np.mean([similarity(rng.permutation(rows.items)) for _ in range(3)], axis=0)
    return np.bincount(owners, gains) / np.bincount(owners) if len(pairs) else gains
