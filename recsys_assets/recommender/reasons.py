"""Why an item is in a list. A reason names a history item only if taking that item away really lowers the score."""

from dataclasses import replace
from enum import Enum

import numpy as np

from recsys_assets.dataset.requests import Requests
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.recommender.pipeline import Pipeline, Stage

_ITEMS_EXPLAINED = 50
_HISTORY_READ = 200
_MOST_REMOVALS = 32
_ALWAYS_TRIED = 4  # the newest items, which every source weighs most
_LEAST_DROP = 0.05  # in the score, which is on the scale of log odds
_LEAST_DROP_IF_SOME_UNTRIED = 0.2  # a smaller one is too often beaten by an item that wasn't tried
_REMOVALS_AT_ONCE = 256


class Reason(Enum):
    """`{}` is the title of the item it points to. "Chose" covers clicks, installs and purchases alike."""

    BECAUSE = "Because you chose {}"
    HISTORY = "Picked for your history as a whole"
    PROFILE = "Picked for your profile and context"
    REPEAT = "You chose this before"
    POPULAR = "Popular lately"
    CATALOGUE = "From the catalogue"
    SIMILAR = "Similar to {}"
    MATCH = "Among the closest in meaning to your search"
    TOGETHER = "Often chosen with {}"
    BASKET = "Often chosen with these items"
    PINNED = "Featured"
    EXPLORED = "New in the catalogue"


Why = tuple[Reason, int]
"""With the row of the item it points to, or `UNKNOWN`."""


def personal_reasons(pipeline: Pipeline, requests: Requests, items: np.ndarray, stage: Stage) -> list[list[Why]]:
    """For [requests, k] items."""
    causes = np.full(items.shape, UNKNOWN)
    causes[:, :_ITEMS_EXPLAINED] = _causes(pipeline, requests, items[:, :_ITEMS_EXPLAINED], stage)
    reasons = []
    for length, own, repeats in zip(
        requests.feedback.lengths, causes.tolist(), requests.histories.contains(items), strict=True
    ):
        general = Reason.HISTORY if length else Reason.PROFILE
        reasons.append(
            [
                (Reason.REPEAT, UNKNOWN) if again else (general if cause == UNKNOWN else Reason.BECAUSE, cause)
                for cause, again in zip(own, repeats, strict=True)
            ]
        )
    return reasons


def popular_reasons(is_popular: np.ndarray, items: np.ndarray) -> list[Why]:
    """A long or narrowed list runs out of popular items, and must then stop calling them so."""
    return [(Reason.POPULAR if popular else Reason.CATALOGUE, UNKNOWN) for popular in is_popular[items]]


def _causes(pipeline: Pipeline, requests: Requests, items: np.ndarray, stage: Stage) -> np.ndarray:
    """Score the lists again without each of some history items. Each request's first variant removes nothing."""
    histories = requests.recent(_HISTORY_READ)[0]
    removed = [np.append(UNKNOWN, _likely_causes(pipeline, *pair)) for pair in zip(histories, items, strict=True)]
    counts = [len(own) for own in removed]
    owners, all_removed = np.repeat(np.arange(len(requests)), counts), np.concatenate(removed)
    scores = np.empty((len(owners), items.shape[1]), np.float32)
    for start in range(0, len(owners), _REMOVALS_AT_ONCE):
        part = slice(start, start + _REMOVALS_AT_ONCE)
        variants = requests.take(owners[part])
        events = variants.events.where(variants.events.values != all_removed[part][variants.events.owners])
        scores[part] = pipeline.scores(replace(variants, events=events), items[owners[part]], stage)
    causes = np.empty_like(items)
    for row, (own, found) in enumerate(zip(removed, np.split(scores, np.cumsum(counts)[:-1]), strict=True)):
        tried_all = np.isin(requests.histories.take(np.array([row])).values, own).all()
        least_drop = _LEAST_DROP if tried_all else _LEAST_DROP_IF_SOME_UNTRIED
        causes[row] = np.where(found[0] - found.min(axis=0) >= least_drop, own[found.argmin(axis=0)], UNKNOWN)
    return causes


def _likely_causes(pipeline: Pipeline, history: np.ndarray, items: np.ndarray) -> np.ndarray:
    """A short history whole. Of a long one, the newest items and those most like the listed ones."""
    history = np.array(list(dict.fromkeys(history[history != UNKNOWN].tolist())), np.int32)
    if len(history) <= _MOST_REMOVALS:
        return history
    vectors = pipeline.similarity_vectors
    closeness = vectors[history] @ vectors[items].T - 0.05 * np.log1p(np.arange(len(history)))[:, None]
    standing = (closeness - closeness.max(axis=0)).max(axis=1)
    standing[:_ALWAYS_TRIED] = np.inf
    return history[np.argsort(-standing, kind="stable")[:_MOST_REMOVALS]]
