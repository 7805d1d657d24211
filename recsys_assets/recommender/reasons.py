"""Why an item is in a list. Each reason states only what the model or the log bears out."""

from enum import Enum

import numpy as np

from recsys_assets.dataset.log import Queries
from recsys_assets.dataset.vocabulary import UNKNOWN, take_known
from recsys_assets.ranking.groups import Groups
from recsys_assets.recommender.stages import Stage, Stages

_ITEMS_AT_ONCE = 1024


class Reason(Enum):
    """`{}` is the title of the item it points to. "Chose" covers clicks, installs and purchases alike."""

    ATTENTION = "Because you chose {}"
    TOGETHER = "People who chose {} also chose this"
    SAME_INTEREST = "In the same interest as {}"
    HISTORY = "Picked for your history as a whole"
    REPEAT = "You chose this before"
    POPULAR = "Popular lately"
    CATALOGUE = "From the catalogue"
    SIMILAR = "Similar to {}"
    MATCH = "Among the closest in meaning to your search"


Why = tuple[Reason, int]
"""With the row of the item it points to, or `UNKNOWN`."""


def personal_reasons(stages: Stages, queries: Queries, items: np.ndarray, stage: Stage) -> list[list[Why]]:
    """For [queries, k] items. Attention is quoted only for items whose place the ranker had a say in."""
    settings = stages.pcr_ca.settings
    ranked = settings.candidates if stage == "ranking" and stages.pcr_ca.share else 0
    history = queries.recent(settings.history)[0]
    attended = _most_attended(stages, queries, items[:, :ranked]) if ranked else items[:, :0]
    reasons = []
    for own, listed, causes, repeats in zip(history, items, attended, queries.histories.contains(items), strict=True):
        whys = [(Reason.ATTENTION, cause) for cause in causes.tolist()]
        if len(whys) < len(listed):
            whys += _from_links(stages, own[own != UNKNOWN], listed[len(whys) :])
        reasons.append([(Reason.REPEAT, UNKNOWN) if again else why for why, again in zip(whys, repeats, strict=True)])
    return reasons


def _most_attended(stages: Stages, queries: Queries, items: np.ndarray) -> np.ndarray:
    causes = np.empty_like(items)
    for rows in queries.batches(max(1, _ITEMS_AT_ONCE // items.shape[1])):
        groups = Groups.of_queries(stages.log, queries.take(rows), items[rows])
        causes[rows] = stages.ranker.most_attended(groups)
    return causes


def _from_links(stages: Stages, history: np.ndarray, items: np.ndarray) -> list[Why]:
    """The history item with the strongest edge to each item, or else the newest one of its interest."""
    if not len(history):
        return [(Reason.HISTORY, UNKNOWN)] * len(items)
    space = stages.retriever.space
    starts, ends = space.model_rows[history], take_known(space.model_rows, items, UNKNOWN)
    edges = stages.uic.graph.neighbours[starts[:, None].clip(0), ends.clip(0)].toarray()  # [history, items]
    edges *= (starts != UNKNOWN)[:, None] & (ends != UNKNOWN)
    alike = space.clusters[history, None] == space.clusters[items]
    columns = edges.any(axis=0), history[edges.argmax(axis=0)], alike.any(axis=0), history[alike.argmax(axis=0)]
    return [
        (Reason.TOGETHER, link) if linked else (Reason.SAME_INTEREST, kin) if related else (Reason.HISTORY, UNKNOWN)
        for linked, link, related, kin in zip(*(column.tolist() for column in columns), strict=True)
    ]


def fallback_reasons(popular: np.ndarray, items: np.ndarray) -> list[Why]:
    """A long or narrowed list runs out of popular items, and must then stop calling them so."""
    return [(Reason.POPULAR if is_popular else Reason.CATALOGUE, UNKNOWN) for is_popular in popular[items]]
