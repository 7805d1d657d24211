import json
import os
import subprocess
import sys

import numpy as np
import pytest
from sklearn import metrics as reference

from recsys_assets import metrics
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.splits import EvaluationSet
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.evaluation.scores import K, by_user

RANX = """
import json, sys, ranx
wanted, listed, names = json.load(sys.stdin)
found = ranx.evaluate(ranx.Qrels(wanted), ranx.Run(listed), names, return_mean=False)
print(json.dumps({name: values.tolist() for name, values in found.items()}))
"""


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


def test_precision_and_recall_equal_scikit_learns():
    relevant = np.random.default_rng(3).random((40, 30)) < 0.3
    listed, hits = np.tile(np.arange(30) < 10, (40, 1)), relevant[:, :10]
    precision, recall, *_ = reference.precision_recall_fscore_support(relevant, listed, average="samples")
    assert metrics.precision(hits).mean() == pytest.approx(precision)
    assert metrics.recall(hits, relevant.sum(axis=1)).mean() == pytest.approx(recall)


def test_each_users_figures_equal_ranxs_also_for_short_lists_and_long_targets():
    rng, users = np.random.default_rng(4), [f"{user:02}" for user in range(30)]
    targets = [rng.permutation(120)[: rng.integers(1, 80)] for _ in users]
    lists = np.array([rng.permutation(120)[:K] for _ in users])
    lists[::3, 7:] = UNKNOWN
    wanted = np.concatenate(targets)
    ours = by_user(EvaluationSet(None, Sequences.of_lengths(list(map(len, targets)), wanted, 0 * wanted)), lists)

    given = [
        {user: {str(item): 1 for item in own} for user, own in zip(users, targets, strict=True)},
        {
            user: {str(item): float(K - place) for place, item in enumerate(items) if item != UNKNOWN}
            for user, items in zip(users, lists, strict=True)
        },
        list(ours),
    ]
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}  # compiling ranx takes far longer than running it
    theirs = json.loads(
        subprocess.check_output([sys.executable, "-c", RANX], input=json.dumps(given), text=True, env=environment)
    )
    assert len(ours) == 6
    for name, values in ours.items():
        assert values == pytest.approx(theirs[name]), name
