"""Labelled groups to learn from: real impressions, or else engagements among sampled items."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from recsys_assets.dataset.log import Log, Queries
from recsys_assets.dataset.sequences import Sequences, ranges
from recsys_assets.dataset.splits import Cases
from recsys_assets.dataset.vocabulary import UNKNOWN, take_known
from recsys_assets.ranking.groups import GROUP_SIZE, Groups, Rows, like_lengths
from recsys_assets.settings.models import RankingSettings

Propose = Callable[[Queries, int, np.random.Generator], np.ndarray]
"""Draws [queries, n] items that retrieval would offer."""

_FEWEST_STEPS = 50
_POSITIVES, _POPULAR, _UNIFORM, _PROPOSED = 3, 9, 2, 2
_NEAR_IN_TIME = 0.02  # as a share of all engagements


@dataclass(frozen=True)
class Examples:
    groups: Groups
    labels: np.ndarray  # bool [groups, candidates]
    real: np.ndarray  # bool [groups, candidates]; false for padding


def impression_rows(log: Log) -> Rows:
    shown = log.impressions.shown
    return Rows(log, shown.owners, shown.values, shown.times, log.impressions.tokens)


def shown_examples(
    rows: Rows, chosen: np.ndarray, settings: RankingSettings, rng: np.random.Generator
) -> Iterator[Examples]:
    lengths = rows.lengths[chosen].clip(max=settings.history)
    for batch in like_lengths(lengths, _groups_in_a_step(len(chosen), settings), rng):
        groups, places = rows.take(chosen[batch], settings.history)
        # A request may come without its features.
        groups = replace(groups, tokens=groups.tokens * (rng.random((len(batch), 1, groups.tokens.shape[2])) < 0.5))
        yield Examples(groups, take_known(rows.log.impressions.clicked, places), places != UNKNOWN)


class Sampler:
    """Most negatives are what others engaged with at about that time, so that popularity alone can't tell them."""

    def __init__(self, log: Log, propose: Propose, settings: RankingSettings, rng: np.random.Generator) -> None:
        self.log, self.propose, self.settings, self.rng = log, propose, settings, rng
        histories = log.histories
        self.owners = histories.owners
        order = np.argsort(histories.times, kind="stable")
        self.by_time, self.times = histories.values[order], histories.times[order]
        chances = histories.lengths[self.owners] ** -0.5
        chances[histories.offsets[:-1][histories.lengths > 0]] *= 0.05  # an empty history says little
        self.chances = chances / chances.sum()

    def epoch(self) -> Iterator[Examples]:
        histories, settings = self.log.histories, self.settings
        count = max(1, min(len(self.owners) // _POSITIVES, settings.sampled_rows // GROUP_SIZE))
        places = self.rng.choice(len(self.owners), count, p=self.chances)
        lengths = places - histories.offsets[self.owners[places]]
        for batch in like_lengths(lengths.clip(max=settings.history), _groups_in_a_step(count, settings), self.rng):
            users, ends = self.owners[places[batch]], places[batch]
            past = ranges(ends - lengths[batch], lengths[batch])
            given = Sequences.of_lengths(lengths[batch], histories.values[past], histories.times[past])
            ahead = ends[:, None] + np.arange(_POSITIVES)
            positives = take_known(
                histories.values, np.where(ahead < histories.offsets[users + 1, None], ahead, UNKNOWN), UNKNOWN
            )
            yield self._among_negatives(Queries(given, users, histories.times[ends]), positives, histories.take(users))

    def of_cases(self, cases: Cases) -> Iterator[Examples]:
        for rows in cases.queries.batches(128):
            part = cases.take(rows)
            positives = part.truth.recent(np.arange(len(part)), part.truth.lengths.clip(max=_POSITIVES), _POSITIVES)[0]
            queries = replace(part.queries, now=part.truth.first_times(0))
            yield self._among_negatives(queries, positives, queries.histories.with_values(positives))

    def _among_negatives(self, queries: Queries, positives: np.ndarray, engaged: Sequences) -> Examples:
        count, rng = len(queries), self.rng
        reach = max(100, round(_NEAR_IN_TIME * len(self.times)))
        middle = np.searchsorted(self.times, queries.now)[:, None]
        near = rng.integers((middle - reach).clip(0), (middle + reach).clip(max=len(self.times)), (count, _POPULAR))
        uniform = rng.integers(len(self.log.items), size=(count, _UNIFORM))
        negatives = np.hstack([self.by_time[near], uniform, self.propose(queries, _PROPOSED, rng)])
        items = np.hstack([positives, np.where(engaged.contains(negatives), UNKNOWN, negatives)]).astype(np.int32)
        labels = np.broadcast_to(np.arange(items.shape[1]) < positives.shape[1], items.shape)
        return Examples(Groups.of_queries(self.log, queries, items, self.settings.history), labels, items != UNKNOWN)


def _groups_in_a_step(groups: int, settings: RankingSettings) -> int:
    """A small log gets smaller steps, or it would hardly be trained."""
    return max(min(groups // _FEWEST_STEPS, settings.batch_size // GROUP_SIZE), 2)
