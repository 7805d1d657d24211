"""Labelled groups to learn from: real impressions, or else engagements among sampled items.

Either source gives an `epoch` of training batches, and batches to be `checked` against. With a time `since`, an
epoch has the rows from then on, and a few times as many older ones.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from recsys_assets.dataset.log import NO_TIME, Queries
from recsys_assets.dataset.sequences import Sequences, ranges
from recsys_assets.dataset.splits import Cases, Dataset
from recsys_assets.dataset.vocabulary import UNKNOWN, take_known
from recsys_assets.ranking.groups import GROUP_SIZE, Groups, Rows, like_lengths
from recsys_assets.settings.models import RankingSettings
from recsys_assets.training.loop import shuffled_batches

Propose = Callable[[Queries, int, np.random.Generator], np.ndarray]
"""Draws [queries, n] items that retrieval would offer."""

_FEWEST_STEPS = 400
_FEWEST_GROUPS = 24
_REPLAY = 1.0
_BLOCKS_AT_ONCE = 8
_GROUPS_CHECKED = 8192
_GROUPS_AT_ONCE = 128
_POSITIVES, _POPULAR, _UNIFORM, _PROPOSED = 4, 9, 1, 2
_NEAR_IN_TIME = 0.02  # as a share of all engagements


@dataclass(frozen=True)
class Examples:
    groups: Groups
    labels: np.ndarray  # bool [groups, candidates]
    real: np.ndarray  # bool [groups, candidates]; false for padding


class Shown:
    """Streams the impressions: a few random blocks at a time are read and shuffled together."""

    def __init__(
        self, dataset: Dataset, since: int | None, settings: RankingSettings, rng: np.random.Generator
    ) -> None:
        self.log, self.settings, self.rng = dataset.log, settings, rng
        self.since, self.until = NO_TIME if since is None else since, dataset.validation_start
        # A live dataset has no validation stretch. Its newest rows still tell the click rate.
        first_checked, wanted = self.until if len(dataset.validation) else self.since, _GROUPS_CHECKED
        self.checked: list[Examples] = []
        for rows, clicked in self._shards():
            chosen = rng.permutation(np.flatnonzero(rows.last_times >= first_checked))[:wanted]
            batches = like_lengths(rows.lengths[chosen], _GROUPS_AT_ONCE, rng)
            self.checked += [_examples(rows, clicked, chosen[batch]) for batch in batches]
            if not (wanted := wanted - len(chosen)):
                break

    def epoch(self) -> Iterator[Examples]:
        whole = len(self.log.impressions) // GROUP_SIZE
        for rows, clicked in self._shards():
            fresh = np.flatnonzero((rows.last_times >= self.since) & (rows.last_times < self.until))
            old = self.rng.permutation(np.flatnonzero(rows.last_times < self.since))
            chosen = np.concatenate([fresh, old[: max(round(_REPLAY * len(fresh)), _FEWEST_GROUPS)]])
            for batch in _steps(rows.lengths[chosen], whole, self.settings, self.rng):
                examples = _examples(rows, clicked, chosen[batch])
                tokens = examples.groups.tokens
                kept = self.rng.random((len(batch), 1, tokens.shape[2])) < 0.5  # a request may come without features
                yield replace(examples, groups=replace(examples.groups, tokens=tokens * kept))

    def _shards(self) -> Iterator[tuple[Rows, np.ndarray]]:
        impressions = self.log.impressions
        shown, blocks = impressions.shown, impressions.blocks()
        for batch in shuffled_batches(len(blocks), _BLOCKS_AT_ONCE, self.rng):
            places = np.r_[tuple(blocks[block] for block in sorted(batch))]
            users = np.asarray(np.searchsorted(shown.offsets, places, side="right") - 1, np.int32)
            rows = Rows(self.log, users, shown.values[places], shown.times[places], impressions.tokens[places])
            yield rows, impressions.clicked[places]


def _examples(rows: Rows, clicked: np.ndarray, chosen: np.ndarray) -> Examples:
    groups, places = rows.take(chosen)
    return Examples(groups, take_known(clicked, places), places != UNKNOWN)


class Sampled:
    """Most negatives are what others engaged with at about that time, so that popularity alone can't tell them."""

    def __init__(
        self, dataset: Dataset, since: int | None, propose: Propose, settings: RankingSettings, rng: np.random.Generator
    ) -> None:
        self.log, self.propose, self.settings, self.rng = dataset.training, propose, settings, rng
        histories = self.log.histories
        self.owners = histories.owners
        order = np.argsort(histories.times, kind="stable")
        self.by_time, self.times = histories.values[order], histories.times[order]
        draws = histories.lengths[self.owners] ** -0.25
        draws[histories.offsets[:-1][histories.lengths > 0]] *= 0.05  # an empty history says little
        self.whole = max(1, min(len(draws) // _POSITIVES, settings.sampled_rows // GROUP_SIZE))
        draws *= self.whole / draws.sum()
        if since is not None:
            fresh = histories.times >= since
            draws *= np.where(fresh, 1, _REPLAY * max(fresh.mean(), 0.001))
        self.count, self.chances = max(_FEWEST_GROUPS, round(draws.sum())), draws / draws.sum()
        self.checked = list(self.of_cases(dataset.validation))

    def epoch(self) -> Iterator[Examples]:
        histories = self.log.histories
        places = self.rng.choice(len(self.owners), self.count, p=self.chances)
        lengths = places - histories.offsets[self.owners[places]]
        for batch in _steps(lengths, self.whole, self.settings, self.rng):
            users, ends = self.owners[places[batch]], places[batch]
            past = ranges(ends - lengths[batch], lengths[batch])
            given = Sequences.of_lengths(lengths[batch], histories.values[past], histories.times[past])
            ahead = ends[:, None] + np.arange(_POSITIVES)
            ahead[ahead >= histories.offsets[users + 1, None]] = UNKNOWN
            queries = Queries(given, users, histories.times[ends])
            yield self._among_negatives(queries, take_known(histories.values, ahead, UNKNOWN), histories.take(users))

    def of_cases(self, cases: Cases) -> Iterator[Examples]:
        for rows in cases.queries.batches(_GROUPS_AT_ONCE):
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
        return Examples(Groups.of_queries(self.log, queries, items), labels, items != UNKNOWN)


def _steps(lengths: np.ndarray, whole: int, settings: RankingSettings, rng: np.random.Generator) -> list[np.ndarray]:
    """A log with few groups in a `whole` epoch gets smaller steps, or it would hardly be trained."""
    size = min(max(whole // _FEWEST_STEPS, _FEWEST_GROUPS), max(settings.batch_size // GROUP_SIZE, 1))
    return like_lengths(lengths.clip(max=settings.history), size, rng)
