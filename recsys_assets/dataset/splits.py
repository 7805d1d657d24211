"""Cutting a log into what is learnt from and what is asked."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recsys_assets import metrics
from recsys_assets.dataset.log import Log, Queries
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.errors import RecsysError
from recsys_assets.settings.models import SplitSettings

_FEWEST_USERS = 5
_FEW_USERS = 50
_LONGEST_SHARE = 0.25


@dataclass(frozen=True)
class Cases:
    """Questions with known answers."""

    queries: Queries
    truth: Sequences
    after_cut: np.ndarray
    """True where the truth comes after the time cut; false where it is the end of an earlier visit."""

    def __len__(self) -> int:
        return len(self.queries)

    def take(self, rows: np.ndarray) -> "Cases":
        return Cases(self.queries.take(rows), self.truth.take(rows), self.after_cut[rows])

    def quality(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each case's recall and NDCG for [cases, k] items."""
        hits = self.truth.contains(items)
        return metrics.recall(hits, self.truth.lengths), metrics.ndcg(hits, self.truth.lengths)

    @property
    def weights(self) -> np.ndarray:
        """Both kinds of case count equally, however many there are of each. The mean is 1."""
        weights = 1 / np.bincount(self.after_cut)[self.after_cut.astype(int)]
        return (weights / weights.mean()).astype(np.float32)


@dataclass(frozen=True)
class Dataset:
    """A log and its validation cases. A live dataset has none."""

    log: Log
    validation_start: int
    withheld: np.ndarray
    """Beside `log.histories.values`: earlier engagements that are a validation case's truth."""
    validation: Cases

    @cached_property
    def training(self) -> Log:
        """The log at the start of validation. Impressions are too many to copy: their readers go by its `end`."""
        histories = self.log.histories
        kept = histories.where(~self.withheld & (histories.times < self.validation_start))
        return replace(self.log, histories=kept, end=self.validation_start)


def whole(log: Log) -> Dataset:
    nothing = np.zeros(len(log.histories.values), bool)
    return Dataset(log, log.end, nothing, _cases(log, np.zeros(0, np.int32), nothing, log.end))


def with_validation(log: Log, settings: SplitSettings, seed: int) -> Dataset:
    """Hold out the last stretch and, for some users who aren't in it, the last tenth of their history.

    The stretch shows what returning users want now. It says nothing of those who stay away, and they need lists too.
    """
    start = time_cut(log, settings)
    histories, rng = log.histories, np.random.default_rng(seed)
    asked, truth = _after(log, start, settings, rng)
    away = np.flatnonzero((histories.lengths >= 2) & (histories.last_times(start) < start))
    # The same users from day to day, so that a model which continues has not learnt their answers, and needn't now.
    names = log.users.names(away)
    draws = [hashlib.blake2b(f"{seed} {name}".encode(), digest_size=8).digest() for name in names]
    away = away[np.argsort(np.frombuffer(b"".join(draws), "<u8"))[: min(len(away) // 2, settings.most_users)]]
    tenth = np.zeros(len(histories), int)
    tenth[away] = -(-histories.lengths[away] // 10)
    withheld = histories.places_from_end < tenth[histories.owners]
    return Dataset(log, start, withheld, _cases(log, np.union1d(asked, away), truth | withheld, start))


def cases_after(log: Log, cut: int, settings: SplitSettings, seed: int) -> Cases:
    """What users went on to do after the cut."""
    return _cases(log, *_after(log, cut, settings, np.random.default_rng(seed)), cut)


def time_cut(log: Log, settings: SplitSettings) -> int:
    """The start of the shortest recent stretch with a usable number of users."""
    histories = log.histories
    if len(histories.values):
        first, last = histories.first_times(log.end), histories.last_times(log.end)
        for share in np.geomspace(0.002, _LONGEST_SHARE, 60):
            cut = _whole_days(log, int(log.time_at(1 - share)), 2 * settings.share)
            returning = np.count_nonzero((first < cut) & (cut <= last))
            usable = returning + np.count_nonzero((first >= cut) & (histories.lengths >= 2))
            if returning >= settings.users or (share >= settings.share and usable >= _FEW_USERS and cut > log.clock[0]):
                return cut
        if usable >= _FEWEST_USERS and cut > log.clock[0]:
            return cut
    raise RecsysError(
        f"The log is too small to split into training, validation and test stretches. Each held-out stretch, at most "
        f"a quarter of the log, needs {_FEWEST_USERS} users who engaged with two or more items, and events before it. "
        f"There are {len(histories.values):,} engagements by {np.count_nonzero(histories.lengths):,} users to cut it "
        "from. Add more events."
    )


def _whole_days(log: Log, cut: int, longest_share: float) -> int:
    """Prefer a cut at a daily refresh: part of a day is not a fair sample."""
    refresh = int(log.last_refresh(np.array(cut)))
    return refresh if 1 - log.share_before(np.array(refresh)) <= longest_share else cut


def _after(log: Log, cut: int, settings: SplitSettings, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The users to ask, and which engagements are their truth."""
    histories = log.histories
    given = histories.count_before(np.arange(len(histories)), cut)
    if np.count_nonzero((given > 0) & (given < histories.lengths)) < _FEW_USERS:
        # Where few users return, newcomers are asked too: the first half of their visit is given.
        given = np.where(given > 0, given, histories.lengths // 2)
    asked = np.flatnonzero((given > 0) & (given < histories.lengths))
    truth = histories.places_from_end < (histories.lengths - given)[histories.owners]
    return np.sort(rng.permutation(asked)[: settings.most_users]), truth


def _cases(log: Log, users: np.ndarray, truth: np.ndarray, cut: int) -> Cases:
    given, wanted = log.histories.where(~truth).take(users), log.histories.where(truth).take(users)
    now = np.maximum(given.last_times(cut) + 1, cut)
    return Cases(Queries(given, users, now), wanted, wanted.first_times(cut) >= cut)
