"""Items grouped into interests: the communities of the co-engagement graph."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from scipy import sparse

from recsys_assets import progress
from recsys_assets.dataset.vocabulary import Vocabulary, take_known
from recsys_assets.errors import RecsysError
from recsys_assets.interests.graph import ItemGraph
from recsys_assets.interests.libraries import cdlib_labels, to_networkx
from recsys_assets.interests.lineage import align_labels, assign_ids
from recsys_assets.interests.louvain import NONE, dense, louvain, modularity
from recsys_assets.interests.names import name_interests
from recsys_assets.interests.placement import group_by_text, nearest_cluster, place_rest
from recsys_assets.interests.rows import membership, strongest
from recsys_assets.settings.interests import CDLIB, ClusterSettings

__all__ = ["Clusters", "cluster_items", "cluster_links", "nearest_cluster"]

_LEAST_AVERAGE_SIZE = 8
_RESOLUTION_PER_CLUSTER = 0.06  # high enough that communities end by themselves, and seldom at the cap
_RATIO_TOLERANCE = 0.05
_RATIO_TRIES = 20
_RESOLUTION_STEP = 4  # each level of the hierarchy divides the resolution by this


@dataclass(frozen=True)
class Clusters:
    items: Vocabulary
    labels: np.ndarray  # int32 [items], from 0 to len(self) - 1
    ids: np.ndarray  # int64 [clusters]
    """A label is only a row number in this clustering; an id stays with an interest for its life."""
    names: list[str]
    modularity: float
    """At resolution 1, on the edges that were clustered."""
    resolution: float
    hierarchy: np.ndarray  # int32 [levels, clusters]
    """Each interest's group on ever broader levels, each nested in the next."""
    next_id: int

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.labels, minlength=len(self))

    def on(self, items: Vocabulary) -> np.ndarray:
        """The labels of another vocabulary's items, with -1 for those not here."""
        return take_known(self.labels, self.items.rows(items), NONE)


def cluster_items(
    graph: ItemGraph,
    text: np.ndarray,
    titles: pa.Array,
    categories: pa.Array,
    settings: ClusterSettings,
    seed: int,
    start: Clusters | None = None,
    earlier: Sequence[Clusters] = (),
) -> Clusters:
    """Give every item an interest, with a warm start from `start` if there is one.

    An interest that matches one of `start`, or else one of `earlier`, keeps its id, and its name while that is true.
    So ids survive a clustering from scratch, and the live and backtest branches never use one id for two interests.
    """
    count = len(graph.items)
    if not count:
        raise RecsysError("There are no items to group into interests. Load some events first.")
    links = cluster_links(graph, settings)
    target_size = 1 / settings.ratio if settings.ratio else max(_LEAST_AVERAGE_SIZE, math.sqrt(count) / 4)
    capped = settings.size_cap and not settings.algorithm.startswith(CDLIB)
    cap = math.ceil(settings.size_cap * target_size) if capped else count
    previous = np.full(count, NONE, np.int32) if start is None else start.on(graph.items)

    linked = np.flatnonzero(np.diff(links.indptr))
    subgraph = links if len(linked) == count else links[linked][:, linked]
    detect = _detector(subgraph, previous[linked], cap, settings, seed)
    resolution = settings.resolution or max(1.0, _RESOLUTION_PER_CLUSTER * len(linked) / target_size)
    labels = np.full(count, NONE, np.int32)
    if len(linked) and settings.ratio:
        guess = resolution if start is None else start.resolution
        resolution, labels[linked] = _search_resolution(detect, guess, max(1, round(len(linked) / target_size)))
    elif len(linked):
        labels[linked] = detect(resolution)

    labels, previous = align_labels(labels, previous, settings.min_size)
    place_rest(labels, previous, links, text, settings.min_size, cap)
    groups = group_by_text(text, np.flatnonzero(labels == NONE), min(cap, math.ceil(1.5 * target_size)))
    for label, rows in enumerate(groups, labels.max() + 1):
        labels[rows] = label
    labels = dense(labels)

    history = list(earlier) if start is None else [start, *earlier]
    ids, next_id = assign_ids(graph.items, labels, history)
    names_by_id = [dict(zip(clusters.ids.tolist(), clusters.names, strict=True)) for clusters in history]
    previous_names = [[known[key] for known in names_by_id if key in known] for key in ids.tolist()]
    names = name_interests(labels, links.sum(axis=1), graph.items.ids, titles, categories, previous_names)
    hierarchy = _hierarchy(links, labels, resolution, seed)
    return Clusters(graph.items, labels, ids, names, modularity(links, labels), resolution, hierarchy, next_id)


def cluster_links(graph: ItemGraph, settings: ClusterSettings) -> sparse.csr_array:
    """The symmetric graph that is clustered. An edge that only one of its ends chose has half its weight."""
    chosen = strongest(graph.neighbours, settings.neighbours) if settings.neighbours else graph.neighbours
    links = chosen + chosen.T
    links.data /= 2
    return links


def _detector(
    links: sparse.csr_array, previous: np.ndarray, cap: int, settings: ClusterSettings, seed: int
) -> Callable[[float], np.ndarray]:
    """From a resolution to labels, with `NONE` for the members of communities that are too small."""
    find: Callable[[float], np.ndarray]
    if settings.algorithm.startswith(CDLIB):
        find = partial(cdlib_labels, settings, to_networkx(links), seed=seed)
    else:
        find = partial(louvain, links, max_size=cap, start=previous, inertia=settings.inertia, seed=seed)

    def detect(resolution: float) -> np.ndarray:
        labels = find(resolution)
        return dense(np.where(np.bincount(labels + 1)[labels + 1] < settings.min_size, NONE, labels))

    return detect


def _search_resolution(
    detect: Callable[[float], np.ndarray], resolution: float, wanted: int
) -> tuple[float, np.ndarray]:
    """Bisect for the resolution that gives `wanted` clusters, or comes closest."""
    low, high, best = 0.0, math.inf, (math.inf, resolution, np.empty(0))
    for _ in range(_RATIO_TRIES):
        labels = detect(resolution)
        found = int(labels.max()) + 1
        best = min(best, (abs(found - wanted), resolution, labels), key=lambda tried: tried[0])
        if best[0] <= _RATIO_TOLERANCE * wanted:
            break
        # Far too high a resolution also leaves few clusters, as most are too small to count.
        if found < wanted and np.mean(labels == NONE) < 0.5:
            low = resolution
        else:
            high = resolution
        resolution = 2 * low if high == math.inf else math.sqrt(low * high) or high / 2
    else:
        progress.say(f"  clusters.ratio asks for {wanted:,} communities; the closest found is {best[2].max() + 1:,}")
    return best[1:]


def _hierarchy(links: sparse.csr_array, labels: np.ndarray, resolution: float, seed: int) -> np.ndarray:
    """Cluster the clusters, at ever lower resolutions down to plain modularity's."""
    levels = [np.arange(labels.max() + 1, dtype=np.int32)]
    while len(levels) == 1 or resolution > 1:
        resolution = max(1.0, resolution / _RESOLUTION_STEP)
        members = membership(labels, labels.max() + 1)
        links = (members.T.tocsr() @ links @ members).tocsr()
        labels = louvain(links, resolution, seed=seed)
        levels.append(labels[levels[-1]])
    return np.stack(levels[1:])
