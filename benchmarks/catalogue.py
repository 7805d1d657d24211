"""Graph, clusters, interests, index and training steps for a large simulated catalogue: seconds and peak memory.

    python benchmarks/catalogue.py [--items 1000000] [--engagements 50000000] [--set KEY=VALUE]...

All steps run in one process, which keeps each one's result. Users engage within a few planted topics, and otherwise
with what is popular. The index holds a part of each item's text vector, as wide as the towers'. They take only a few
steps: by rows, and then as they would if each step moved every item's vector.
"""

import argparse
import time
from collections.abc import Iterator
from unittest.mock import patch

import numpy as np
import pyarrow as pa
from peaks import COLUMNS, Steps, measured
from simulated import TEXT_WIDTH, noisy_texts, numbered, settings_with

from recsys_assets.content.basis import TextBasis
from recsys_assets.dataset.events import Events
from recsys_assets.dataset.log import DAY, NO_TIME, Catalogue, Impressions, Log
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.vocabulary import Vocabulary
from recsys_assets.interests.clusters import cluster_items
from recsys_assets.interests.graph import build_graph
from recsys_assets.interests.pagerank import find_interests
from recsys_assets.reports.text import table
from recsys_assets.retrieval.uic.index import ClusterIndex
from recsys_assets.retrieval.uic.next_items import NextItems
from recsys_assets.retrieval.uic.protocol import Sizes
from recsys_assets.retrieval.uic.space import Space
from recsys_assets.retrieval.uic.towers import HistoryTowers
from recsys_assets.settings.root import Settings
from recsys_assets.training import layers
from recsys_assets.training.loop import train

TOPIC_SIZE = 250
MEAN_HISTORY = 25
ON_TOPIC = 0.8
USERS_AT_ONCE = 50_000
SEARCHED, K = 1024, 100
TRAINED = 512  # steps


def draw_histories(items: int, engagements: int, rng: np.random.Generator) -> Sequences:
    """Item `i` has the topic `i % topics`, and low numbers are popular. An item stands once in a history."""
    topics, parts, left = max(1, items // TOPIC_SIZE), [], engagements
    while left:
        wanted = np.ceil(rng.lognormal(np.log(MEAN_HISTORY) - 0.5, 1, USERS_AT_ONCE)).astype(int)
        users = np.repeat(np.arange(USERS_AT_ONCE), wanted)
        topic = rng.integers(topics, size=(USERS_AT_ONCE, 3))[users, rng.integers(3, size=len(users))]
        within = topic + topics * (items // topics * rng.random(len(users)) ** 2).astype(int)
        anywhere = (items ** rng.random(len(users))).astype(int) - 1
        drawn = np.where(rng.random(len(users)) < ON_TOPIC, within, anywhere)
        first = np.sort(np.unique(users * items + drawn, return_index=True)[1])[:left]
        users = users[first]
        times = np.sort(users * 28 * DAY + rng.integers(28 * DAY, size=len(users))) % (28 * DAY)
        parts.append((np.bincount(users), drawn[first].astype(np.int32), times))
        left -= len(first)
    return Sequences.of_lengths(*map(np.concatenate, zip(*parts, strict=True)))


def build(count: int, engagements: int, settings: Settings) -> Steps:
    steps, rng = Steps(), np.random.default_rng(0)
    with steps.timing("simulating") as notes:
        items, histories = numbered(count), draw_histories(count, engagements, rng)
        topics = np.arange(count) % max(1, count // TOPIC_SIZE)
        text = noisy_texts(items, rng.standard_normal((topics.max() + 1, TEXT_WIDTH), np.float32)[topics], rng).vectors
        categories = pa.ListArray.from_arrays(np.arange(count + 1), numbered(count).ids.take(topics))
        notes.append(f"{len(histories):,} users")
    with steps.timing("graph") as notes:
        graph = build_graph(histories, items, settings.graph)
        notes.append(f"{graph.neighbours.nnz:,} edges")
    with steps.timing("clusters") as notes:
        clusters = cluster_items(graph, text, items.ids, categories, settings.clusters, settings.seed)
        notes.append(f"{len(clusters):,} interests, modularity {clusters.modularity:.2f}")
    with steps.timing("items' interests"):
        engaged = histories.matrix(count)
        interests = find_interests(graph, clusters, engaged, settings.interests)
    with steps.timing("every user's interests") as notes:
        starts = range(0, len(histories), USERS_AT_ONCE)
        weights = sum(interests.of(engaged[start : start + USERS_AT_ONCE]).nnz for start in starts)
        notes.append(f"{weights / len(histories):.0f} a user")
    with steps.timing("index"):
        vectors = np.ascontiguousarray(text[:, : settings.retrieval.width])
        index = ClusterIndex(vectors, clusters.labels, len(clusters), np.ones(count, bool))
    with steps.timing("search") as notes:
        users = np.arange(min(SEARCHED, len(histories)))
        budget = max(settings.retrieval.search_at_least, round(settings.retrieval.search_share * count))
        priorities = np.log(interests.of(engaged[users]).toarray() + 1e-9)
        index.search(engaged[users] @ vectors, priorities, budget, histories.take(users), K)
        notes.append(f"the best {K} of {budget:,} items for {len(users):,} users")
    del index, vectors, engaged
    with steps.timing("the towers' inputs"):
        log = as_log(items, histories)
        space = Space.of(log, text, TextBasis.of(text), clusters, interests, np.zeros(0, np.int32))
        towers = HistoryTowers(Sizes(len(histories), count, len(clusters), space.text.shape[1]), settings.retrieval)
        source = NextItems(towers, space, log, None, 0, rng)
        batches = list(source.batches())
    for how, limit, taken in (("by rows", 0, TRAINED), ("over the whole table", np.inf, TRAINED // 8)):
        with steps.timing(f"towers, {how}") as notes, patch.object(layers, "_LARGE_TABLE", limit):
            seconds = step_seconds(source, batches[:taken])
            notes.append(f"{1000 * seconds:.0f} ms a step, of {len(batches):,} in an epoch")
    return steps


def as_log(items: Vocabulary, histories: Sequences) -> Log:
    count, users, blank = len(items), len(histories), pa.nulls(len(items))
    catalogue = Catalogue(
        items,
        blank,
        blank,
        np.full(count, NO_TIME),
        np.ones(count, bool),
        np.ones(count, bool),
        np.zeros(count, np.int64),
        np.zeros((count, 0), np.int16),
    )
    nothing_shown = Impressions.of_pieces([], users, 0)
    events, anonymous = Events.plain(histories), Events.plain(Sequences.empty(1))
    return Log(
        catalogue, numbered(users), np.zeros((users, 0), np.int16), events, anonymous, nothing_shown, 28 * DAY, True
    )


def step_seconds(source: NextItems, batches: list[np.ndarray]) -> float:
    """The mean after the first quarter, in which the optimiser's state is allocated."""
    times = []

    def timed() -> Iterator[np.ndarray]:
        for batch in batches:
            yield batch
            times.append(time.perf_counter())

    once = source.settings.model_copy(update={"epochs": 1})
    train(source.towers, once, name="retrieval", batches=timed, losses=source.losses)
    return float(np.diff(times[len(times) // 4 :]).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--engagements", type=int, default=50_000_000)
    parser.add_argument("--set", action="append", default=[])
    asked = parser.parse_args()
    found = measured(build, asked.items, asked.engagements, settings_with(asked.set))
    print(f"SIMULATED: {asked.items:,} items, {asked.engagements:,} engagements\n")
    print(table(["step", *COLUMNS, ""], [[usage.name, *usage.cells, usage.note] for usage in found]))


if __name__ == "__main__":
    main()
