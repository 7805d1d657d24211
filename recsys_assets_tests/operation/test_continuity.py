from recsys_assets.operation.continuity import cluster_change
from recsys_assets_tests.interests.planted import clusters_of


def test_a_collapse_does_not_become_the_reference():
    spread, swallowed = clusters_of("00112233"), clusters_of("00000001")
    assert not cluster_change(spread, clusters_of("00011122"), 0.5).collapsed
    change = cluster_change(spread, swallowed, 0.5)
    assert change.collapsed and change.reference is spread
