"""Training UIC."""

from dataclasses import replace
from functools import partial

import numpy as np

from recsys_assets.content.basis import TextBasis
from recsys_assets.dataset.lists import Lists
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.splits import Dataset, EvaluationSet, whole
from recsys_assets.dataset.vocabulary import Vocabulary, take_known
from recsys_assets.errors import RecsysError
from recsys_assets.interests.clusters import Clusters
from recsys_assets.interests.graph import ItemGraph, build_graph
from recsys_assets.interests.pagerank import Interests
from recsys_assets.retrieval.uic.model import UicModel
from recsys_assets.retrieval.uic.protocol import Towers
from recsys_assets.retrieval.uic.search import TowerSearch
from recsys_assets.retrieval.uic.space import Space
from recsys_assets.settings.models import GraphSettings, RetrievalSettings
from recsys_assets.training.loop import best_epoch, seeded, train
from recsys_assets.training.weights import restore, weights_of

_VALIDATION_K = 50
_PASSES_IN_FINE_TUNING = 4
_USERS_FOR_STOPPING = 2000


def fit_uic(
    dataset: Dataset,
    graph: ItemGraph,
    clusters: Clusters,
    interests: Interests,
    text: np.ndarray,
    settings: RetrievalSettings,
    seed: int,
    start: UicModel | None = None,
) -> UicModel:
    """Train until validation stops improving. From a `start`, only learn the events that it hasn't met."""
    rng, log = seeded(seed), dataset.training
    feedback, users = log.feedback, log.users.digests
    if feedback.lengths.max() < 2:
        raise RecsysError("The log is too small to split: before the held-out windows, no user has two items.")
    learnt = take_known(start.learnt, start.users.rows(users)) if start else np.zeros_like(feedback.lengths)
    model = UicModel(
        settings=settings,
        graph=graph,
        clusters=clusters,
        interests=interests,
        basis=start.basis if start else TextBasis.of(text),
        users=users,
        learnt=np.maximum(learnt, feedback.lengths),
        trained_through=log.end,
        towers={},
        curve=[],
        passes=start.passes if start else 0,
    )
    towers, space = model.untrained_towers(), model.space(log, text)
    fresh = feedback.places_from_end < (feedback.lengths - learnt)[feedback.owners] if start else None
    passes = min(model.passes, _PASSES_IN_FINE_TUNING)
    rows = towers.training_rows(space, log, fresh, passes, rng)
    fit = partial(train, towers, name="retrieval", batches=rows.batches, losses=rows.losses)
    if start:
        _carry_over(towers, model, start)
        curve = fit(settings.continuing(1))
        return replace(model, towers=weights_of(towers), curve=curve)
    held_out = dataset.validation.sample(_USERS_FOR_STOPPING, rng)
    curve = fit(settings, validate=partial(_quality, towers, space, log, held_out) if len(held_out) else None)
    return replace(model, towers=weights_of(towers), curve=curve, passes=best_epoch(curve))


def fine_tuned(model: UicModel, log: Log, text: np.ndarray, graph: GraphSettings, seed: int) -> UicModel:
    """The model as the refresh at the end of `log` would have left it, but for its clusters, which only grow."""
    space = model.space(log, text)
    clusters = replace(model.clusters, items=log.items, labels=space.clusters)
    grown = build_graph(log.histories, log.items, graph)
    return fit_uic(whole(log), grown, clusters, Interests(space.interests), text, model.settings, seed, model)


def _carry_over(towers: Towers, model: UicModel, start: UicModel) -> None:
    old_ids, new_ids = (Vocabulary.of(map(str, side.clusters.ids)) for side in (start, model))
    moved = {
        **dict.fromkeys(towers.USER_TABLES, start.users.rows(model.users)),
        **dict.fromkeys(towers.ITEM_TABLES, start.items.rows(model.items)),
        **dict.fromkeys(towers.CLUSTER_TABLES, old_ids.rows(new_ids)),
    }
    restore(towers, start.towers, moved)


def _quality(towers: Towers, space: Space, log: Log, held_out: EvaluationSet) -> float:
    search = TowerSearch(towers, space, log)
    lists = Lists.in_batches(
        held_out.requests, _VALIDATION_K, lambda part: search.retrieve(part, _VALIDATION_K, part.excluded), "validating"
    )
    recall, ndcg = held_out.quality(lists.items)
    return float((recall if towers.settings.select_by == "recall" else ndcg).mean())
