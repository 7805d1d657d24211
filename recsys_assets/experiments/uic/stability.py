"""How alike the interests are when they are found from a little more of the log."""

import numpy as np
import pyarrow as pa

from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.vocabulary import Vocabulary
from recsys_assets.experiments.study import Figures, Study
from recsys_assets.interests.clusters import Clusters, cluster_items
from recsys_assets.interests.graph import ItemGraph, build_graph
from recsys_assets.interests.stability import compare
from recsys_assets.settings.interests import ClusterSettings
from recsys_assets.settings.models import GraphSettings
from recsys_assets.settings.root import Settings


def graph_until(histories: Sequences, items: Vocabulary, percent: float, settings: GraphSettings) -> ItemGraph:
    """The graph of the earliest engagements, on only the items that they name."""
    past = histories.where(histories.times <= np.percentile(histories.times, percent))
    known, values = np.unique(past.values, return_inverse=True)
    past = Sequences.of_lengths(past.lengths, values, past.times)
    return build_graph(past, Vocabulary.of(items.names(known)), settings)


def by_graph_alone(graph: ItemGraph, settings: ClusterSettings, seed: int, start: Clusters | None = None) -> Clusters:
    count = len(graph.items)
    titles, categories = pa.nulls(count, pa.string()), pa.nulls(count, pa.list_(pa.string()))
    return cluster_items(graph, np.zeros((count, 1), np.float32), titles, categories, settings, seed, start)


def trial(study: Study, seed: int, first: int, percent: int) -> Figures:
    """From `percent` of the engagements to one more. Warm starts run on from the cut at `first`."""
    log, paper, ours = study.log, study.settings, Settings()

    def found(cut: int, graph: GraphSettings, settings: ClusterSettings, *, warm: bool = False) -> Clusters:
        def find() -> Clusters:
            start = found(cut - 1, graph, settings, warm=cut - 1 > first) if warm else None
            return by_graph_alone(graph_until(log.histories, log.items, cut, graph), settings, seed, start)

        return study.kept(("stability", cut, graph, settings, seed, warm and first), find)

    # The paper keeps one resolution, so only the first cut searches for it.
    resolution = found(first, paper.graph, paper.clusters).resolution
    fixed = paper.clusters.model_copy(update={"ratio": 0.0, "resolution": resolution})
    cuts = (percent, percent + 1)
    theirs = [found(cut, paper.graph, fixed) for cut in cuts]
    cold = [found(cut, ours.graph, ours.clusters) for cut in cuts]
    before, after = (found(cut, ours.graph, ours.clusters, warm=cut > first) for cut in cuts)
    labels = before.on(after.items)
    return {
        "ARI, paper's graph": compare(*theirs).ari,
        "ARI, ours, cold": compare(*cold).ari,
        "ARI, ours, warm": compare(before, after).ari,
        "Items that keep their interest, warm (%)": float(
            np.mean((before.ids[labels] == after.ids[after.labels])[labels >= 0])
        ),
        "Modularity, warm over cold": after.modularity / (cold[1].modularity or np.nan),
    }
