"""How fast the interests are found, beside networkx, cdlib and igraph.

    python benchmarks/interests.py DATA/movielens-1m

The folder holds `events.parquet`, with `user_id`, `item_id` and `timestamp`.
"""

import argparse
import random
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import igraph
import networkx
import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy import sparse

from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.vocabulary import Vocabulary
from recsys_assets.experiments.uic.stability import by_graph_alone
from recsys_assets.interests.clusters import Clusters, cluster_links
from recsys_assets.interests.graph import ItemGraph, build_graph
from recsys_assets.interests.libraries import load_cdlib, to_networkx
from recsys_assets.interests.louvain import louvain, modularity
from recsys_assets.interests.pagerank import find_interests
from recsys_assets.settings.interests import ClusterSettings, InterestSettings
from recsys_assets.settings.models import GraphSettings

T = TypeVar("T")

SEEDS = range(5)
SAMPLED_USERS = 5
HEAVY_USER_EVENTS = 20_000


def read_histories(folder: Path) -> tuple[Sequences, Vocabulary]:
    """Each user's first engagement with each item."""
    events = pq.read_table(folder / "events.parquet")
    if "event" in events.column_names:
        events = events.filter(pc.field("event") != "impression")
    events = events.group_by(["user_id", "item_id"], use_threads=False).aggregate([("timestamp", "min")])
    users, items = (events[name].combine_chunks().dictionary_encode() for name in ("user_id", "item_id"))
    owners, times = users.indices.to_numpy(), events["timestamp_min"].to_numpy().astype("datetime64[s]").astype(int)
    order = np.lexsort((times, owners))
    histories = Sequences.of_lengths(np.bincount(owners), items.indices.to_numpy()[order], times[order])
    return histories, Vocabulary(items.dictionary)


def timed(work: Callable[[], T], repeats: int = 3) -> tuple[float, T]:
    """The best of some runs, which leaves out compiling."""
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - began)
    return min(seconds), result


def ours(histories: Sequences, items: Vocabulary) -> tuple[ItemGraph, Clusters]:
    graph = build_graph(histories, items, GraphSettings())
    clusters, engagements = by_graph_alone(graph, ClusterSettings(), 0), histories.matrix(len(items))
    find_interests(graph, clusters, engagements, InterestSettings()).of(engagements)
    return graph, clusters


def against_igraph(links: sparse.csr_array, resolution: float) -> None:
    """Both without a size cap, which igraph lacks. Building igraph's graph is not counted."""
    edges = sparse.triu(links, format="coo")
    theirs = igraph.Graph(links.shape[0], np.column_stack(edges.coords), edge_attrs={"weight": edges.data.tolist()})

    def by_igraph(seed: int) -> np.ndarray:
        random.seed(seed)
        return np.array(theirs.community_multilevel("weight", resolution=resolution).membership)

    for name, find in {"ours": lambda seed: louvain(links, resolution, seed=seed), "igraph": by_igraph}.items():
        seconds, found = timed(lambda find=find: [find(seed) for seed in SEEDS])
        score = np.mean([modularity(links, labels, resolution) for labels in found])
        print(f"Louvain at resolution {resolution:.1f}, {name}: {seconds / len(SEEDS):.4f} s, modularity {score:.4f}")


def against_networkx(histories: Sequences, graph: ItemGraph, resolution: float, our_seconds: float) -> None:
    """They are handed our edges, so finding those counts only against us. Their PageRank stops as early as ours."""
    links, cdlib, settings = cluster_links(graph, ClusterSettings()), load_cdlib(), InterestSettings()
    building, (undirected, directed) = timed(
        lambda: (to_networkx(links), networkx.from_scipy_sparse_array(graph.neighbours, create_using=networkx.DiGraph)),
        repeats=1,
    )
    clustering, _ = timed(lambda: cdlib.algorithms.louvain(undirected, resolution=resolution, randomize=False), 1)
    users = np.random.default_rng(0).choice(len(histories), SAMPLED_USERS)
    restarts = [dict.fromkeys(histories.take(user[None]).values.tolist(), 1) for user in users]
    tolerance = settings.tolerance / len(graph.items)  # networkx multiplies it by the number of nodes
    sample, _ = timed(
        lambda: [networkx.pagerank(directed, 1 - settings.restart, restart, tol=tolerance) for restart in restarts], 1
    )
    walking = sample / SAMPLED_USERS * len(histories)
    total = building + clustering + walking
    print(
        f"networkx with cdlib: graphs {building:.1f} s + Louvain {clustering:.1f} s + PageRank {walking:.0f} s "
        f"(from {SAMPLED_USERS} users) = {total:.0f} s, {total / our_seconds:.0f} times ours"
    )


def with_heavy_user(histories: Sequences, items: Vocabulary) -> None:
    """The catalogue is padded on both sides of the comparison, so that the user has enough distinct items."""
    items = Vocabulary.of(map(str, range(max(len(items), HEAVY_USER_EVENTS))))
    heavy = Sequences.of_lengths(
        np.append(histories.lengths, HEAVY_USER_EVENTS),
        np.append(histories.values, np.random.default_rng(0).permutation(len(items))[:HEAVY_USER_EVENTS]),
        np.append(histories.times, np.arange(HEAVY_USER_EVENTS)),
    )
    for name, log in {"without": histories, "with": heavy}.items():
        seconds, _ = timed(lambda log=log: ours(log, items))
        tracemalloc.start()
        ours(log, items)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"{len(items):,} items, {name} a user of {HEAVY_USER_EVENTS:,} events: {seconds:.2f} s, {peak >> 20} MiB")


def speed(histories: Sequences, items: Vocabulary) -> None:
    seconds, (graph, clusters) = timed(lambda: ours(histories, items))
    print(f"Graph, Louvain and {len(histories):,} users' PageRank, ours: {seconds:.2f} s")
    against_networkx(histories, graph, clusters.resolution, seconds)
    for resolution in (1.0, clusters.resolution):
        against_igraph(cluster_links(graph, ClusterSettings()), resolution)
    with_heavy_user(histories, items)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    speed(*read_histories(parser.parse_args().folder))
