"""Training UIC."""

from dataclasses import replace
from functools import partial

import numpy as np

from recsys_assets.content.basis import TextBasis
from recsys_assets.dataset.lists import Lists, answered
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.splits import Cases, Dataset, whole
from recsys_assets.dataset.vocabulary import UNKNOWN, Vocabulary, take_known
from recsys_assets.errors import RecsysError
from recsys_assets.interests.clusters import Clusters
from recsys_assets.interests.graph import ItemGraph, build_graph
from recsys_assets.interests.pagerank import Interests
from recsys_assets.retrieval.blend import Pool, fit_blend
from recsys_assets.retrieval.id_towers import IdTowers, Pairs
from recsys_assets.retrieval.model import UicModel
from recsys_assets.retrieval.next_items import NextItems
from recsys_assets.retrieval.retriever import TRENDS, Retriever
from recsys_assets.retrieval.search import Towers, TowerSearch
from recsys_assets.retrieval.space import Space
from recsys_assets.settings.models import GraphSettings, RetrievalSettings
from recsys_assets.training.loop import best_epoch, seeded, train
from recsys_assets.training.weights import restore, weights_of

_VALIDATION_K = 50
_PASSES_TO_CATCH_UP = 3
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
    """Train until validation stops improving, then fit the blend.

    From a `start`, only learn the events that it hasn't met, and keep its blend: it may have met today's validation
    cases, which then couldn't judge it.
    """
    rng, log, cases = seeded(seed), dataset.training, dataset.validation
    histories, users = log.histories, log.users.digests
    learnt = take_known(start.learnt, start.users.rows(users)) if start else np.zeros_like(histories.lengths)
    basis, blend, passes = (start.basis, start.blend, start.passes) if start else (TextBasis.of(text), {}, 0)
    model = UicModel(
        settings, graph, clusters, interests, basis, users, np.maximum(learnt, histories.lengths), log.end,
        {}, blend, [], passes,
    )  # fmt: skip
    towers, space = model.untrained_towers(), model.space(log, text)
    fresh = histories.places_from_end < (histories.lengths - learnt)[histories.owners] if start else None
    if histories.lengths.max() < 2:
        raise RecsysError("The log is too small to split: before the held-out stretches, no user has two items.")
    rows = (
        Pairs(towers, space, log, fresh, passes, rng)
        if isinstance(towers, IdTowers)
        else NextItems(towers, space, log, fresh, passes, rng)
    )
    fit = partial(train, towers, name="retrieval", batches=rows.batches, losses=rows.losses)
    if start:
        _carry_over(towers, model, start)
        curve = fit(settings.continuing(1))
        return replace(model, towers=weights_of(towers), curve=curve)

    sample = cases.take(rng.permutation(len(cases))[:_USERS_FOR_STOPPING])
    curve = fit(settings, validate=(lambda: _ndcg(towers, space, log, sample)) if len(cases) else None)
    model = replace(model, towers=weights_of(towers), curve=curve, passes=best_epoch(curve))
    if settings.blend and len(cases):
        model = replace(model, blend=fit_blend(_pools(Retriever(model, log, text), cases), cases, TRENDS, seed))
    return model


def caught_up(model: UicModel, log: Log, text: np.ndarray, graph: GraphSettings, seed: int) -> UicModel:
    """The model as the refresh at the end of `log` would have left it, but for its clusters, which only grow."""
    space = model.space(log, text)
    clusters = replace(model.clusters, items=log.items, labels=space.clusters)
    grown = build_graph(log.histories, log.items, graph)
    start = replace(model, passes=min(model.passes, _PASSES_TO_CATCH_UP))
    return fit_uic(whole(log), grown, clusters, Interests(space.interests), text, model.settings, seed, start)


def _carry_over(towers: Towers, model: UicModel, start: UicModel) -> None:
    old_ids, new_ids = (Vocabulary.of(map(str, side.clusters.ids)) for side in (start, model))
    moved = {
        **dict.fromkeys(towers.USER_TABLES, start.users.rows(model.users)),
        **dict.fromkeys(towers.ITEM_TABLES, start.items.rows(model.items)),
        **dict.fromkeys(towers.CLUSTER_TABLES, old_ids.rows(new_ids)),
    }
    restore(towers, start.towers, moved)


def _ndcg(towers: Towers, space: Space, log: Log, cases: Cases) -> float:
    search = TowerSearch(towers, space, log)
    lists = Lists.in_batches(
        cases.queries, _VALIDATION_K, lambda part: search.retrieve(part, _VALIDATION_K, part.histories), "validating"
    )
    return float(cases.quality(lists.items)[1].mean())


def _pools(retriever: Retriever, cases: Cases) -> Pool:
    found = answered(cases.queries, lambda part: retriever.pool(part, part.histories), "pooling candidates")
    batches, parts = zip(*found, strict=True)
    width = max(part.items.shape[1] for part in parts)
    items = np.full((len(cases), width), UNKNOWN, np.int32)
    signals = np.zeros((len(cases), width, parts[0].signals.shape[2]), np.float32)
    for rows, part in zip(batches, parts, strict=True):
        items[rows, : part.items.shape[1]], signals[rows, : part.items.shape[1]] = part.items, part.signals
    users = np.concatenate([part.users for part in parts])[np.argsort(np.concatenate(batches))]
    return Pool(items, signals, users)
