"""cdlib's scores for a clustering, as a second opinion beside our modularity."""

import contextlib
import io

import numpy as np

from recsys_assets.interests.clusters import Clusters, cluster_links
from recsys_assets.interests.graph import ItemGraph
from recsys_assets.interests.libraries import to_networkx
from recsys_assets.settings.interests import ClusterSettings

_SCORES = ("conductance", "internal_edge_density", "expansion", "flake_odf")
_MOST_EDGES = 20_000  # networkx holds each as Python objects


def partition_scores(graph: ItemGraph, clusters: Clusters, settings: ClusterSettings) -> dict[str, float]:
    """Unweighted means over the interests that have edges; on a large graph, over a sample of them."""
    links = cluster_links(graph, settings)
    degrees = np.diff(links.indptr)
    volumes = np.bincount(clusters.labels, degrees)
    order = np.random.default_rng(0).permutation(np.flatnonzero((volumes > 0) & (volumes <= _MOST_EDGES)))
    sample = order[np.cumsum(volumes[order]) <= _MOST_EDGES]
    if not len(sample):
        return {}
    with contextlib.redirect_stdout(io.StringIO()):  # it may print which optional packages are missing
        import cdlib.evaluation  # without its algorithms, which are slower to import
    # These scores read only the edges that touch a community, so the rest of the graph is left out.
    members = np.flatnonzero(np.isin(clusters.labels, sample) & (degrees > 0))
    network = to_networkx(links, members)
    partition = cdlib.NodeClustering([members[clusters.labels[members] == label].tolist() for label in sample], None)
    return {name: float(getattr(cdlib.evaluation, name)(network, partition).score) for name in _SCORES}
