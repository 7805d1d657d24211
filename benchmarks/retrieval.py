"""UIC's training speed, and what searching within clusters costs and saves.

    python benchmarks/retrieval.py learning DATA/movielens-1m WORK    Recall@50 by training time
    python benchmarks/retrieval.py shares DATA/amazon-beauty WORK     Recall@50 by the share of items searched
    python benchmarks/retrieval.py search --items 80000               queries a second on a simulated store

WORK is a folder that `lists.py --protocol next` has filled.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import faiss
import numpy as np
import pyarrow as pa
from protocols import K, Split
from simulated import simulated_log

from recsys_assets import Recommender
from recsys_assets.dataset.lists import Lists
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.requests import Requests
from recsys_assets.dataset.splits import whole
from recsys_assets.interests.clusters import cluster_items
from recsys_assets.interests.graph import build_graph
from recsys_assets.interests.pagerank import find_interests
from recsys_assets.retrieval.uic.fit import fit_uic
from recsys_assets.retrieval.uic.model import UicModel
from recsys_assets.retrieval.uic.search import TowerSearch
from recsys_assets.settings.root import Settings
from recsys_assets.settings.simulation import SimulationSettings

QUERIES = 2048


def trained(log: Log, text: np.ndarray, settings: Settings) -> UicModel:
    """Graph, clusters, PageRank and towers, from nothing."""
    graph = build_graph(log.histories, log.items, settings.graph)
    clusters = cluster_items(graph, text, log.catalogue.titles, log.catalogue.categories, settings.clusters, 0)
    interests = find_interests(graph, clusters, log.histories.matrix(len(log.items)), settings.interests)
    return fit_uic(whole(log), graph, clusters, interests, text, settings.retrieval, 0)


def lists_of(retriever: TowerSearch, requests: Requests) -> np.ndarray:
    return Lists.in_batches(requests, K, lambda part: retriever.retrieve(part, K, part.excluded), "lists").items


def recall(split: Split, retriever: TowerSearch) -> float:
    log = retriever.log
    items = lists_of(retriever, log.requests(np.arange(len(log.users))))
    rows, ranks = np.indices(items.shape).reshape(2, -1)
    lists = {"user_id": log.users.ids.take(rows), "item_id": log.items.ids.take(items.ravel()), "rank": ranks}
    return split.score(pa.table(lists))["all"][0]


def searching(model: UicModel, share: float) -> UicModel:
    return replace(model, settings=model.settings.model_copy(update={"search_share": share, "search_at_least": 1}))


def learning(split: Split, recommender: Recommender) -> None:
    log, text = recommender.log, recommender.snapshot.text
    trained(log.before(int(log.time_at(0.02))), text, Settings(retrieval={"epochs": 1}))  # loads the kernels
    rows_per_event = Settings().retrieval.rows_per_event
    for epochs in (0.25, 0.5, 1):
        started = time.perf_counter()
        model = trained(log, text, Settings(retrieval={"epochs": 1, "rows_per_event": epochs * rows_per_event}))
        seconds = time.perf_counter() - started
        print(f"{epochs} epochs: {seconds:.1f} s, Recall@{K} {recall(split, model.search(log, text)):.4f}")


def shares(split: Split, recommender: Recommender) -> None:
    towers = recommender.bundle.model.uic
    found = {
        share: recall(split, searching(towers, share).search(recommender.log, recommender.snapshot.text))
        for share in (1.0, 0.1, 0.05)
    }
    for share, value in found.items():
        print(f"{share:.0%} searched: the towers' Recall@{K} is {value:.4f}, {value / found[1.0]:.1%} of exhaustive")


def rate(answer: Callable[[], np.ndarray]) -> tuple[float, np.ndarray]:
    answer()
    started = time.perf_counter()
    items = answer()
    return len(items) / (time.perf_counter() - started), items


def neighbours(index: faiss.Index, users: np.ndarray) -> np.ndarray:
    return index.search(users, K)[1]


def search(items: int) -> None:
    log, texts = simulated_log(SimulationSettings(apps=items, users=100_000, impressions=8_000_000))
    text = texts.on(log.items)
    model = trained(log, text, Settings(retrieval={"epochs": 2, "batch_size": max(512, items // 500)}))
    requests = log.requests(np.flatnonzero(log.histories.lengths)[:QUERIES])
    towers = model.search(log, text)
    vectors = towers.vectors.numpy()
    users, nothing = towers.user_vectors(requests)[:, 0], requests.histories.where(requests.histories.values < 0)
    flat = faiss.IndexFlatIP(vectors.shape[1])
    flat.add(vectors)
    speed, exact = rate(partial(neighbours, flat, users))
    print(f"SIMULATED, {items:,} items, {len(model.clusters):,} clusters\nfaiss flat: {speed:,.0f} queries/s")

    def report(name: str, answer: Callable[[], np.ndarray]) -> None:
        speed, found = rate(answer)
        kept = np.mean([np.isin(best, row).mean() for best, row in zip(exact, found, strict=True)])
        print(f"{name}: {speed:,.0f} queries/s, {kept:.1%} of the exact top {K}", flush=True)

    default = towers.budget
    for towers.budget in (default // 4, default // 2, 2 * default, default):
        report(f"clusters, {towers.budget:,} items searched", partial(towers.nearest, requests, users, nothing, K))
    # k-means by inner product fails on vectors of unequal length. One more number makes them equal, as faiss advises.
    centred = vectors - vectors.mean(axis=0)
    lengths = np.square(centred).sum(axis=1, keepdims=True)
    equal, asked = np.hstack([centred, np.sqrt(lengths.max() - lengths)]), np.pad(users, ((0, 0), (0, 1)))
    for name, base, wanted, metric in (
        ("inner product", centred, users, faiss.METRIC_INNER_PRODUCT),
        ("L2", equal, asked, faiss.METRIC_L2),
    ):
        ivf = faiss.index_factory(base.shape[1], f"IVF{round(4 * items**0.5)},Flat", metric)
        ivf.cp.niter, ivf.cp.max_points_per_centroid = 10, 64
        ivf.train(base)
        ivf.add(base)
        for ivf.nprobe in (8, 32, 64, 128, 256):
            report(f"faiss IVF by {name}, {ivf.nprobe} lists", partial(neighbours, ivf, wanted))
    print(f"towers, from histories to lists: {rate(partial(lists_of, towers, requests))[0]:,.0f} queries/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["learning", "shares", "search"])
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("work", type=Path, nargs="?")
    parser.add_argument("--items", type=int, default=80_000)
    args = parser.parse_args()
    if args.what == "search":
        search(args.items)
    else:
        measure = learning if args.what == "learning" else shares
        measure(Split(args.data / "events.parquet", "next"), Recommender.load(args.work / "home"))


if __name__ == "__main__":
    main()
