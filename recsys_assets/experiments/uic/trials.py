"""One row of a table: train on the paper's split, search, and measure. What rows share is made once."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from recsys_assets import progress
from recsys_assets.content.basis import TextBasis
from recsys_assets.dataset.log import Log
from recsys_assets.evaluation.baselines import popular
from recsys_assets.experiments.study import Figures, Study
from recsys_assets.experiments.uic import baselines
from recsys_assets.experiments.uic.backbone import Backbone, plain_space
from recsys_assets.experiments.uic.knowledge import knowledge
from recsys_assets.experiments.uic.search import ClusterSearch, FullSearch, Search, cluster_vectors, lists_of
from recsys_assets.experiments.uic.split import K, Split, paper_split
from recsys_assets.experiments.uic.training import fit_towers
from recsys_assets.interests.clusters import Clusters, cluster_items
from recsys_assets.interests.graph import ItemGraph, build_graph
from recsys_assets.interests.pagerank import Interests, find_interests
from recsys_assets.retrieval.uic.fit import fit_uic
from recsys_assets.retrieval.uic.space import Space
from recsys_assets.settings.models import RetrievalSettings
from recsys_assets.settings.root import Settings
from recsys_assets.storage import Weights
from recsys_assets.training.loop import Curve, seeded
from recsys_assets.training.weights import restore, weights_of

_GROUPS = 10
_SAMPLED_USERS = 256


@dataclass(frozen=True)
class _Fitted:
    weights: Weights
    curve: Curve


def most_popular(study: Study, seed: int) -> Figures:
    log = _split(study).training
    return _measure(study, lambda requests, seen: popular(log, replace(requests, struck=seen.plain_values), K))


def exhaustive(study: Study, seed: int, model: str) -> Figures:
    """`model` names a class in `baselines`."""
    log = _split(study).training
    space = plain_space(log)
    towers, training = _trained(study, seed, getattr(baselines, model), space, model)
    return training | _measure(study, FullSearch(towers, space, log))


def kar(study: Study, seed: int) -> Figures:
    language_model = study.settings.text.language_model
    log, known = _split(study).training, knowledge(study, language_model)
    if not known.any():
        progress.say("  KAR has no figures: the items have no titles or categories to ask about.")
        return {}
    space = plain_space(log)
    towers, training = _trained(study, seed, partial(baselines.Kar, knowledge=known), space, ("Kar", language_model))
    return training | _measure(study, FullSearch(towers, space, log))


def vanilla_in_clusters(study: Study, seed: int, method: str) -> Figures:
    """With as many clusters as UIC has."""
    log = _split(study).training
    space = plain_space(log)
    towers, training = _trained(study, seed, baselines.Vanilla, space, "Vanilla")
    assert isinstance(towers, baselines.Vanilla)
    vectors = towers.item_vectors(space, np.arange(len(space))).numpy(force=True)
    labels, towers.centres = cluster_vectors(vectors, method, len(_clusters(study, study.settings)), seed)
    no_interests = sparse.csr_array((len(space), len(towers.centres)), dtype=np.float32)
    return training | _within_clusters(study, towers, replace(space, clusters=labels, interests=no_interests))


def uic(study: Study, seed: int) -> Figures:
    log, settings, text = _split(study).training, study.settings, _text(study)
    clusters, interests = _clusters(study, settings), _interests(study, settings)
    space = Space.of(log, text, TextBasis.of(text), clusters, interests, np.arange(len(log.users)))
    towers, training = _trained(study, seed, Backbone, space, (settings.graph, settings.clusters, settings.interests))
    return training | _within_clusters(study, towers, space)


def default_retriever(study: Study, seed: int) -> Figures:
    split, settings, text = _split(study), Settings(), _text(study)
    parts = _graph(study, settings), _clusters(study, settings), _interests(study, settings)
    started = time.perf_counter()
    model = fit_uic(split.dataset, *parts, text, settings.retrieval, seed)
    training = {"Epochs": len(model.curve), "Training (s)": time.perf_counter() - started}
    search = model.search(split.training, text)
    return training | _measure(study, lambda requests, seen: search.retrieve(requests, K, seen).items)


def _split(study: Study) -> Split:
    return study.kept("paper's split", lambda: paper_split(study.log, study.settings.split.most_users))


def _text(study: Study) -> np.ndarray:
    return study.texts.on(study.log.items)


def _graph(study: Study, settings: Settings) -> ItemGraph:
    log = _split(study).training
    return study.kept(("uic", settings.graph), lambda: build_graph(log.histories, log.items, settings.graph))


def _clusters(study: Study, settings: Settings) -> Clusters:
    """Louvain has one seed in all trials."""
    names = study.log.catalogue.titles, study.log.catalogue.categories
    return study.shared(
        Clusters,
        ("uic", settings.graph, settings.clusters),
        lambda: cluster_items(_graph(study, settings), _text(study), *names, settings.clusters, 0),
    )


def _interests(study: Study, settings: Settings) -> Interests:
    log, clusters = _split(study).training, _clusters(study, settings)
    return study.shared(
        Interests,
        ("uic", settings.graph, settings.clusters, settings.interests),
        lambda: find_interests(
            _graph(study, settings), clusters, log.histories.matrix(len(log.items)), settings.interests
        ),
    )


def _trained(
    study: Study, seed: int, build: Callable[[Log, Space, RetrievalSettings], Backbone], space: Space, key: object
) -> tuple[Backbone, Figures]:
    """Training doesn't read how the towers will be searched, so rows that differ only there share it."""
    split, settings, rng = _split(study), study.settings.retrieval, seeded(seed)
    towers = build(split.training, space, settings)

    def fit() -> _Fitted:
        curve = fit_towers(towers, space, split.dataset, rng)
        return _Fitted(weights_of(towers), curve)

    schedule = settings.model_dump(exclude={"search_share", "search_at_least"})
    fitted = study.shared(_Fitted, ("uic towers", key, schedule, seed, study.settings.device), fit)
    epochs, seconds = len(fitted.curve), fitted.curve[-1]["seconds"]
    figures = {
        "Epochs": epochs,
        "Training (s)": seconds,
        "Epoch (s)": seconds / epochs,
        "Validation Recall@50": max(entry["validation"] for entry in fitted.curve),
    }
    return restore(towers, fitted.weights), figures


def _within_clusters(study: Study, towers: Backbone, space: Space) -> Figures:
    split = _split(study)
    search, requests = ClusterSearch(towers, space, split.training), split.test.requests
    chosen = search.chosen(requests.take(np.random.default_rng(0).permutation(len(requests))[:_SAMPLED_USERS]))
    return _measure(study, search) | {
        "Clusters": len(search.sizes),
        "Clusters searched": search.searched,
        "Items searched (%)": float(search.sizes[chosen].sum(axis=1).mean() / search.sizes.sum()),
    }


def _measure(study: Study, search: Search) -> Figures:
    split = _split(study)
    held_out, seen = split.test, split.earlier.take(split.test.requests.users)
    first = np.arange(1)
    search(held_out.requests.take(first), seen.take(first))  # the first call loads compiled code, which isn't inference
    started = time.perf_counter()
    items = lists_of(search, held_out.requests, seen)
    seconds = time.perf_counter() - started
    recall, ndcg = held_out.quality(items)
    groups = np.array_split(np.argsort(held_out.requests.histories.lengths, kind="stable"), _GROUPS)
    return {
        "Precision@50": float(held_out.targets.contains(items).mean()),
        "Recall@50": float(recall.mean()),
        "NDCG@50": float(ndcg.mean()),
        "Inference (s)": seconds,
        **{f"Tenth {number}": float(ndcg[rows].mean()) for number, rows in enumerate(groups, 1) if len(rows)},
    }
