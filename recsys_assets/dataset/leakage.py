"""Telling which columns of items or users were computed from the log.

Each column is compared, by ranks and on a sample of ids, with what the log says of each id. It leaks if

- it orders the ids as a total, a mean or a last time of the log does;
- it tells later activity beyond earlier activity far better than static columns do;
- between two loads it changed where there were events; or
- it repeats something that the user engaged with.

A name only sets how much evidence that takes: little for `total_sales`, and an exact match for `price`.
"""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
from duckdb import DuckDBPyConnection
from scipy import stats

Entity = Literal["item", "user"]

_MOST_IDS = 20_000
_FEWEST_IDS = 20
_MOST_LEVELS = 12  # a flag or a tier has no more
_SIGNIFICANCE = 5e-4
_CUTS = (0.5, 0.8, 0.95)  # fractions of the events that count as earlier
_EVENT_TYPES = 6
# On MovieLens and Online Retail, honest columns reach an agreement of 0.53 (a genre) and a foresight of 0.39 (the
# year). Revenue reaches 0.93 and 0.59.
_AGREEMENT = 0.7
_FORESIGHT = 0.45
_CHANGE = 0.5
_SUSPECT_AGREEMENT = 0.2
_EXACT = 0.98

_SUSPECT = re.compile(
    r"\b(sales?|sold|best ?sell\w*|popular\w*|trend\w*|hot|top|rank\w*|ratings?|stars|reviews?|votes?|scores?|likes|"
    r"views|clicks|ctr|downloads|installs|plays|orders|purchases|visits|sessions|revenue|spen[dt]|[cl]ltv|ltv|clv|"
    r"bought|purchased|qty|gmv|turnover|ytd|impressions|wishlist\w*|listeners|followers|subscribers|owners|"
    r"lifetime|churn\w*|total|count|num|avg|average|mean|last|latest|recen\w+|frequency|favou?rite|most)\b"
)
_STATIC = re.compile(
    r"\b(brand|price|colou?r|size|material|author|artist|publisher|developer|manufacturer|year|language|genre|"
    r"category|age|birth\w*|gender|sex|country|region|city|zip|occupation|device|platform)\b"
)
# Static, although one of their words is suspect.
_STATIC_PHRASE = re.compile(
    r"\b(sales? price|(age|content|maturity|mpaa|esrb|energy) rating|(page|word|thread|track|episode|piece) count|"
    r"(num|total) (pages|episodes|tracks|seasons|rooms))\b"
)
# A date, a number, or the one number in a text such as "1,234 sold".
_NUMBER = r"""coalesce(try_cast(value as double), epoch(try_cast(value as timestamp)),
    try_cast(replace(regexp_extract(value, '^\D*?(-?\d[\d,]*\.?\d*)\D*$', 1), ',', '') as double))"""


@dataclass(frozen=True)
class _Column:
    """Numbers, with NaN where there is none, or levels that have no order of their own."""

    values: np.ndarray
    is_levels: bool = False


@dataclass(frozen=True)
class _Link:
    """How a column goes with one figure of the log. Both are 0 where that could be chance."""

    correlation: float = 0.0
    agreement: float = 0.0
    """The correlation as a fraction of the highest that their ties allow, so that a flag can reach 1 too."""


def leaking_columns(db: DuckDBPyConnection, kind: Entity) -> dict[str, str]:
    """Each column that past rows must not read, and why."""
    names = db.sql(f"select distinct unnest(map_keys(features)) from {kind}s order by 1").fetchall()
    if not names:
        return {}
    db.execute(f"""
        create or replace temp table leakage_sample as
        select {kind}_id as id, features from {kind}s
        order by id in (select {kind}_id from events where {kind}_id is not null) desc, hash(id) limit {_MOST_IDS}""")
    activity = _activity(db, kind)
    priced = sorted((name for (name,) in names if kind == "item" and "price" in _words(name).split()), key=len)
    prices = [one.values for name in priced for one in _readings(db, name, with_presence=False) if not one.is_levels]
    price = max(prices, key=lambda values: np.isfinite(values).sum(), default=None)
    reasons = {name: _reason(db, kind, name, activity, price) for (name,) in names}
    db.execute("drop table leakage_sample")
    return {name: reason for name, reason in reasons.items() if reason}


def has_changes(db: DuckDBPyConnection, kind: Entity) -> bool:
    """Whether there is a record of what each load changed. Tables given in memory have none."""
    return (f"{kind}_changes",) in db.sql("show tables").fetchall()


def _words(name: str) -> str:
    return re.sub(r"[\W_\d]+|(?<=[a-z])(?=[A-Z])", " ", name).lower()


def _reason(
    db: DuckDBPyConnection, kind: Entity, name: str, activity: dict[str, np.ndarray], price: np.ndarray | None
) -> str | None:
    words = _words(name)
    is_suspect = bool(_SUSPECT.search(_STATIC_PHRASE.sub("", words)))
    is_static = not is_suspect and bool(_STATIC.search(words) or _STATIC_PHRASE.search(words))
    if is_suspect and np.count_nonzero(activity["events"]) < _FEWEST_IDS:
        return "its name suggests that it comes from the log"
    figures = {figure: values for figure, values in activity.items() if not figure.startswith(("first", "earlier"))}

    for column in _readings(db, name, with_presence=not is_static):
        links = {figure: _link(column, values) for figure, values in figures.items()}
        closest = max(links, key=lambda figure: links[figure].agreement)
        agreement, follows = links[closest].agreement, f"it follows the {kind}'s {closest}"
        if is_static:
            # A cause of the counts misses their noise, so it fits the earlier half almost as well as the whole.
            earlier = _link(column, activity[f"earlier {_CUTS[0]}"]).agreement
            if agreement >= _EXACT and 1 - agreement < (1 - earlier) / 10:
                return follows
        elif is_suspect:
            if agreement >= _SUSPECT_AGREEMENT:
                return follows
        # A release or sign-up date goes with later activity too, but more with the first event.
        elif _link(column, activity["first event"]).correlation < max(link.correlation for link in links.values()):
            if agreement >= _AGREEMENT:
                return follows
            # Where prices differ more than sales do, revenue hardly goes with the sales until the price is held fixed.
            if price is not None and _link(column, activity["engagements"], given=price).correlation >= _AGREEMENT:
                return "it follows the item's engagements at a given price"
            if _foresight(column, activity) >= _FORESIGHT:
                return f"it foretells the {kind}'s later events"
    if is_static:
        return None
    if has_changes(db, kind) and _change_with_events(db, kind, name) >= _CHANGE:
        return f"it changes from load to load with the {kind}'s events"
    if kind == "user" and _echoes_history(db, name):
        return "it repeats what the user engaged with"
    return None


def _activity(db: DuckDBPyConnection, kind: Entity) -> dict[str, np.ndarray]:
    """Figures of the log for each sampled id."""
    other = "user" if kind == "item" else "item"
    types = (
        f"select event from events where event is not null group by 1 order by count(*) desc, 1 limit {_EVENT_TYPES}"
    )
    figures = {
        "events": "count(events.engaged)",
        "engagements": "count(*) filter (engaged)",
        f"number of {other}s": f"count(distinct {other}_id) filter (engaged)",
        "quantities": "coalesce(sum(weight), 0)",
        "rate of engagement": "avg(engaged::int)",
        "mean rating": "avg(rating)",
        "last event": "max(time)",
        "first event": "min(time)",
    }
    parameters: list[object] = []
    for (event,) in db.sql(types).fetchall():
        figures[f"{event} events"] = "count(*) filter (event = ?)"
        parameters.append(event)
    # A log without times is split at random, as the dataset's is.
    time = "coalesce(epoch(timestamp), hash(user_id, item_id))"
    [(cuts,)] = db.sql(f"""
        select quantile_disc(time, {list(_CUTS)})
        from (select {time} as time from events where engaged order by hash(user_id, item_id, timestamp) limit 100000)
        """).fetchall()
    for fraction, cut in zip(_CUTS, cuts or [0] * len(_CUTS), strict=True):
        figures[f"earlier {fraction}"] = f"count(*) filter (engaged and time < {cut!r})"
        figures[_later(fraction)] = f"count(*) filter (engaged and time >= {cut!r})"
    found = db.execute(
        f"""select {", ".join(f"({sql})::double" for sql in figures.values())}
        from leakage_sample left join (select *, {time} as time from events) events on id = {kind}_id
        group by id order by id""",
        parameters,
    ).fetchall()
    return dict(zip(figures, np.array(found, float).T, strict=True))


def _later(fraction: float) -> str:
    return f"engagements in the last {1 - fraction:.0%} of the log"


def _readings(db: DuckDBPyConnection, name: str, with_presence: bool) -> list[_Column]:
    """The ways to read a column. Even whether it has a value can leak, as with the rating of an item never rated."""
    found = db.execute(
        f"""select dense_rank() over (order by value) - 1, value is not null, {_NUMBER}
        from (select id, features[?] as value from leakage_sample) order by id""",
        [name],
    ).fetchall()
    levels, is_present, numbers = np.array(found, float).T
    readings = [_Column(is_present, is_levels=True)] if with_presence else []
    if levels.max() < _MOST_LEVELS:
        readings.append(_Column(levels, is_levels=True))
    if np.isfinite(numbers).sum() >= 0.9 * is_present.sum():
        readings.append(_Column(numbers))
    return readings


def _link(column: _Column, figure: np.ndarray, given: np.ndarray | None = None) -> _Link:
    """Spearman's correlation, or the partial one with `given` held fixed. Levels go in the order that fits best."""
    rows = np.isfinite(column.values) & np.isfinite(figure) & (given is None or np.isfinite(given))
    if rows.sum() < _FEWEST_IDS:
        return _Link()

    def ranks(values: np.ndarray) -> np.ndarray:
        centred = stats.rankdata(values) - (len(values) + 1) / 2
        if given is not None:
            powers = np.vander(stats.rankdata(given[rows]) / len(values), 4)
            centred -= powers @ np.linalg.lstsq(powers, centred)[0]
        return np.asarray(centred)

    values, target, freedom = column.values[rows], ranks(figure[rows]), 1
    if column.is_levels:
        levels = np.unique(values, return_inverse=True)[1]
        values, freedom = (np.bincount(levels, target) / np.bincount(levels))[levels], levels.max()
    own = ranks(values)
    if min(np.linalg.norm(own), np.linalg.norm(target)) < 1e-3:  # one of them is constant
        return _Link()
    product = own @ target
    correlation = abs(product) / (np.linalg.norm(own) * np.linalg.norm(target))
    if stats.chi2.sf(len(own) * correlation**2, freedom) > _SIGNIFICANCE:
        return _Link()
    highest = np.sort(np.sign(product) * own) @ np.sort(target)
    return _Link(float(correlation), float(abs(product) / highest))


def _foresight(column: _Column, activity: dict[str, np.ndarray]) -> float:
    """What the column tells of later engagements beyond the earlier ones, among ids that had some."""
    links = []
    for fraction in _CUTS:
        earlier = activity[f"earlier {fraction}"]
        links.append(_link(column, np.where(earlier > 0, activity[_later(fraction)], np.nan), given=earlier))
    return max(link.correlation for link in links)


def _change_with_events(db: DuckDBPyConnection, kind: Entity, name: str) -> float:
    """How the column's latest change goes with the events since the load before."""
    changes = f"{kind}_changes where name = $name and since is not null"
    latest = db.execute(
        f"select number, since, log_end from {changes} order by number desc limit 1", {"name": name}
    ).fetchall()
    if not latest:
        return 0.0
    found = db.execute(
        f"""select changed.id is not null,
            if(changed.id is null, 0, abs(try_cast(value as double) - try_cast(previous as double))),
            coalesce(events, 0)
        from leakage_sample
        left join (select {kind}_id as id, previous, value from {changes} and number = $number) changed using (id)
        left join (select {kind}_id as id, count(*) as events from events
            where engaged and timestamp > $since and timestamp <= $until group by id) using (id)""",
        dict(zip(("name", "number", "since", "until"), (name, *latest[0]), strict=True)),
    ).fetchall()
    has_changed, amount, events = np.array(found, float).T
    return max(_link(_Column(change), events).agreement for change in (has_changed, amount))


def _echoes_history(db: DuckDBPyConnection, name: str) -> bool:
    """Whether a user's value is nearly always an item, category or attribute of their own events, and another's not."""
    [(users, own, others)] = db.execute(
        """with named as (
            select id, value, lead(value) over (order by hash(id)) as others
            from (select id, features[?] as value from leakage_sample order by hash(id) limit 1000)
            where value is not null),
        echoes as (
            select bool_or(list_contains(words, value)) as own, bool_or(list_contains(words, others)) as others
            from named join events on id = user_id left join items using (item_id),
                (select list_concat([item_id], categories, map_values(items.features)) as words)
            where engaged group by id)
        select count(*), avg(own::int), avg(others::int) from echoes""",
        [name],
    ).fetchall()
    return bool(users >= _FEWEST_IDS and own >= _EXACT and others < 0.9)
