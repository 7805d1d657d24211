import numpy as np

from recsys_assets.interests.lineage import assign_ids
from recsys_assets_tests.interests.planted import blocks, cluster, clusters_of, planted_graph


def ids_of(labels, *previous):
    today = clusters_of(labels)
    ids, next_id = assign_ids(today.items, today.labels, previous)
    return ids.tolist(), next_id


def test_a_cluster_keeps_its_id_under_any_label_and_a_new_one_gets_an_unused_id():
    assert ids_of("111000222", clusters_of("000111", [7, 3], next_id=12)) == ([3, 7, 12], 13)


def test_the_larger_part_of_a_split_keeps_the_id():
    assert ids_of("00111", clusters_of("00000", [4])) == ([5, 4], 6)


def test_two_branches_share_an_id_only_for_the_same_interest():
    backtest, live = clusters_of("000"), clusters_of("000111")
    assert ids_of("000222111", backtest, live) == ([0, 2, 1], 3)
    assert ids_of("000111", backtest, clusters_of("111000")) == ([0, 2], 3)


def test_clustering_from_scratch_keeps_ids_and_names():
    before = cluster(planted_graph(blocks(10, 10)))
    after = cluster(planted_graph(blocks(10, 10), range(99, -1, -1), seed=1), earlier=[before])
    assert not np.array_equal(after.on(before.items), before.labels)
    assert np.array_equal(after.ids[after.on(before.items)], before.ids[before.labels])
    assert dict(zip(after.ids, after.names, strict=True)) == dict(zip(before.ids, before.names, strict=True))
