import numpy as np
import pytest
from sklearn import metrics as reference

from recsys_assets import metrics


def test_auc_and_log_loss_equal_scikit_learns_with_ties():
    rng = np.random.default_rng(0)
    labels, scores = rng.random(500) < 0.3, rng.integers(1, 10, 500) / 10
    assert metrics.auc(labels, scores) == pytest.approx(reference.roc_auc_score(labels, scores))
    assert metrics.log_loss(labels, scores) == pytest.approx(reference.log_loss(labels, scores))


def test_grouped_auc_is_the_mean_over_groups_with_both_labels():
    rng = np.random.default_rng(1)
    labels, scores, groups = rng.random(300) < 0.3, rng.integers(0, 4, 300), rng.integers(0, 60, 300)
    mixed = [groups == group for group in set(groups) if len(set(labels[groups == group])) == 2]
    expected = np.mean([reference.roc_auc_score(labels[rows], scores[rows]) for rows in mixed])
    assert len(mixed) < len(set(groups))
    assert metrics.auc(labels, scores, groups) == pytest.approx(expected)


def test_ndcg_equals_scikit_learns_and_recall_counts_all_wanted_items():
    relevant = np.random.default_rng(2).random((40, 30)) < 0.3
    hits, wanted = relevant[:, :10], relevant.sum(axis=1)
    scores = np.tile(-np.arange(30), (40, 1))
    assert metrics.ndcg(hits, wanted).mean() == pytest.approx(reference.ndcg_score(relevant, scores, k=10))
    assert metrics.recall(np.array([[True, False, True]]), np.array([8])) == [0.25]
