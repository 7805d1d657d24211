import networkx
import numpy as np
import pytest
from scipy import sparse

from recsys_assets.interests.graph import ItemGraph
from recsys_assets.interests.pagerank import find_interests
from recsys_assets.interests.rows import strongest
from recsys_assets.settings.interests import InterestSettings
from recsys_assets_tests.interests import plain
from recsys_assets_tests.interests.planted import blocks, cluster, planted_graph

ITEMS, USERS = 200, 80
SYMMETRIC = planted_graph(blocks(20, 10), outside=0.03)
GRAPH = ItemGraph(SYMMETRIC.items, strongest(SYMMETRIC.neighbours, 10))
ENGAGEMENTS = sparse.csr_array((np.random.default_rng(0).random((USERS, ITEMS)) < 0.1).astype(np.float32))
EXACT = {"per_item": ITEMS, "tolerance": 1e-6, "restart": 0.15}


@pytest.fixture(scope="module")
def clusters():
    return cluster(GRAPH)


def find(clusters, graph=GRAPH, engagements=ENGAGEMENTS, **settings):
    return find_interests(graph, clusters, engagements, InterestSettings(**settings))


def by_networkx(matrix, clusters, restart):
    graph = networkx.from_scipy_sparse_array(matrix, create_using=networkx.DiGraph)
    ranks = networkx.pagerank(graph, 0.85, restart, tol=1e-10, max_iter=500)
    masses = np.bincount(clusters.labels, [ranks[item] for item in range(ITEMS)])
    return masses / masses.sum()


def test_a_weighted_history_has_networkx_s_pagerank(clusters):
    history = {3: 1.0, 57: 0.5, 120: 2.0}
    weights = sparse.csr_array((list(history.values()), ([0, 0, 0], list(history))), (1, ITEMS))
    found = find(clusters, debias=0, **EXACT).of(weights).toarray()[0]
    assert found == pytest.approx(by_networkx(GRAPH.neighbours, clusters, history), abs=1e-5)


def test_debiasing_divides_by_everyone_s_pagerank(clusters):
    expected = by_networkx(GRAPH.neighbours, clusters, {3: 1}) / by_networkx(GRAPH.neighbours, clusters, None) ** 0.5
    found = find(clusters, debias=0.5, **EXACT).of_items.toarray()[3]
    assert found == pytest.approx(expected / expected.sum(), abs=1e-5)


def test_a_user_has_networkx_s_pagerank_on_the_user_item_graph(clusters):
    both = sparse.block_array([[None, ENGAGEMENTS.T], [ENGAGEMENTS, None]])
    found = find(clusters, method="user_item_pagerank", debias=0, **EXACT).of(ENGAGEMENTS).toarray()[5]
    assert found == pytest.approx(by_networkx(both, clusters, {ITEMS + 5: 1}), abs=1e-5)


def test_the_truncated_walk_is_the_plain_version_s(clusters):
    found = find(clusters, restart=0.5, tolerance=0.1, per_item=3, debias=0).of_items.toarray()
    expected = plain.interests(GRAPH.neighbours.toarray(), clusters.labels, restart=0.5, steps=4, carried=6, kept=3)
    assert found == pytest.approx(expected, abs=1e-5)


def test_counts_are_the_history_s_fractions(clusters):
    counts = np.bincount(clusters.labels, ENGAGEMENTS.toarray()[0])
    assert find(clusters, method="counts").of(ENGAGEMENTS).toarray()[0] == pytest.approx(counts / counts.sum())


def test_the_default_cuts_lose_little(clusters):
    found = find(clusters).of_items
    exact = strongest(find(clusters, per_item=ITEMS, tolerance=1e-6).of_items, 8).toarray()
    assert found.dtype == np.float32
    assert np.diff(found.indptr).max() == 8
    assert found.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert np.minimum(found.toarray(), exact / exact.sum(axis=1, keepdims=True)).sum(axis=1).min() > 0.95


def test_splitting_the_work_changes_nothing(clusters, monkeypatch):
    whole = find(clusters).of_items
    monkeypatch.setattr("recsys_assets.interests.pagerank._ROWS_PER_TASK", 7)
    assert np.array_equal(find(clusters).of_items.toarray(), whole.toarray())


@pytest.mark.parametrize("method", ["item_pagerank", "user_item_pagerank", "counts"])
def test_an_item_without_edges_has_its_own_cluster(clusters, method):
    graph = ItemGraph(GRAPH.items, sparse.csr_array((ITEMS, ITEMS), dtype=np.float32))
    of_items = find(clusters, graph, sparse.csr_array((0, ITEMS), dtype=np.float32), method=method).of_items
    assert np.array_equal(of_items.toarray(), np.eye(len(clusters))[clusters.labels])


def test_a_history_is_cut_to_its_strongest_and_an_empty_one_stays_empty(clusters):
    histories = sparse.vstack([ENGAGEMENTS[[0]], sparse.csr_array((1, ITEMS))], format="csr")
    interests = find(clusters)
    whole, cut = interests.of(histories).toarray(), interests.of(histories, keep=3).toarray()
    assert set(np.flatnonzero(cut[0])) == set(np.argsort(whole[0])[-3:])
    assert cut.sum(axis=1) == pytest.approx([1, 0])
