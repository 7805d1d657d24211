import numpy as np

from recsys_assets.dataset.vocabulary import Vocabulary
from recsys_assets.interests.clusters import Clusters
from recsys_assets.operation.continuity import cluster_change, with_known_ids


def clusters(labels, ids, names=None, next_id=None):
    items, labels = Vocabulary.of(map(str, range(len(labels)))), np.array([int(label) for label in labels], np.int32)
    names = list(names or (f"interest {key}" for key in ids))
    return Clusters(items, labels, np.array(ids), names, 0.5, 1.0, np.zeros((1, len(ids))), next_id or max(ids) + 1)


def test_clustering_from_scratch_keeps_ids_and_names():
    yesterday = clusters("000111", [7, 3], ["chess", "maps"], next_id=12)
    today = with_known_ids(clusters("111000222", [0, 1, 2], ["x", "y", "maps"]), None, [yesterday])
    assert (today.ids.tolist(), today.names, today.next_id) == ([3, 7, 12], ["maps", "chess", "maps (2)"], 13)


def test_two_branches_share_an_id_only_for_the_same_interest():
    backtest, live = clusters("000", [0]), clusters("000111", [0, 1], ["old", "born live"])
    today = with_known_ids(clusters("000222111", [0, 1, 2]), backtest, [live, backtest])
    assert (today.ids.tolist(), today.names[2], today.next_id) == ([0, 2, 1], "born live", 3)


def test_a_collapse_does_not_become_the_reference():
    spread, swallowed = clusters("00112233", range(4)), clusters("00000001", range(2))
    assert not cluster_change(spread, clusters("00011122", range(3)), 0.5).collapsed
    change = cluster_change(spread, swallowed, 0.5)
    assert change.collapsed and change.reference is spread
