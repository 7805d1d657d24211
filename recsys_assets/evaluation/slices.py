"""For whom and for what the lists work, and how much of the catalogue they show."""

from dataclasses import dataclass, replace

import numpy as np

from recsys_assets.dataset.log import Log, Queries
from recsys_assets.dataset.splits import Cases
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.evaluation.methods import Methods, gains_of, strongest_rival
from recsys_assets.evaluation.scores import SHORT_K, Estimate

CHOSEN = "What users chose"

_GROUPS = 10
_FEWEST_USERS = 5
_MOST_NEWCOMERS = 400


@dataclass(frozen=True)
class Slice:
    name: str
    users: int
    ndcg: dict[str, Estimate]
    """By method. Empty if the users are too few."""
    gains: dict[str, Estimate]
    """The final lists' over each baseline, paired by user."""

    @property
    def best_baseline(self) -> str:
        return strongest_rival(self.gains)

    @classmethod
    def of(cls, name: str, cases: Cases, lists: dict[str, np.ndarray]) -> "Slice":
        if len(cases) < _FEWEST_USERS:
            return cls(name, len(cases), {}, {})
        scores = {method: cases.quality(items)[1] for method, items in lists.items()}
        return cls(name, len(cases), {method: Estimate.of(own) for method, own in scores.items()}, gains_of(scores))


@dataclass(frozen=True)
class Spread:
    coverage: float
    """The share of the eligible items that stand in some list."""
    tail_share: float
    """The share of the places that go to the tail."""
    popularity_bias: float
    """The listed items' mean number of engagements, over that of the items which users chose. NaN if that is 0."""


def engagement_groups(cases: Cases, lists: dict[str, np.ndarray]) -> list[Slice]:
    """Ten groups of equal size by the length of the history, or fewer for few users."""
    lengths, groups = cases.queries.histories.lengths, []
    for rows in np.array_split(np.argsort(lengths, kind="stable"), np.clip(len(cases) // _FEWEST_USERS, 1, _GROUPS)):
        low, high = lengths[rows[[0, -1]]]
        groups.append(_among(f"{low:,}" if low == high else f"{low:,} to {high:,}", cases, lists, rows))
    return groups


def item_slices(past: Log, cases: Cases, lists: dict[str, np.ndarray]) -> list[Slice]:
    """The same lists, against only those of a user's items that are of one kind."""
    found, eligible = [], past.eligible(past.end)
    for name, kind in {"New items": past.popularity == 0, "Tail items": _tail(past)}.items():
        narrowed = replace(cases, truth=cases.truth.where((kind & eligible)[cases.truth.values]))
        found.append(_among(name, narrowed, lists, np.flatnonzero(narrowed.truth.lengths)))
    return found


def new_users(log: Log, methods: Methods, seed: int) -> list[Slice]:
    """Those with no engagement before the cut: their first list, and the one that follows their first item."""
    cut = methods.log.end
    arrived = np.flatnonzero((log.histories.lengths > 0) & (methods.log.histories.lengths == 0))
    users = np.random.default_rng(seed).permutation(arrived)[:_MOST_NEWCOMERS]
    visits = log.histories.take(users)
    places = np.arange(len(visits.values)) - visits.offsets[visits.owners]

    def after(count: int) -> Cases:
        given, truth = visits.where(places < count), visits.where(places >= count)
        queries = Queries(given, users, given.last_times(cut - 1) + 1)
        return Cases(queries, truth, np.ones(len(users), bool)).take(np.flatnonzero(truth.lengths))

    first, second = after(0), after(1)
    return [
        Slice.of("New users, first list", first, methods.first_lists(first.queries)),
        Slice.of("New users, after one item", second, methods.lists(second.queries)),
    ]


def spreads(past: Log, cases: Cases, lists: dict[str, np.ndarray]) -> dict[str, Spread]:
    """Of the first places of each method's lists and, to compare them with, of the items that users chose."""
    eligible, tail, chosen = past.eligible(past.end), _tail(past), cases.truth.values
    usual = past.popularity[chosen].mean() or np.nan

    def spread(items: np.ndarray) -> Spread:
        coverage = eligible[np.unique(items)].sum() / eligible.sum()
        return Spread(float(coverage), float(tail[items].mean()), float(past.popularity[items].mean() / usual))

    shown = {method: items[:, :SHORT_K] for method, items in lists.items()} | {CHOSEN: chosen}
    listed = {name: items[items != UNKNOWN] for name, items in shown.items()}
    return {name: spread(items) for name, items in listed.items() if len(items) and eligible.any()}


def _tail(past: Log) -> np.ndarray:
    """All but the fewest items that have half of the engagements."""
    order = np.argsort(-past.popularity, kind="stable")
    totals, tail = np.cumsum(past.popularity[order]), np.ones(len(order), bool)
    tail[order[: np.searchsorted(totals, totals[-1] / 2) + 1]] = False
    return tail


def _among(name: str, cases: Cases, lists: dict[str, np.ndarray], rows: np.ndarray) -> Slice:
    return Slice.of(name, cases.take(rows), {method: items[rows] for method, items in lists.items()})
