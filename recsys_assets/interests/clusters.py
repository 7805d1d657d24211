"""Items grouped into interests: the communities of the co-engagement graph."""

import math
from collections.abc import Callable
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
from recsys_assets.interests.lineage import forebears, overlaps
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
_BROADER = 4  # each level of the hierarchy divides the resolution by this


@dataclass(frozen=True)
class Clusters:
    items: Vocabulary
    labels: np.ndarray  # int32 [items], from 0 to len(self) - 1
    ids: np.ndarray  # int64 [clusters]
    """A label is a row number of today's; an id stays with an interest for its life."""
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
) -> Clusters:
    """Give every item an interest. Those that continue one of `start` keep its id and name."""
    count = len(graph.items)
    if not count:
        raise RecsysError("There are no items to group into interests. Load some events first.")
    links = cluster_links(graph, settings)
    size = 1 / settings.ratio if settings.ratio else max(_LEAST_AVERAGE_SIZE, math.sqrt(count) / 4)
    capped = settings.size_cap and not settings.algorithm.startswith(CDLIB)
    cap = math.ceil(settings.size_cap * size) if capped else count
    homes = np.full(count, NONE, np.int32) if start is None else start.on(graph.items)
    old_ids, old_names = ([], []) if start is None else (start.ids.tolist(), start.names)

    linked = np.flatnonzero(np.diff(links.indptr))
    detect = _detector(links if len(linked) == count else links[linked][:, linked], homes[linked], cap, settings, seed)
    resolution = settings.resolution or max(1.0, _RESOLUTION_PER_CLUSTER * len(linked) / size)
    labels = np.full(count, NONE, np.int32)
    if len(linked) and settings.ratio:
        guess = resolution if start is None else start.resolution
        resolution, labels[linked] = _search(detect, guess, max(1, round(len(linked) / size)))
    elif len(linked):
        labels[linked] = detect(resolution)

    # From here a label below len(old_ids) means that interest of `start`.
    labels, homes = _continue(labels, homes, len(old_ids), settings.min_size)
    place_rest(labels, homes, links, text, settings.min_size, cap)
    groups = group_by_text(text, np.flatnonzero(labels == NONE), min(cap, math.ceil(1.5 * size)))
    for label, rows in enumerate(groups, max(labels.max() + 1, len(old_ids))):
        labels[rows] = label

    used, labels = np.unique(labels).tolist(), dense(labels)
    kept = [label for label in used if label < len(old_ids)]
    born, first_id = len(used) - len(kept), 0 if start is None else start.next_id
    ids = np.array([*(old_ids[label] for label in kept), *range(first_id, first_id + born)], np.int64)
    known_names = [*(old_names[label] for label in kept), *[None] * born]
    names = name_interests(labels, links.sum(axis=1), graph.items.ids, titles, categories, known_names)
    hierarchy = _hierarchy(links, labels, resolution, seed)
    return Clusters(graph.items, labels, ids, names, modularity(links, labels), resolution, hierarchy, first_id + born)


def cluster_links(graph: ItemGraph, settings: ClusterSettings) -> sparse.csr_array:
    """The symmetric graph that is clustered. An edge that only one of its ends chose has half its weight."""
    chosen = strongest(graph.neighbours, settings.neighbours) if settings.neighbours else graph.neighbours
    links = chosen + chosen.T
    links.data /= 2
    return links


def _detector(
    links: sparse.csr_array, homes: np.ndarray, cap: int, settings: ClusterSettings, seed: int
) -> Callable[[float], np.ndarray]:
    """From a resolution to labels, with `NONE` for the members of communities that are too small."""
    find: Callable[[float], np.ndarray]
    if settings.algorithm.startswith(CDLIB):
        find = partial(cdlib_labels, settings, to_networkx(links), seed=seed)
    else:
        find = partial(louvain, links, max_size=cap, start=homes, inertia=settings.inertia, seed=seed)

    def detect(resolution: float) -> np.ndarray:
        labels = find(resolution)
        return dense(np.where(np.bincount(labels + 1)[labels + 1] < settings.min_size, NONE, labels))

    return detect


def _search(detect: Callable[[float], np.ndarray], resolution: float, wanted: int) -> tuple[float, np.ndarray]:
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


def _continue(labels: np.ndarray, homes: np.ndarray, old_count: int, min_size: int) -> tuple[np.ndarray, np.ndarray]:
    """Give each community its forebear's label or a fresh one, and forget the homes that were broken up."""
    count = labels.max() + 1
    found = forebears(overlaps(homes, labels, (old_count, count)))
    renamed = np.where(found == NONE, old_count + np.arange(count), found).astype(np.int32)
    # An interest made mostly of items without edges is in no community, and lives on all the same.
    known = homes != NONE
    outside = np.bincount(homes[known & (labels == NONE)], minlength=old_count)
    alive = (outside >= min_size) & (2 * outside > np.bincount(homes[known], minlength=old_count))
    alive[found[found != NONE]] = True
    return take_known(renamed, labels, NONE), np.where(take_known(alive, homes), homes, NONE)


def _hierarchy(links: sparse.csr_array, labels: np.ndarray, resolution: float, seed: int) -> np.ndarray:
    """Cluster the clusters, at ever lower resolutions down to plain modularity's."""
    levels = [np.arange(labels.max() + 1, dtype=np.int32)]
    while len(levels) == 1 or resolution > 1:
        resolution = max(1.0, resolution / _BROADER)
        members = membership(labels, labels.max() + 1)
        links = (members.T.tocsr() @ links @ members).tocsr()
        labels = louvain(links, resolution, seed=seed)
        levels.append(labels[levels[-1]])
    return np.stack(levels[1:])
