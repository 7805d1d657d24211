import subprocess
import sys

import numpy as np
import pytest
from pydantic import ValidationError
from sklearn.metrics import adjusted_rand_score

from recsys_assets import storage
from recsys_assets.errors import RecsysError
from recsys_assets.interests import placement
from recsys_assets.interests.clusters import Clusters, cluster_links, nearest_cluster
from recsys_assets.interests.graph import ItemGraph
from recsys_assets.interests.quality import partition_scores
from recsys_assets.settings.interests import ClusterSettings
from recsys_assets_tests.interests.planted import blocks, cluster, planted_graph, text_about

pytestmark = pytest.mark.filterwarnings("ignore:The `randomize` parameter")  # cdlib repeats only with it

GROUPS = blocks(10, 10)
GRAPH = planted_graph(GROUPS)
CAP = 20  # of any catalogue this small


@pytest.mark.parametrize("algorithm", ["louvain", "cdlib.louvain", "cdlib.walktrap"])
def test_finds_planted_interests(algorithm):
    assert adjusted_rand_score(GROUPS, cluster(GRAPH, algorithm=algorithm).labels) == 1


def test_survives_storage(tmp_path):
    clusters = cluster(GRAPH)
    storage.save(clusters, tmp_path / "clusters")
    again = cluster(GRAPH, start=storage.load(Clusters, tmp_path / "clusters"), seed=1)
    assert (again.labels.dtype, again.ids.dtype) == (np.int32, np.int64)
    assert np.array_equal(again.labels, clusters.labels)
    assert (again.ids.tolist(), again.names) == (clusters.ids.tolist(), clusters.names)


def test_only_the_strongest_neighbours_are_clustered():
    weights = GRAPH.neighbours.toarray()
    chosen = weights * (weights >= np.sort(weights)[:, [-3]])
    assert np.allclose(cluster_links(GRAPH, ClusterSettings(neighbours=3)).toarray(), (chosen + chosen.T) / 2)
    assert np.allclose(cluster_links(GRAPH, ClusterSettings(neighbours=0)).toarray(), weights)


def test_the_cap_breaks_up_a_giant_community_unless_lifted():
    graph = planted_graph(blocks(2, 50))
    capped = cluster(graph, resolution=1).sizes
    assert capped.min() >= 3 and capped.max() <= CAP
    assert cluster(graph, resolution=1, size_cap=0, neighbours=0).sizes.tolist() == [50, 50]


@pytest.mark.parametrize("paper", [{}, {"neighbours": 0, "size_cap": 0, "min_size": 1}])
@pytest.mark.parametrize("ratio", [0.02, 0.05, 0.1])
def test_a_wanted_ratio_is_reached(ratio, paper):
    graph = planted_graph(blocks(6, 100), inside=0.1, outside=0.01)
    assert len(cluster(graph, ratio=ratio, **paper)) == pytest.approx(ratio * 600, rel=0.05)


def test_a_ratio_out_of_reach_is_reported(capsys):
    assert len(cluster(GRAPH, ratio=0.01, size_cap=0, neighbours=1)) > 1
    assert "the closest found" in capsys.readouterr().err


def test_the_hierarchy_nests_and_finds_planted_families():
    families = planted_graph(blocks(4, 80), inside=0.1, outside=0.002)
    graph = planted_graph(blocks(40, 8), inside=1, outside=0)
    clusters = cluster(ItemGraph(graph.items, graph.neighbours + families.neighbours), resolution=10)
    assert adjusted_rand_score(blocks(40, 8), clusters.labels) == 1
    assert adjusted_rand_score(blocks(4, 80), clusters.hierarchy[-1][clusters.labels]) == 1
    narrow, broad = clusters.hierarchy
    assert len(set(zip(narrow, broad, strict=True))) == len(set(narrow))


def test_an_item_without_edges_joins_the_interest_that_reads_like_it():
    topics = np.append(GROUPS, [3, 7])
    labels = cluster(planted_graph(np.append(GROUPS, [-1, -1])), text_about(topics)).labels
    assert adjusted_rand_score(topics, labels) == 1


def test_a_flood_of_items_without_edges_keeps_to_the_cap():
    topics = np.append(GROUPS, np.zeros(300, int))
    clusters = cluster(planted_graph(np.append(GROUPS, np.full(300, -1))), text_about(topics))
    assert clusters.sizes.min() >= 3 and clusters.sizes.max() <= CAP


def test_a_graph_without_edges_is_clustered_by_text():
    topics = np.random.default_rng(0).permutation(blocks(4, 10))
    graph = planted_graph(np.full(40, -1))
    clusters = cluster(graph, text_about(topics))
    assert adjusted_rand_score(topics, clusters.labels) == 1
    assert clusters.modularity == 0
    assert partition_scores(graph, clusters, ClusterSettings()) == {}
    assert np.array_equal(cluster(graph, text_about(topics), start=clusters).ids, clusters.ids)


@pytest.mark.parametrize("groups", [[-1], [-1, -1], [0, 0], [-1] * 100, [*GROUPS, -1]])
def test_every_item_gets_an_interest_with_nothing_to_go_by(groups):
    graph = planted_graph(np.array(groups), inside=1)
    first = cluster(graph)
    for clusters in (first, cluster(graph, start=first)):
        assert min(3, len(groups)) <= clusters.sizes.min() <= clusters.sizes.max() <= CAP
        assert len(set(clusters.names)) == len(clusters) == clusters.hierarchy.shape[1]


def test_nearest_cluster_goes_by_text_and_else_picks_the_smallest(monkeypatch):
    monkeypatch.setattr(placement, "_CELLS_PER_BLOCK", 16)
    text = text_about(GROUPS)
    new = np.vstack([text_about(np.arange(10), seed=1), np.zeros((1, 10), np.float32)])
    assert nearest_cluster(new, text[:-1], GROUPS[:-1], 10).tolist() == [*range(10), 9]
    assert nearest_cluster(new[:0], text, GROUPS, 10).tolist() == []
    assert nearest_cluster(new[:1], 0 * text, GROUPS, 10).tolist() == [0]


@pytest.mark.parametrize("algorithm", ["louvain", "cdlib.louvain"])
def test_interests_keep_ids_and_names_on_another_vocabulary(algorithm):
    before = cluster(GRAPH, algorithm=algorithm)
    numbers = np.random.default_rng(0).permutation(np.arange(10, 110))  # the first group leaves, and one arrives
    after = cluster(planted_graph(numbers // 10, numbers, seed=1), start=before, algorithm=algorithm)
    stayed = numbers < 100
    old, new = before.labels[numbers[stayed]], after.labels[stayed]
    assert np.array_equal(before.ids[old], after.ids[new])
    assert [before.names[label] for label in old] == [after.names[label] for label in new]
    assert set(after.ids[after.labels[~stayed]]) == {10}


def test_the_id_of_a_dead_interest_is_never_used_again():
    first = cluster(GRAPH)
    numbers = np.flatnonzero(first.labels != first.ids.argmax())
    second = cluster(planted_graph(GROUPS[numbers], numbers), start=first)
    assert set(cluster(GRAPH, start=second).ids) == {*range(9), 10}


def test_names_come_from_categories_or_else_title_words():
    groups = blocks(4, 10)
    kinds = ["Chess", "Yoga", "Weather", "Radio"]
    titles = [f"The {kinds[group]} {row}" for row, group in enumerate(groups)]
    categories = [["Apps", "Board games"] if group == 0 else ["Apps"] for group in groups]
    clusters = cluster(planted_graph(groups), titles=titles, categories=categories)
    for row, topic in zip(range(0, 40, 10), ["Board games", *kinds[1:]], strict=True):
        assert clusters.names[clusters.labels[row]].startswith(f"{topic}, like The {kinds[groups[row]]} ")


def test_names_are_short_and_distinct_when_the_items_are_not():
    names = cluster(GRAPH, titles=["The same\nlong title " * 20] * len(GROUPS)).names
    assert len(set(names)) == 10
    assert all(len(name) < 60 and "\n" not in name for name in names)


def test_partition_scores_match_their_definition():
    scores = partition_scores(GRAPH, cluster(GRAPH), ClusterSettings())
    edges = GRAPH.neighbours.toarray() > 0
    leaving = [edges[group == GROUPS][:, group != GROUPS].sum() / edges[group == GROUPS].sum() for group in range(10)]
    assert scores["conductance"] == pytest.approx(np.mean(leaving))


def test_partition_scores_sample_a_large_graph(monkeypatch):
    clusters = cluster(GRAPH)
    whole = partition_scores(GRAPH, clusters, ClusterSettings())
    monkeypatch.setattr("recsys_assets.interests.quality._MOST_EDGES", 400)
    sampled = partition_scores(GRAPH, clusters, ClusterSettings())
    assert sampled != whole
    assert sampled == pytest.approx(whole, rel=0.4)


def test_cdlib_is_imported_late_and_leaves_stdout_clean():
    script = (
        "import sys; from recsys_assets.interests import clusters, libraries, pagerank, quality, stability;"
        "assert not {'cdlib', 'networkx', 'sklearn', 'torch'} & set(sys.modules); libraries.load_cdlib()"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout == b""


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algorithm": "cdlib.louvian"}, '"cdlib.louvain"'),
        ({"algorithm": "cdlib.girvan_newman"}, "can't cluster this graph"),
        ({"algorithm": "cdlib.walktrap", "ratio": 0.1}, "takes no resolution"),
    ],
)
def test_an_algorithm_that_cannot_run_says_why(settings, message):
    with pytest.raises(RecsysError, match=message):
        cluster(GRAPH, **settings)


@pytest.mark.parametrize("settings", [{"algorithm": "leiden"}, {"ratio": 0.1, "resolution": 2}, {"size_cap": 0.5}])
def test_senseless_settings_are_refused(settings):
    with pytest.raises(ValidationError):
        ClusterSettings(**settings)
