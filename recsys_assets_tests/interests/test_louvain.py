import networkx
import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from recsys_assets.interests.libraries import load_cdlib, to_networkx
from recsys_assets.interests.louvain import NONE, _aggregate, _level_of, _move_nodes, dense, louvain, modularity
from recsys_assets_tests.interests import plain
from recsys_assets_tests.interests.planted import blocks, planted_links

pytestmark = pytest.mark.filterwarnings("ignore:The `randomize` parameter")  # cdlib repeats only with it

GROUPS = blocks(12, 15)
CLEAR = planted_links(GROUPS)
MURKY = planted_links(blocks(10, 30), inside=0.15, outside=0.03)


def communities(labels):
    return [set(np.flatnonzero(labels == label).tolist()) for label in range(labels.max() + 1)]


def test_finds_planted_communities():
    assert adjusted_rand_score(GROUPS, louvain(CLEAR)) == 1


@pytest.mark.parametrize("resolution", [0.5, 1, 3])
def test_modularity_is_networkx_s(resolution):
    labels = louvain(MURKY)
    expected = networkx.community.modularity(to_networkx(MURKY), communities(labels), resolution=resolution)
    assert modularity(MURKY, labels, resolution) == pytest.approx(expected)
    assert plain.modularity(MURKY.toarray(), labels, resolution) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("resolution", "cap", "inertia"), [(1, 40, 0), (3, 40, 0), (1, 6, 0), (1, 40, 0.1)])
def test_nodes_move_as_in_the_plain_version(resolution, cap, inertia):
    links, rng = planted_links(blocks(4, 10), inside=0.5, outside=0.1), np.random.default_rng(0)
    order, start = rng.permutation(40).astype(np.int32), rng.permutation(blocks(8, 5)).astype(np.int32)
    previous = start if inertia else np.full(40, NONE, np.int32)
    expected = plain.move_nodes(links.toarray().astype(float), start, order, resolution, cap, previous, inertia)
    labels, level = start.copy(), _level_of(links, previous, inertia)
    _move_nodes(level, labels, order, resolution / level.degrees.sum(), cap, 80, labels[:0])
    assert adjusted_rand_score(expected, labels) == 1 > adjusted_rand_score(start, labels)


def test_communities_are_aggregated_as_in_the_plain_version():
    labels, order = louvain(MURKY), np.arange(MURKY.shape[0], dtype=np.int32)
    level, _, parents = _aggregate(_level_of(MURKY, None, 0.0), labels, labels, order, len(order))
    expected = plain.aggregate(MURKY.toarray(), parents)
    assert adjusted_rand_score(labels, parents) == 1
    assert sparse.csr_array((level.weights, level.indices, level.indptr)).toarray() == pytest.approx(expected, rel=1e-5)
    assert level.degrees == pytest.approx(expected.sum(axis=1), rel=1e-5)


@pytest.mark.parametrize("resolution", [1, 4])
def test_modularity_is_no_lower_than_cdlib_s_or_networkx_s(resolution):
    graph = to_networkx(MURKY)
    ours = np.mean([modularity(MURKY, louvain(MURKY, resolution, seed=seed), resolution) for seed in range(5)])
    for theirs in (
        load_cdlib().algorithms.louvain(graph, resolution=resolution, randomize=False).communities,
        networkx.community.louvain_communities(graph, resolution=resolution, seed=0),
    ):
        assert ours >= networkx.community.modularity(graph, theirs, resolution=resolution)


def test_the_seed_alone_decides():
    assert np.array_equal(louvain(MURKY, seed=1), louvain(MURKY, seed=1))
    assert not np.array_equal(louvain(MURKY, seed=1), louvain(MURKY, seed=2))


@pytest.mark.parametrize("start", [None, np.zeros(len(GROUPS), np.int32)])
@pytest.mark.parametrize("cap", [1, 4, 10])
def test_no_community_is_over_the_cap(cap, start):
    assert np.bincount(louvain(CLEAR, max_size=cap, start=start, inertia=1)).max() == cap


def test_inertia_holds_a_start_that_is_about_as_good():
    start = louvain(MURKY, seed=1)
    assert adjusted_rand_score(start, louvain(MURKY, seed=2)) < 0.8
    assert adjusted_rand_score(start, louvain(MURKY, start=start, inertia=0.05, seed=2)) > 0.98


@pytest.mark.parametrize(
    "start",
    [GROUPS // 2, np.arange(len(GROUPS)) // 5, np.roll(GROUPS, 2), np.where(np.arange(len(GROUPS)) % 3, GROUPS, NONE)],
    ids=["must split", "must merge", "must move", "new nodes"],
)
def test_a_bad_start_is_repaired(start):
    assert adjusted_rand_score(GROUPS, louvain(CLEAR, 2, start=start, inertia=0.05)) == 1


@pytest.mark.parametrize("count", [1, 5])
def test_nodes_without_edges_stay_apart(count):
    assert sorted(louvain(sparse.csr_array((count, count), dtype=np.float32))) == list(range(count))


def test_dense_closes_gaps():
    assert dense(np.array([7, NONE, 2, 7])).tolist() == [1, NONE, 0, 1]
