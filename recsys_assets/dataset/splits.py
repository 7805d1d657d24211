"""Cutting a log in time, into what models learn from and windows of what users did next."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from recsys_assets import metrics
from recsys_assets.dataset.events import Events, Feedback
from recsys_assets.dataset.log import NO_TIME, Log
from recsys_assets.dataset.requests import Requests
from recsys_assets.errors import RecsysError
from recsys_assets.settings.models import SplitSettings

_FEWEST_USERS = 5
_FEW_USERS = 50
_LONGEST_WINDOW = 0.25  # as a fraction of the engagements
_LEAST_TRAINING = 0.5
_MID_VISIT = 1000  # requests


@dataclass(frozen=True)
class EvaluationSet:
    """Requests, and the items that each user went on to engage with."""

    requests: Requests
    targets: Feedback
    """Each item once, and none that the request's list must leave out."""

    @classmethod
    def of(cls, requests: Requests, later: Events) -> "EvaluationSet":
        """`later` has a row for each request. Requests that are left with no target are dropped."""
        wanted = later.feedback().positives()
        pairs = _pairs(wanted.owners, wanted.values)
        best_first = np.lexsort((-wanted.strengths, ~wanted.labelled))
        distinct = np.zeros(len(pairs), bool)
        distinct[best_first[np.unique(pairs[best_first], return_index=True)[1]]] = True
        listable = ~np.isin(pairs, _pairs(requests.excluded.owners, requests.excluded.values))
        return cls(requests, wanted)._with_targets(distinct & listable)

    def __len__(self) -> int:
        return len(self.requests)

    def take(self, rows: np.ndarray) -> "EvaluationSet":
        return EvaluationSet(self.requests.take(rows), self.targets.take(rows))

    def sample(self, most: int, rng: np.random.Generator) -> "EvaluationSet":
        return self if len(self) <= most else self.take(np.sort(rng.permutation(len(self))[:most]))

    def followed_by(self, other: "EvaluationSet") -> "EvaluationSet":
        own, more = self.requests, other.requests
        users, now = np.append(own.users, more.users), np.append(own.now, more.now)
        return EvaluationSet(
            Requests.of(own.events.stacked(more.events), users, now), self.targets.stacked(other.targets)
        )

    def labelled(self) -> "EvaluationSet":
        """With only the targets that lists aim at."""
        return self._with_targets(self.targets.labelled)

    def among(self, items: np.ndarray) -> "EvaluationSet":
        """With only the targets that a mask over the items allows."""
        return self._with_targets(items[self.targets.values])

    def quality(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each request's recall and NDCG for [requests, k] items."""
        hits = self.targets.contains(items)
        return metrics.recall(hits, self.targets.lengths), metrics.ndcg(hits, self.targets.lengths)

    def _with_targets(self, keep: np.ndarray) -> "EvaluationSet":
        narrowed = replace(self, targets=self.targets.where(keep))
        return narrowed.take(np.flatnonzero(narrowed.targets.lengths))


@dataclass(frozen=True)
class Dataset:
    """A log and its validation windows. A live dataset has none."""

    log: Log
    validation_start: int
    validation: EvaluationSet
    """For early stopping: `returning`, and requests in the middle of a visit."""
    returning: EvaluationSet
    """The users who returned in the first window."""
    cuts: list[int] = field(default_factory=list)
    """Where each window starts, oldest first. The last one ends with the log."""

    @cached_property
    def training(self) -> Log:
        """The log at the start of validation."""
        return self.log if self.validation_start >= self.log.end else self.log.events_before(self.validation_start)


def whole(log: Log) -> Dataset:
    nobody = log.requests(np.zeros(0, np.int32))
    nothing = EvaluationSet.of(nobody, nobody.events)
    return Dataset(log, log.end, nothing, nothing)


def with_validation(log: Log, settings: SplitSettings, seed: int, not_before: int = NO_TIME) -> Dataset:
    """Hold out the last few windows. They start no earlier than `not_before`, if that costs at most half of them."""
    cuts = [time_cut(log, settings)]
    while len(cuts) < settings.windows:
        earlier = _window_start(log.events_before(cuts[0]), settings)
        if earlier is None or log.share_before(np.array(earlier)) < _LEAST_TRAINING:
            break
        cuts.insert(0, earlier)
    kept, wanted = 1 - log.share_before(np.array([not_before, cuts[0]]))
    if cuts[0] < not_before < log.end and 2 * kept >= wanted:
        cuts = [not_before, *(cut for cut in cuts[1:] if cut > not_before)]
    first_window = log.events_before(cuts[1]) if len(cuts) > 1 else log
    returning = evaluation_set(first_window, cuts[0], settings, seed)
    visiting = mid_visit(first_window, cuts[0], _MID_VISIT, np.random.default_rng(seed))
    return Dataset(log, cuts[0], returning.followed_by(visiting), returning, cuts)


def evaluation_set(log: Log, cut: int, settings: SplitSettings, seed: int, *, repeats: bool = False) -> EvaluationSet:
    """One request at the cut for each user who returned after it."""
    events = log.events
    given = events.count_before(np.arange(len(events)), cut)
    if np.count_nonzero((given > 0) & (given < events.lengths)) < _FEW_USERS:
        # Where few users return, newcomers are asked too: the first half of their visit is given.
        given = np.where(given > 0, given, events.lengths // 2)
    users = np.flatnonzero((given > 0) & (given < events.lengths))
    return _asked_after(log, users, given[users], cut, repeats).sample(settings.most_users, np.random.default_rng(seed))


def mid_visit(log: Log, cut: int, most: int, rng: np.random.Generator, *, repeats: bool = False) -> EvaluationSet:
    """One request for each of some users, just after a random one of their events since the cut."""
    events = log.events
    before = events.count_before(np.arange(len(events)), cut)
    users = np.sort(rng.permutation(np.flatnonzero(events.lengths - before >= 2))[:most])
    return _asked_after(log, users, rng.integers(before[users] + 1, events.lengths[users]), cut, repeats)


def first_visit(log: Log, cut: int, most: int, rng: np.random.Generator, given: int = 0) -> EvaluationSet:
    """One request for each of some users who came after the cut, with their first `given` events."""
    events = log.events
    users = np.sort(
        rng.permutation(np.flatnonzero((events.first_times(cut - 1) >= cut) & (events.lengths > given)))[:most]
    )
    return _asked_after(log, users, np.full(len(users), given), cut, False)


def time_cut(log: Log, settings: SplitSettings) -> int:
    """The start of the shortest recent window with a usable number of users."""
    if (cut := _window_start(log, settings)) is not None:
        return cut
    histories = log.histories
    raise RecsysError(
        f"The log is too small to split into training, validation and test windows. Each held-out window, at most "
        f"a quarter of the log, needs {_FEWEST_USERS} users who engaged with two or more items, and events before it. "
        f"There are {len(histories.values):,} engagements by {np.count_nonzero(histories.lengths):,} users to cut it "
        "from. Add more events."
    )


def _window_start(log: Log, settings: SplitSettings) -> int | None:
    histories = log.histories
    if not len(histories.values):
        return None
    discoveries = histories.where(histories.firsts)
    first, last = discoveries.first_times(log.end), discoveries.last_times(log.end)
    for fraction in np.geomspace(0.002, _LONGEST_WINDOW, 60):
        cut = _whole_days(log, int(log.time_at(1 - fraction)), 2 * settings.share)
        returning = np.count_nonzero((first < cut) & (cut <= last))
        usable = returning + np.count_nonzero((first >= cut) & (discoveries.lengths >= 2))
        if returning >= settings.users or (fraction >= settings.share and usable >= _FEW_USERS and cut > log.clock[0]):
            return cut
    return cut if usable >= _FEWEST_USERS and cut > log.clock[0] else None


def _whole_days(log: Log, cut: int, longest: float) -> int:
    """Prefer a cut at a daily refresh: part of a day is not a fair sample."""
    refresh = int(log.last_refresh(np.array(cut)))
    return refresh if 1 - log.share_before(np.array(refresh)) <= longest else cut


def _asked_after(log: Log, users: np.ndarray, given: np.ndarray, cut: int, repeats: bool) -> EvaluationSet:
    """Each user's first `given` events are known, and the rest are targets."""
    events = log.events.take(users)
    is_later = events.places_from_end < (events.lengths - given)[events.owners]
    known = events.where(~is_later)
    requests = Requests.of(known, users, np.maximum(known.last_times(cut - 1) + 1, cut))
    return EvaluationSet.of(replace(requests, repeats=repeats), events.where(is_later))


def _pairs(rows: np.ndarray, items: np.ndarray) -> np.ndarray:
    return rows.astype(np.int64) << 32 | items
