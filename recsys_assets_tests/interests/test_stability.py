import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from recsys_assets.dataset.vocabulary import Vocabulary
from recsys_assets.interests.clusters import Clusters
from recsys_assets.interests.stability import Stability, compare


def clusters_of(*groups):
    items = Vocabulary.of(str(item) for group in groups for item in group)
    labels = np.repeat(np.arange(len(groups), dtype=np.int32), [len(group) for group in groups])
    ids = np.arange(len(groups))
    return Clusters(items, labels, ids, list(map(str, ids)), 0.0, 1.0, ids[None], len(ids))


@pytest.mark.parametrize("noise", [0, 0.2, 1])
def test_ari_is_scikit_learn_s_on_the_shared_items(noise):
    rng = np.random.default_rng(0)
    old = rng.integers(8, size=500)
    new = np.where(rng.random(500) < noise, rng.integers(8, size=500), old)
    before = clusters_of(*(np.flatnonzero(old[:400] == label) for label in range(8)))
    after = clusters_of(*(100 + np.flatnonzero(new[100:] == label) for label in reversed(range(8))))
    stability = compare(before, after)
    assert stability.shared_items == 300
    assert stability.ari == pytest.approx(adjusted_rand_score(old[100:400], new[100:400]))


@pytest.mark.parametrize("groups", [["abc"], ["a", "b", "c"], ["a"], ["ab", "cd"]])
def test_no_change_is_perfectly_stable(groups):
    stability = compare(clusters_of(*groups), clusters_of(*groups))
    assert (stability.ari, stability.births, stability.splits, stability.merges, stability.deaths) == (1, 0, 0, 0, 0)


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (["abcde", "fgh", "xyz"], (1, 0, 0, 0)),
        (["abc", "de", "fgh"], (0, 1, 0, 0)),
        (["abcdefgh"], (0, 0, 1, 0)),
        (["abcde"], (0, 0, 0, 1)),
        (["abcd", "efghxyz"], (0, 0, 0, 0)),
    ],
    ids=["birth", "split", "merge", "death", "drift"],
)
def test_changes_are_told_apart(after, expected):
    stability = compare(clusters_of("abcde", "fgh"), clusters_of(*after))
    assert (stability.births, stability.splits, stability.merges, stability.deaths) == expected


def test_catalogues_with_nothing_in_common():
    assert compare(clusters_of("ab"), clusters_of("wxy", "z")) == Stability(0.0, 0, 2, 0, 0, 1, 0.75)
