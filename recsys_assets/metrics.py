"""Precision, recall, NDCG, AUC and log loss."""

import numpy as np


def precision(hits: np.ndarray) -> np.ndarray:
    """For each user, from [users, k] hits. An empty place is a miss."""
    return hits.mean(axis=1)


def recall(hits: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each user, from [users, k] hits and the number of items they wanted."""
    return hits.sum(axis=1) / wanted


def ndcg(hits: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return ndcg_terms(hits, wanted).sum(axis=1)


def ndcg_terms(hits: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """What each place of each list adds to its NDCG."""
    gains = 1 / np.log2(np.arange(hits.shape[1]) + 2)
    return hits * gains / np.cumsum(gains)[np.minimum(wanted, len(gains)) - 1, None]


def auc(labels: np.ndarray, scores: np.ndarray, groups: np.ndarray | None = None) -> float:
    """The probability that a positive outscores a negative, ties counting half.

    With `groups`, the mean over those that have both kinds. NaN if none has.
    """
    group = np.zeros(len(labels), int) if groups is None else np.unique(groups, return_inverse=True)[1]
    order = np.lexsort((scores, group))
    group, scores, labels = group[order], scores[order], labels[order]
    new_value = np.ones(len(labels), bool)
    new_value[1:] = (group[1:] != group[:-1]) | (scores[1:] != scores[:-1])
    tie = np.cumsum(new_value) - 1
    places = np.arange(len(labels)) - np.searchsorted(group, group) + 1
    ranks = (np.bincount(tie, places) / np.bincount(tie))[tie]
    positives = np.bincount(group, labels)
    pairs = positives * (np.bincount(group) - positives)
    wins = np.bincount(group, ranks * labels) - positives * (positives + 1) / 2
    return float(np.mean(wins[pairs > 0] / pairs[pairs > 0])) if pairs.any() else float("nan")


def log_loss(labels: np.ndarray, probabilities: np.ndarray) -> float:
    return float(-np.log(np.clip(np.where(labels, probabilities, 1 - probabilities), 1e-7, 1)).mean())


def margin(values: np.ndarray) -> float:
    """Half the width of a 95% interval for the mean."""
    return float(1.96 * values.std(ddof=1) / np.sqrt(len(values)))
