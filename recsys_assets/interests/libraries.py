"""The way to networkx and cdlib, which are slow to import and so are imported only here, on use."""

import contextlib
import difflib
import inspect
import io
import random
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from recsys_assets.errors import RecsysError
from recsys_assets.interests.louvain import NONE, dense
from recsys_assets.settings.interests import CDLIB, ClusterSettings

if TYPE_CHECKING:
    import networkx


def to_networkx(links: sparse.csr_array, nodes: np.ndarray | None = None) -> "networkx.Graph":
    """The edges of a symmetric matrix, or only those that touch `nodes`."""
    import networkx

    nodes = np.arange(links.shape[0]) if nodes is None else nodes
    edges = links[nodes].tocoo()
    graph = networkx.empty_graph(nodes.tolist())
    graph.add_weighted_edges_from(zip(nodes[edges.row].tolist(), edges.col.tolist(), edges.data.tolist(), strict=True))
    return graph


def load_cdlib() -> ModuleType:
    with contextlib.redirect_stdout(io.StringIO()):  # it prints which optional packages are missing
        import cdlib.algorithms
        import cdlib.evaluation
    return cdlib


def cdlib_labels(settings: ClusterSettings, graph: "networkx.Graph", resolution: float, seed: int) -> np.ndarray:
    """Dense labels by a function of `cdlib.algorithms`. A node in several communities gets the first."""
    functions = dict(inspect.getmembers(load_cdlib().algorithms, inspect.isfunction))
    name = settings.algorithm.removeprefix(CDLIB)
    if name not in functions:
        close = difflib.get_close_matches(name, functions, 1) or ["louvain"]
        raise RecsysError(f'cdlib has no algorithm "{name}". Set clusters.algorithm to one like "{CDLIB}{close[0]}".')
    offered = {"resolution": resolution, "weight": "weight", "seed": seed, "randomize": False}
    options = {key: value for key, value in offered.items() if key in inspect.signature(functions[name]).parameters}
    if (settings.resolution or settings.ratio) and "resolution" not in options:
        raise RecsysError(f'cdlib\'s "{name}" takes no resolution. Set clusters.resolution and clusters.ratio to 0.')
    state = random.getstate()
    random.seed(seed)  # igraph, behind many of them, draws from here
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            communities = functions[name](graph, **options).communities
        labels = np.full(len(graph), NONE, np.int32)
        for label, nodes in reversed(list(enumerate(communities))):
            labels[np.array(nodes, np.int64)] = label
    except Exception as error:  # a missing package, a required argument, a graph that it doesn't take
        raise RecsysError(
            f"cdlib's \"{name}\" can't cluster this graph: {error}\n"
            f'Set clusters.algorithm to "louvain", or to another of cdlib\'s, such as "{CDLIB}louvain".'
        ) from error
    finally:
        random.setstate(state)
    return dense(labels)
