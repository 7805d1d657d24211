"""Labelled groups to learn from: real impressions, or else engagements among sampled items.

Either source gives pools of groups: an epoch's, and some to be `checked` against. With a time `since`, an epoch has
the rows from then on, and a few times as many older ones.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from recsys_assets.dataset.log import NO_TIME
from recsys_assets.dataset.requests import Requests
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.splits import Dataset, EvaluationSet
from recsys_assets.dataset.vocabulary import UNKNOWN, take_known
from recsys_assets.pieces import even_parts
from recsys_assets.ranking.features.groups import GROUP_SIZE, Groups, Rows, like_lengths
from recsys_assets.settings.models import RankingSettings
from recsys_assets.training.layers import long
from recsys_assets.training.loop import shuffled_batches
from recsys_assets.training.peers import own_part, own_parts

Propose = Callable[[Requests, int, np.random.Generator], np.ndarray]
"""Draws [requests, n] items that retrieval would offer."""
Describe = Callable[[Groups], Tensor | None]
"""Gives the groups' features."""

_FEWEST_STEPS, _FEWEST_SAMPLED_STEPS = 400, 120
_FEWEST_GROUPS = 24
_REPLAY = 1.0
_BLOCKS_AT_ONCE = 4
_GROUPS_CHECKED = 8192
_LATELY = 0.1  # the newest share of all engagements
_SHOWN_IN_A_POOL, _SAMPLED_IN_A_POOL = 65_536, 2048  # groups
_POSITIVES, _POPULAR, _UNIFORM, _PROPOSED = 4, 9, 1, 2
_UNLABELLED = 0.3  # how often an engagement of another type than the label is drawn
_NEAR_IN_TIME = 0.02  # as a share of all engagements


@dataclass(frozen=True)
class Examples:
    groups: Groups
    labels: np.ndarray  # bool [groups, candidates]
    real: np.ndarray  # bool [groups, candidates]; false for padding
    features: Tensor | None = None

    def take(self, rows: np.ndarray) -> "Examples":
        """Some groups, no wider than they need to be."""
        width = self.real.shape[1] - int(self.real[rows].any(axis=0)[::-1].argmax())
        features = None if self.features is None else self.features[:, :width].index_select(0, long(rows))
        return Examples(self.groups.take(rows, width), self.labels[rows, :width], self.real[rows, :width], features)


def in_batches(
    pools: Iterable[Examples], describe: Describe, size: int, history: int, rng: np.random.Generator
) -> Iterator[Examples]:
    """Features are far cheaper for a whole pool in order, so they are found before it is shuffled."""
    for pool in pools:
        batches = like_lengths(pool.groups.lengths.clip(max=history), size, rng)
        rows = np.sort(np.concatenate([own_part(batch) for batch in batches]))
        own = pool.take(rows) if len(rows) < len(pool.labels) else pool
        described = replace(own, features=describe(own.groups))
        for batch in own_parts(batches, rng):
            yield described.take(np.searchsorted(rows, batch))


class Shown:
    """Streams the impressions: a few random blocks at a time are read and shuffled together."""

    def __init__(
        self, dataset: Dataset, since: int | None, settings: RankingSettings, rng: np.random.Generator
    ) -> None:
        self.log, self.rng = dataset.log, rng
        self.groups_in_a_step = _groups_in_a_step(len(self.log.impressions) // GROUP_SIZE // _FEWEST_STEPS, settings)
        self.since, self.until = NO_TIME if since is None else since, dataset.validation_start
        # A live dataset has no validation window. Its newest rows still tell the click rate, but a day's may be few.
        lately = min(self.since, int(self.log.time_at(1 - _LATELY)))
        first_checked, wanted = self.until if len(dataset.validation) else lately, _GROUPS_CHECKED
        self.checked: list[Examples] = []
        for rows, clicked in self._shards():
            chosen = rng.permutation(
                np.flatnonzero((first_checked <= rows.last_times) & (rows.last_times < self.log.end))
            )[:wanted]
            self.checked += _pools(rows, clicked, chosen)
            if not (wanted := wanted - len(chosen)):
                break

    def pools(self) -> Iterator[Examples]:
        for rows, clicked in self._shards():
            fresh = np.flatnonzero((rows.last_times >= self.since) & (rows.last_times < self.until))
            old = self.rng.permutation(np.flatnonzero(rows.last_times < self.since))
            chosen = np.concatenate([fresh, old[: max(round(_REPLAY * len(fresh)), _FEWEST_GROUPS)]])
            for pool in _pools(rows, clicked, chosen):
                tokens = pool.groups.tokens
                kept = self.rng.random((len(tokens), 1, tokens.shape[2])) < 0.5  # a request may come without features
                yield replace(pool, groups=replace(pool.groups, tokens=tokens * kept))

    def _shards(self) -> Iterator[tuple[Rows, np.ndarray]]:
        impressions = self.log.impressions
        shown, blocks = impressions.shown, impressions.blocks()
        for batch in shuffled_batches(len(blocks), _BLOCKS_AT_ONCE, self.rng):
            places = np.r_[tuple(blocks[block] for block in sorted(batch))]
            users = np.asarray(np.searchsorted(shown.offsets, places, side="right") - 1, np.int32)
            rows = Rows(self.log, users, shown.values[places], shown.times[places], impressions.tokens[places])
            yield rows, impressions.clicked[places]


def _pools(rows: Rows, clicked: np.ndarray, chosen: np.ndarray) -> Iterator[Examples]:
    for part in even_parts(np.sort(chosen), _SHOWN_IN_A_POOL):
        groups, places = rows.take(part)
        yield Examples(groups, take_known(clicked, places), places != UNKNOWN)


class Sampled:
    """Most negatives are what others engaged with at about that time, so that popularity alone can't tell them."""

    def __init__(
        self, dataset: Dataset, since: int | None, propose: Propose, settings: RankingSettings, rng: np.random.Generator
    ) -> None:
        self.log, self.propose, self.rng = dataset.training, propose, rng
        histories = self.log.histories
        self.owners = histories.owners
        order = np.argsort(histories.times, kind="stable")
        self.by_time, self.times = histories.values[order], histories.times[order]
        draws = (
            histories.lengths[self.owners] ** -0.25 * histories.strengths * np.where(histories.labelled, 1, _UNLABELLED)
        )
        draws[histories.offsets[:-1][histories.lengths > 0]] *= 0.05  # an empty history says little
        whole = max(1, min(len(draws) // _POSITIVES, settings.sampled_rows // GROUP_SIZE))
        self.groups_in_a_step = _groups_in_a_step(whole // _FEWEST_SAMPLED_STEPS, settings)
        draws *= whole / draws.sum()
        if since is not None:
            fresh = histories.times >= since
            draws *= np.where(fresh, 1, _REPLAY * max(fresh.mean(), 0.001))
        self.count, self.probabilities = max(_FEWEST_GROUPS, round(draws.sum())), draws / draws.sum()
        self.checked = list(self.of_evaluation_set(dataset.validation))

    def pools(self) -> Iterator[Examples]:
        histories = self.log.histories
        for ends in even_parts(self.rng.choice(len(self.owners), self.count, p=self.probabilities), _SAMPLED_IN_A_POOL):
            users = self.owners[ends]
            given, own = histories.take(users, ends - histories.offsets[users]), histories.plain_values.take(users)
            ahead = ends[:, None] + np.arange(_POSITIVES)
            ahead[ahead >= histories.offsets[users + 1, None]] = UNKNOWN
            requests = Requests.of_feedback(given, users, histories.times[ends])
            yield self._among_negatives(requests, take_known(histories.values, ahead, UNKNOWN), own)

    def of_evaluation_set(self, held_out: EvaluationSet) -> Iterator[Examples]:
        for rows in held_out.requests.batches(_SAMPLED_IN_A_POOL):
            part = held_out.take(rows)
            positives = part.targets.recent(
                np.arange(len(part)), part.targets.lengths.clip(max=_POSITIVES), _POSITIVES
            )[0]
            requests = replace(part.requests, now=part.targets.first_times(0))
            yield self._among_negatives(requests, positives, requests.histories.with_values(positives))

    def _among_negatives(self, requests: Requests, positives: np.ndarray, engaged: Sequences) -> Examples:
        count, rng = len(requests), self.rng
        reach = max(100, round(_NEAR_IN_TIME * len(self.times)))
        middle = np.searchsorted(self.times, requests.now)[:, None]
        near = rng.integers((middle - reach).clip(0), (middle + reach).clip(max=len(self.times)), (count, _POPULAR))
        uniform = rng.integers(len(self.log.items), size=(count, _UNIFORM))
        negatives = np.hstack([self.by_time[near], uniform, self.propose(requests, _PROPOSED, rng)])
        items = np.hstack([positives, np.where(engaged.contains(negatives), UNKNOWN, negatives)]).astype(np.int32)
        labels = np.broadcast_to(np.arange(items.shape[1]) < positives.shape[1], items.shape)
        return Examples(Groups.of_requests(self.log, requests, items), labels, items != UNKNOWN)


def _groups_in_a_step(affordable: int, settings: RankingSettings) -> int:
    """A log with few groups in an epoch gets smaller steps, or it would hardly be trained."""
    return min(max(affordable, _FEWEST_GROUPS), max(settings.batch_size // GROUP_SIZE, 1))
