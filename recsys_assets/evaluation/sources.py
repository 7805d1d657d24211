"""What each candidate source finds, and what each feature is worth to the final ranker."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from recsys_assets.dataset.splits import EvaluationSet
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.ranking.final import FinalRanker
from recsys_assets.recommender.pipeline import Pipeline, distinct

UNION = "All together"

_MOST_REQUESTS = 1000
_REQUESTS_AT_ONCE = 256


@dataclass(frozen=True)
class Found:
    candidates: float
    """For each request, on average."""
    recall: float
    alone: float
    """The recall that no other source has."""


def source_recalls(pipeline: Pipeline, held_out: EvaluationSet, seed: int) -> dict[str, Found]:
    """By source. The union's recall is the ceiling of any ranker's."""
    held_out = held_out.sample(_MOST_REQUESTS, np.random.default_rng(seed))
    totals: dict[str, np.ndarray] = {}
    for rows in held_out.requests.batches(_REQUESTS_AT_ONCE):
        part = held_out.take(rows)
        proposed = pipeline.proposals(part.requests, pipeline.eligible)
        union = _figures(pipeline, part, proposed.values())
        for name, items in proposed.items():
            lost = union[1] - _figures(pipeline, part, (own for own in proposed.values() if own is not items))[1]
            totals[name] = totals.get(name, 0) + np.append(_figures(pipeline, part, [items]), lost)
        totals[UNION] = totals.get(UNION, 0) + np.append(union, 0)
    return {name: Found(*(sums / len(held_out)).tolist()) for name, sums in totals.items() if sums[0]}


def _figures(pipeline: Pipeline, held_out: EvaluationSet, proposed: Iterable[np.ndarray]) -> np.ndarray:
    """The number of candidates and their recall, summed over the requests."""
    joined = np.hstack([np.full((len(held_out), 1), UNKNOWN), *proposed])
    items = distinct(joined, held_out.requests.excluded, pipeline.eligible)
    return np.array([np.count_nonzero(items != UNKNOWN), held_out.quality(items)[0].sum()])


def feature_gains(ranker: FinalRanker) -> dict[str, float]:
    """Each source's or feature's fraction of the final ranker's importance, the largest first."""
    gains = {name: gain for name, gain in ranker.importance.items() if gain > 0}
    return {name: gains[name] / sum(gains.values()) for name in sorted(gains, key=gains.__getitem__, reverse=True)}
