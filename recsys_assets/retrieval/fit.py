"""Training UIC."""

import math
from dataclasses import replace

import numpy as np

from recsys_assets.dataset.lists import Lists
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.splits import Cases, Dataset
from recsys_assets.dataset.vocabulary import UNKNOWN, Vocabulary
from recsys_assets.interests.clusters import Clusters
from recsys_assets.interests.graph import ItemGraph
from recsys_assets.interests.pagerank import Interests
from recsys_assets.retrieval.blend import Pool, fit_blend
from recsys_assets.retrieval.items import ItemSpace, TextBasis
from recsys_assets.retrieval.model import UicModel
from recsys_assets.retrieval.next_items import K, NextItems
from recsys_assets.retrieval.retriever import Retriever, TowerSearch
from recsys_assets.retrieval.towers import Towers
from recsys_assets.settings.models import RetrievalSettings
from recsys_assets.training.loop import best_epoch, seeded, train
from recsys_assets.training.weights import restore, weights_of

_VALIDATION_K = 50
_USERS_FOR_STOPPING = 2000
_LIVE_EPOCHS = K("LIVE", 0.5)  # as a share of the backtest's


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

    A live dataset has no validation cases: it continues from the backtest's model as `start`, and keeps its blend.
    """
    rng, log, cases = seeded(seed), dataset.training, dataset.validation
    basis = start.basis if start else TextBasis.of(text)
    model = UicModel(settings, graph, clusters, interests, basis, {}, start.blend if start else {}, [], log.end)
    towers, schedule = model.untrained_towers(), settings
    if start:
        _carry_over(towers, model, start)
    if start and not len(cases):
        schedule = settings.model_copy(update={"epochs": math.ceil(_LIVE_EPOCHS * best_epoch(start.curve))})
    space = ItemSpace.of(log, text, basis, clusters, interests)
    rows = NextItems(towers, space, log, settings, rng)
    sample = cases.take(rng.permutation(len(cases))[:_USERS_FOR_STOPPING])
    validate = (lambda: _ndcg(towers, space, log, sample)) if len(cases) else None
    curve = train(towers, schedule, name="retrieval", batches=rows.batches, losses=rows.losses, validate=validate)
    model = replace(model, towers=weights_of(towers), curve=curve)
    if settings.blend and len(cases):
        model = replace(model, blend=fit_blend(_pools(Retriever(model, log, text), cases), cases, seed))
    return model


def _carry_over(towers: Towers, model: UicModel, start: UicModel) -> None:
    old_ids, new_ids = (Vocabulary.of(map(str, side.clusters.ids)) for side in (start, model))
    moved = dict.fromkeys(towers.ITEM_TABLES, start.items.rows(model.items))
    restore(towers, start.towers, moved | dict.fromkeys(towers.CLUSTER_TABLES, old_ids.rows(new_ids)))


def _ndcg(towers: Towers, space: ItemSpace, log: Log, cases: Cases) -> float:
    search = TowerSearch(towers, space, log)
    lists = Lists.in_batches(
        cases.queries, _VALIDATION_K, lambda part: search.retrieve(part, _VALIDATION_K, part.histories), "validating"
    )
    return float(cases.quality(lists.items)[1].mean())


def _pools(retriever: Retriever, cases: Cases) -> Pool:
    batches = cases.queries.batches(128)
    parts = [retriever.pool(part, part.histories) for part in map(cases.queries.take, batches)]
    width = max(part.items.shape[1] for part in parts)
    items = np.full((len(cases), width), UNKNOWN, np.int32)
    signals = np.zeros((len(cases), width, parts[0].signals.shape[2]), np.float32)
    for rows, part in zip(batches, parts, strict=True):
        items[rows, : part.items.shape[1]], signals[rows, : part.items.shape[1]] = part.items, part.signals
    return Pool(items, signals)
