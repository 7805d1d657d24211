"""The final ranker's examples: the pipeline's own candidates at a cut, graded by what users did after it."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from recsys_assets import progress
from recsys_assets.dataset.events import Feedback
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.splits import EvaluationSet, evaluation_set, first_visit, mid_visit
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.pieces import side_by_side
from recsys_assets.ranking.examples import Examples, as_matrix
from recsys_assets.recommender.pipeline import Pipeline, packed
from recsys_assets.settings.root import Settings

_NEGATIVES_KEPT = 0.25
_MOST_POSITIVES = 12
_MID_VISIT, _FIRST_VISIT = 600, 150  # requests in a window
_SIDE_WEIGHT = 0.5  # of those, beside a returning user's
_LUKEWARM, _OTHER_TYPE = 0.3, 0.15  # the gains of a middling rating, and of another type than the label
_COMMON_REPEATS = 0.03  # as a fraction of the engagements
_REQUESTS_AT_ONCE = 128


@dataclass(frozen=True)
class TrainingSet:
    plain: Examples
    with_repeats: Examples

    @classmethod
    def joined(cls, parts: "list[TrainingSet]") -> "TrainingSet":
        return cls(
            Examples.joined([part.plain for part in parts]), Examples.joined([part.with_repeats for part in parts])
        )


def has_repeats(log: Log) -> bool:
    return bool(1 - log.histories.firsts.mean() >= _COMMON_REPEATS)


def window_examples(pipeline: Pipeline, log: Log, settings: Settings) -> TrainingSet:
    """The pipeline stands at the window's start, and `log` ends with the window.

    Lists are asked for at the daily refresh, in the middle of a visit, and by newcomers, so examples are too.
    """
    cut, rng = pipeline.log.end, np.random.default_rng([settings.seed, log.end % 2**32])

    def examples(*others: EvaluationSet, repeats: bool) -> Examples:
        returning = evaluation_set(log, cut, settings.split, settings.seed, repeats=repeats)
        sides = mid_visit(log, cut, _MID_VISIT, rng, repeats=repeats), *others
        return Examples.joined(
            [_examples(pipeline, returning, 1, rng), *(_examples(pipeline, side, _SIDE_WEIGHT, rng) for side in sides)]
        )

    plain = examples(first_visit(log, cut, _FIRST_VISIT, rng), repeats=False)
    return TrainingSet(plain, examples(repeats=True) if has_repeats(log) else Examples.none())


def _examples(pipeline: Pipeline, held_out: EvaluationSet, weight: float, rng: np.random.Generator) -> Examples:
    batches = held_out.requests.batches(_REQUESTS_AT_ONCE)[::-1]
    pieces = list(zip(batches, rng.spawn(len(batches)), strict=True))
    parts = side_by_side(partial(_batch, pipeline, held_out, weight), pieces)
    return Examples.joined(list(progress.track(parts, "ranking: examples", len(pieces))))


def _batch(
    pipeline: Pipeline, held_out: EvaluationSet, weight: float, piece: tuple[np.ndarray, np.random.Generator]
) -> Examples:
    """Only a sample of the misses is described, and only for requests with a hit: the others teach no order."""
    rows, rng = piece
    part = held_out.take(rows)
    items = pipeline.candidates(part.requests, pipeline.eligible)
    hits = part.targets.contains(items)
    if not len(useful := np.flatnonzero(hits.any(axis=1))):
        return Examples.none()
    part, items, hits = part.take(useful), items[useful], hits[useful]
    wanted = part.targets.where(part.targets.labelled).contains(items)
    counts = np.where(wanted, wanted.sum(axis=1, keepdims=True), hits.sum(axis=1, keepdims=True))
    rates = np.where(hits, _MOST_POSITIVES / counts, _NEGATIVES_KEPT)
    items = packed(items, (items != UNKNOWN) & (rng.random(items.shape) < rates))
    columns, real = pipeline.columns(part.requests, items), items != UNKNOWN
    values = as_matrix(columns, list(columns), items.shape)[:, real.ravel()]
    gains = _gains(part.targets, items)
    # A request with no target of the label's type teaches the same order as any, but counts for less.
    weights = weight * np.where(gains.max(axis=1) > _OTHER_TYPE, 1, 0.2)
    return Examples(list(columns), values, gains[real], real.sum(axis=1), weights, pipeline.absences(part.requests))


def _gains(targets: Feedback, items: np.ndarray) -> np.ndarray:
    labelled = targets.where(targets.labelled)
    kinds = [labelled.where(~labelled.lukewarm), labelled, targets]
    return np.select([kind.contains(items) for kind in kinds], [1, _LUKEWARM, _OTHER_TYPE]).astype(np.float32)
