"""The interests as a network, and how steady they have been."""

from collections.abc import Sequence

import duckdb
import numpy as np
from scipy import sparse

from recsys_assets.interests.clusters import Clusters
from recsys_assets.interests.graph import ItemGraph
from recsys_assets.interests.libraries import to_networkx
from recsys_assets.interests.rows import membership, strongest
from recsys_assets.reports.charts import Dot, Series, lines, scatter
from recsys_assets.reports.svg import BLUE, COLOURS, GREY
from recsys_assets.reports.text import printable

MAPPED, NAMED = 60, 12
_LINKS, _LINKS_DRAWN = 5, 2
_RUNS_SHOWN = 60


class InterestMap:
    """An interest's links are the summed edges between its items and another's."""

    def __init__(self, graph: ItemGraph, clusters: Clusters, popularity: np.ndarray) -> None:
        members = membership(clusters.labels, len(clusters))
        links = members.T.tocsr() @ graph.neighbours @ members
        self.links = sparse.csr_array(links + links.T - 2 * sparse.diags_array(links.diagonal()))
        self.links.eliminate_zeros()
        self.clusters, self.sizes = clusters, clusters.sizes
        self.engagements = np.bincount(clusters.labels, popularity, len(clusters)).astype(int)
        self.order = np.argsort(-self.engagements, kind="stable")
        broadest = clusters.hierarchy[-1] if len(clusters.hierarchy) else np.arange(len(clusters))
        families = dict(zip(dict.fromkeys(broadest[self.order].tolist()), COLOURS, strict=False))
        self.colours = [families.get(family, GREY) for family in broadest.tolist()]

    def graphml(self) -> str:
        """Every interest under its lasting id, with its strongest links."""
        import networkx

        network = to_networkx(strongest(self.links, _LINKS))
        for label, name in enumerate(self.clusters.names):
            facts = {"items": int(self.sizes[label]), "engagements": int(self.engagements[label])}
            network.add_node(label, name=printable(name), **facts)
        return "\n".join(networkx.generate_graphml(networkx.relabel_nodes(network, dict(enumerate(self.clusters.ids)))))

    def plot(self, seed: int) -> str:
        import networkx

        shown = self.order[:MAPPED]
        edges = list(to_networkx(strongest(self.links[shown][:, shown], _LINKS_DRAWN)).edges)
        # A faint tie to a hub keeps islands from drifting off and squeezing the rest.
        layout = networkx.Graph(edges)
        layout.add_edges_from(((len(shown), node) for node in range(len(shown))), weight=0.15)
        places = networkx.spring_layout(layout, k=0.3, iterations=150, seed=seed)
        radii = 4 + 13 * np.sqrt(self.engagements[shown] / max(self.engagements.max(), 1))
        dots = [
            Dot(f"{self.clusters.names[label]} ({self.sizes[label]:,} items)", self.colours[label], radius)
            if place >= NAMED
            else Dot(self.clusters.names[label], self.colours[label], max(radius, 9), str(place + 1))
            for place, (label, radius) in enumerate(zip(shown, radii, strict=True))
        ]
        return scatter(np.array([places[node] for node in range(len(shown))]), dots, "Interests", edges, 470)


def read_history(db: duckdb.DuckDBPyConnection) -> list[tuple[str, float]]:
    """The last runs' dates and ARIs, oldest first."""
    rows = db.sql("select strftime(log_end, '%Y-%m-%d'), ari from interest_history order by rowid").fetchall()
    return [(day or f"run {number}", ari) for number, (day, ari) in enumerate(rows, 1)][-_RUNS_SHOWN:]


def history_plot(history: Sequence[tuple[str, float]]) -> str:
    if len(history) < 2:
        return ""
    labels, aris = zip(*history, strict=True)
    return lines(labels, [Series("", BLUE, aris)], "Run, by the end of its log", "ARI with the run before", top=1)
