"""Graphs whose right clustering is known."""

import numpy as np
import pyarrow as pa
from scipy import sparse

from recsys_assets.dataset.vocabulary import Vocabulary
from recsys_assets.interests.clusters import Clusters, cluster_items
from recsys_assets.interests.graph import ItemGraph
from recsys_assets.settings.interests import ClusterSettings


def blocks(count, size):
    return np.repeat(np.arange(count), size)


def planted_links(groups, inside=0.8, outside=0.01, seed=0):
    """A symmetric weighted graph. Items of group -1 have no edges."""
    rng = np.random.default_rng(seed)
    probabilities = np.where(groups[:, None] == groups, inside, outside) * np.outer(groups >= 0, groups >= 0)
    upper = np.triu((rng.random(probabilities.shape) < probabilities) * rng.uniform(0.5, 1, probabilities.shape), 1)
    return sparse.csr_array((upper + upper.T).astype(np.float32))


def planted_graph(groups, ids=None, **options):
    ids = range(len(groups)) if ids is None else ids
    return ItemGraph(Vocabulary.of(f"item-{number}" for number in ids), planted_links(groups, **options))


def text_about(topics, seed=0):
    """Unit vectors near one axis for each topic."""
    text = np.eye(topics.max() + 1)[topics]
    text += np.random.default_rng(seed).normal(0, 0.03, text.shape)
    return (text / np.linalg.norm(text, axis=1, keepdims=True)).astype(np.float32)


def cluster(graph, text=None, titles=None, categories=None, start=None, earlier=(), seed=0, **settings):
    count = len(graph.items)
    return cluster_items(
        graph,
        np.zeros((count, 1), np.float32) if text is None else text,
        pa.array(titles or [None] * count, pa.string()),
        pa.array(categories or [None] * count, pa.list_(pa.string())),
        ClusterSettings(**settings),
        seed,
        start,
        earlier,
    )


def clusters_of(labels, ids=None, next_id=None):
    """From a digit for each item."""
    items, labels = Vocabulary.of(map(str, range(len(labels)))), np.array(list(labels), np.int32)
    ids = np.arange(labels.max() + 1) if ids is None else np.array(ids)
    return Clusters(items, labels, ids, list(map(str, ids)), 0.5, 1.0, ids[None], next_id or int(ids.max()) + 1)
