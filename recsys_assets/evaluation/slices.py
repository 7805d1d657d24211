"""For whom and for what the lists work, and how much of the catalogue they show."""

from dataclasses import dataclass, replace

import numpy as np

from recsys_assets.dataset.log import Log
from recsys_assets.dataset.splits import EvaluationSet, first_visit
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
    def of(cls, name: str, held_out: EvaluationSet, lists: dict[str, np.ndarray]) -> "Slice":
        if len(held_out) < _FEWEST_USERS:
            return cls(name, len(held_out), {}, {})
        scores = {method: held_out.quality(items)[1] for method, items in lists.items()}
        return cls(name, len(held_out), {method: Estimate.of(own) for method, own in scores.items()}, gains_of(scores))


@dataclass(frozen=True)
class Spread:
    coverage: float
    """The fraction of the eligible items that stand in some list."""
    tail_share: float
    """The fraction of the places that go to the tail."""
    popularity_bias: float
    """The listed items' mean number of engagements, over that of the items which users chose. NaN if that is 0."""


def engagement_groups(held_out: EvaluationSet, lists: dict[str, np.ndarray]) -> list[Slice]:
    """Up to ten groups of about equal size by the length of the history. Users of one length stay together."""
    lengths, groups = held_out.requests.histories.lengths, []
    fractions = np.linspace(0, 1, np.clip(len(held_out) // _FEWEST_USERS, 1, _GROUPS), endpoint=False)
    labels = np.searchsorted(np.unique(np.sort(lengths)[(fractions * len(lengths)).astype(int)]), lengths, side="right")
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        low, high = lengths[rows].min(), lengths[rows].max()
        groups.append(_among(f"{low:,}" if low == high else f"{low:,} to {high:,}", held_out, lists, rows))
    return groups


def item_slices(past: Log, held_out: EvaluationSet, lists: dict[str, np.ndarray]) -> list[Slice]:
    """The same lists, against only those of a user's items that are of one kind."""
    eligible, found = past.eligible(past.end), []
    for name, kind in {"New items": past.popularity == 0, "Tail items": past.tail}.items():
        narrowed = replace(held_out, targets=held_out.targets.where((kind & eligible)[held_out.targets.values]))
        found.append(_among(name, narrowed, lists, np.flatnonzero(narrowed.targets.lengths)))
    return found


def new_users(log: Log, methods: Methods, seed: int) -> list[Slice]:
    """Those with no engagement before the cut: their first list, and the one that follows their first item."""
    first, second = (
        first_visit(log, methods.log.end, _MOST_NEWCOMERS, np.random.default_rng(seed), given) for given in (0, 1)
    )
    return [
        Slice.of("New users, first list", first, methods.first_lists(first.requests) if len(first) else {}),
        Slice.of("New users, after one item", second, methods.lists(second.requests) if len(second) else {}),
    ]


def spreads(past: Log, held_out: EvaluationSet, lists: dict[str, np.ndarray]) -> dict[str, Spread]:
    """Of the first places of each method's lists and, to compare them with, of the items that users chose."""
    eligible, tail, chosen = past.eligible(past.end), past.tail, held_out.targets.values
    usual = past.popularity[chosen].mean() or np.nan

    def spread(items: np.ndarray) -> Spread:
        coverage = eligible[np.unique(items)].sum() / eligible.sum()
        return Spread(float(coverage), float(tail[items].mean()), float(past.popularity[items].mean() / usual))

    shown = {method: items[:, :SHORT_K] for method, items in lists.items()} | {CHOSEN: chosen}
    listed = {name: items[items != UNKNOWN] for name, items in shown.items()}
    return {name: spread(items) for name, items in listed.items() if len(items) and eligible.any()}


def _among(name: str, held_out: EvaluationSet, lists: dict[str, np.ndarray], rows: np.ndarray) -> Slice:
    return Slice.of(name, held_out.take(rows), {method: items[rows] for method, items in lists.items()})
