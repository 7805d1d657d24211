"""The users for an item."""

from dataclasses import replace

import numpy as np

from recsys_assets.dataset.lists import answered
from recsys_assets.dataset.requests import Requests
from recsys_assets.recommender.pipeline import Pipeline
from recsys_assets.retrieval.sources.towers import Uic


def likeliest_users(pipeline: Pipeline, item: int, now: int, repeats: bool) -> tuple[np.ndarray, np.ndarray]:
    """All users with a history who may be shown the item, best first, and their scores.

    A score is the towers' log probability that the item is the user's next. The final ranker's scores order one user's
    items, and can't be compared between users.
    """
    log, towers = pipeline.log, Uic(pipeline.context, {})
    users = np.flatnonzero(log.histories.lengths)

    def score(requests: Requests) -> np.ndarray:
        items = np.full((len(requests), 1), item, np.int32)
        found = towers.score(requests, items)["log_probability"]
        return np.where(requests.excluded.contains(items), -np.inf, found)[:, 0]

    everyone = replace(Requests.of(log.events.take(users), users, now), repeats=repeats)
    scores = np.empty(len(users), np.float32)
    for rows, part in answered(everyone, score, "scoring users"):
        scores[rows] = part
    order = np.argsort(-scores, kind="stable")[: np.isfinite(scores).sum()]
    return users[order], scores[order]
