"""Training rows for the default towers: a history up to some point, and the items that came next."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from recsys_assets.dataset.events import Feedback
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.sequences import ranges
from recsys_assets.dataset.vocabulary import UNKNOWN, take_known
from recsys_assets.retrieval.uic.softmax import softmax_loss
from recsys_assets.retrieval.uic.space import Space, counts_at
from recsys_assets.training.peers import own_parts

if TYPE_CHECKING:
    from recsys_assets.retrieval.uic.towers import HistoryTowers

NO_WAIT = -1

_FEWEST_STEPS = 40
_SMALLEST_BATCH = 64
_REPLAY, _MOST_REPLAY = 2, 0.5  # old rows for each fresh one, and at most as a fraction of their first training
_PERIODS = 32  # equal fractions of the log
_TARGET_DECAY = 0.85
_FIRST_EVENTS = 0.1  # how often an empty history is drawn; it teaches only what user features say
_MOST_EXCLUDED = 500
_NO_COLUMN = 2**31


@dataclass(frozen=True)
class UserInputs:
    items: np.ndarray  # [users, history]: newest first, UNKNOWN past the end
    times: np.ndarray  # [users, history]
    strengths: np.ndarray  # [users, history]
    lengths: np.ndarray  # of the whole history
    tokens: np.ndarray
    waits: np.ndarray
    """[users, n]: seconds from the last event to the one to predict, or `NO_WAIT` for "whenever it comes"."""

    @classmethod
    def of(
        cls, feedback: Feedback, places: np.ndarray, lengths: np.ndarray, tokens: np.ndarray, waits: np.ndarray
    ) -> "UserInputs":
        items, times = take_known(feedback.values, places, UNKNOWN), take_known(feedback.times, places, UNKNOWN)
        return cls(items, times, take_known(feedback.strengths, places), lengths, tokens, waits)


class NextItems:
    def __init__(
        self,
        towers: "HistoryTowers",
        space: Space,
        log: Log,
        fresh: np.ndarray | None,
        passes: int,
        rng: np.random.Generator,
    ) -> None:
        """With `fresh`, a mask of the events that the towers haven't met, an epoch gives those the `passes` that the
        others have had, among old ones so that nothing is forgotten."""
        self.towers, self.space, self.log, self.settings, self.rng = towers, space, log, towers.settings, rng
        feedback = log.feedback
        self.owners = feedback.owners
        # The towers learn what is discovered next. Repeats are the business of the user's own counters.
        self.target_weights = feedback.strengths.clip(0) * feedback.firsts
        # A light user's list matters as much as a heavy one's, so a heavy user's rows are drawn less often.
        draws = feedback.lengths[self.owners] ** -0.25 * (self.target_weights > 0)
        draws[feedback.offsets[:-1][feedback.lengths > 0]] *= _FIRST_EVENTS
        draws *= self.settings.rows_per_event * np.count_nonzero(draws) / draws.sum()
        if fresh is not None:
            draws *= passes * np.where(fresh, 1, min(_MOST_REPLAY, _REPLAY * fresh.mean() + 0.001))
        self.totals = np.cumsum(draws)
        self.engaged = np.flatnonzero(space.popularity)
        weights = np.sqrt(space.popularity)
        self.draw_probabilities = weights / weights.sum()
        self.draw_edges = np.cumsum(self.draw_probabilities[self.engaged])[:-1]
        self.column = np.full(len(space), _NO_COLUMN)
        """Each item's place among a step's vectors. It is kept, so that no step costs the size of the catalogue."""

    def batches(self) -> Iterator[np.ndarray]:
        """Places in the histories, each the first target of a row."""
        size = int(
            np.clip(
                self.totals[-1] / _FEWEST_STEPS,
                min(_SMALLEST_BATCH, self.settings.batch_size),
                self.settings.batch_size,
            )
        )
        steps = max(_FEWEST_STEPS, math.ceil(self.totals[-1] / size))
        evenly = (np.arange(steps * size) + self.rng.random(steps * size)) * (self.totals[-1] / (steps * size))
        places = self.rng.permutation(np.searchsorted(self.totals, evenly))
        # A step's rows come from one period, so that they can share the items' popularity as it stood then.
        by_period = places[np.argsort(self._periods(places), kind="stable")].reshape(steps, size)
        yield from own_parts(self.rng.permutation(by_period), self.rng)

    def losses(self, places: np.ndarray) -> dict[str, Tensor]:
        feedback, settings = self.log.feedback, self.settings
        users = self.owners[places]
        counts = places - feedback.offsets[users]
        recent = feedback.recent_places(users, counts, settings.history)
        waits = feedback.times[places] - feedback.times[recent[:, 0]]
        waits = np.where((self.rng.random(len(users)) < 0.5) | (counts == 0), NO_WAIT, waits)
        inputs = UserInputs.of(feedback, recent, counts, self.space.user_tokens[users], waits[:, None])
        start = np.median(self._periods(places)) // 1 / _PERIODS
        # An item that appears after the period is no target yet, and no negative either.
        out_by = self.log.end if start + 1 / _PERIODS >= 1 else int(self.log.time_at(start + 1 / _PERIODS))
        ahead = places[:, None] + np.arange(settings.targets)
        is_out = self.log.first_engaged[feedback.values.take(ahead, mode="clip")] < out_by
        is_out[:, 0] = True
        weights = self.target_weights.take(ahead, mode="clip") * (is_out & (ahead < feedback.offsets[users + 1, None]))
        targets = feedback.values[np.where(weights > 0, ahead, places[:, None])]
        weights *= _TARGET_DECAY ** np.arange(settings.targets, dtype=np.float32)
        weights /= weights.sum(axis=1, keepdims=True)

        candidates, bias = self._candidates(targets, weights, start, out_by)
        rows = np.concatenate([candidates, np.setdiff1d(_distinct(inputs.items[recent != UNKNOWN]), candidates, True)])
        column = self.column
        column[rows] = np.arange(len(rows))
        # Lists leave out seen items, so the towers needn't learn to.
        seen_counts = np.minimum(counts, _MOST_EXCLUDED)
        seen = column[feedback.values[ranges(places - seen_counts, seen_counts)]]
        excluded = np.stack([np.repeat(np.arange(len(users)), seen_counts), seen])[:, seen < len(candidates)]

        item_vectors = self.towers.item_vectors(self.space, rows, self._counts(rows, start))
        user_vectors = self.towers.user_vectors(self.space, column, item_vectors, inputs)[:, 0]
        target_weights = torch.as_tensor(weights)
        losses = {
            "items": softmax_loss(
                user_vectors, item_vectors[: len(candidates)], torch.as_tensor(bias),
                torch.as_tensor(column[targets]), target_weights, torch.as_tensor(excluded),
            ),
            "clusters": self.towers.cluster_loss(user_vectors, self.space.clusters[targets], target_weights),
        }  # fmt: skip
        column[rows] = _NO_COLUMN
        return losses

    def _counts(self, rows: np.ndarray, start: float) -> np.ndarray:
        """As at the period's start. For an item that came during it, as at its end: only items that are sure to be
        engaged with are trained on, so a count of zero would promise engagements."""
        before, after = (counts_at(self.log, rows, fraction) for fraction in (start, start + 1 / _PERIODS))
        return np.where(before[:, :1] > 0, before, after.clip(1))

    def _periods(self, places: np.ndarray) -> np.ndarray:
        return (self.log.share_before(self.log.feedback.times[places]) * _PERIODS).astype(int).clip(max=_PERIODS - 1)

    def _candidates(
        self, targets: np.ndarray, weights: np.ndarray, start: float, out_by: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The softmax's items, and the logit correction for each one's probability of being among them."""
        negatives = self.settings.negatives
        if len(self.engaged) <= 2 * negatives:
            candidates = _distinct(
                np.concatenate([targets[:, 0], self.engaged[self.log.first_engaged[self.engaged] < out_by]])
            )
            return candidates, np.zeros(len(candidates), np.float32)
        drawn = self.engaged[np.searchsorted(self.draw_edges, self.rng.random(negatives))]
        candidates = _distinct(np.concatenate([targets.ravel(), drawn[self.log.first_engaged[drawn] < out_by]]))
        # Targets lie in the step's period or, for users who come seldom, well after it.
        counts = self.log.by_item.count_before(candidates, self.log.time_at(start + np.array([[0], [1 / _PERIODS]])))
        rates = (self.space.popularity[candidates] + _PERIODS * (counts[1] - counts[0])) / (2 * len(self.owners))
        as_target = np.count_nonzero(weights) * rates
        included = -np.expm1(-negatives * self.draw_probabilities[candidates] - as_target)
        return candidates, -np.log(included, dtype=np.float32)


def _distinct(rows: np.ndarray) -> np.ndarray:
    """`np.unique` hashes first, which takes several times as long."""
    ordered = np.sort(rows)
    return ordered[np.diff(ordered, prepend=UNKNOWN) > 0]
