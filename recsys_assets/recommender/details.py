"""Where each item of a list came from, and what the final ranker saw in it."""

from dataclasses import dataclass

import numpy as np

from recsys_assets.dataset.requests import Requests
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.recommender.answers import Recommendations
from recsys_assets.recommender.api import Recommender
from recsys_assets.recommender.pipeline import Pipeline
from recsys_assets.recommender.request import Request, on_rows
from recsys_assets.settings.rules import Rules

_FEATURES_SHOWN = 3
_ITEMS_ANALYSED = 200


@dataclass(frozen=True)
class Effect:
    name: str
    """Of a source or a feature."""
    score: float
    """What the item's score would lose if this had the value of a typical candidate."""


@dataclass(frozen=True)
class ResultDetails:
    categories: list[str]
    tail: bool
    attributes: dict[str, str]
    """Those that the rules name."""
    sources: list[str]
    """Those that proposed the item. Like `features`, it is empty in a list that the ranker didn't order."""
    features: list[Effect]


def result_details(
    recommender: Recommender, answer: Recommendations, rules: Rules, request: Request | None = None
) -> list[ResultDetails]:
    log, pipeline, rules = recommender.log, recommender.pipeline, rules.resolved(recommender.settings.serving.rules)
    items = log.items.rows(answer.item_ids)
    proposals: dict[str, np.ndarray] = {}
    effects: list[list[Effect]] = []
    if request and request.kind != "trending" and not answer.fallback and len(items):
        requests = on_rows(log, [request], recommender.snapshot.now(), rules.repeats or request.kind == "again")
        proposals = pipeline.proposals(requests, recommender.selector.allowed(rules, requests.now[0]))
        effects = _effects(pipeline, requests, items[:_ITEMS_ANALYSED])
    named = {*rules.where, *rules.per, *(name for boost in rules.boost for name in boost.where)}
    return [
        ResultDetails(
            categories=log.catalogue.categories[item].as_py() or [],
            tail=bool(log.tail[item]),
            attributes={
                name: value for name, value in recommender.selector.attributes.of_item(item).items() if name in named
            },
            sources=[name for name, proposed in proposals.items() if item in proposed],
            features=effects[place] if place < len(effects) else [],
        )
        for place, item in enumerate(items.tolist())
    ]


def _effects(pipeline: Pipeline, requests: Requests, items: np.ndarray) -> list[list[Effect]]:
    """Score again with one part's columns at a time set to their medians over the request's candidates."""
    if pipeline.model.pcr_ca.settings.final == "pcr_ca":  # it alone orders the lists, and has no named features
        return []
    [candidates] = pipeline.candidates(requests, pipeline.eligible)
    both = np.concatenate([items, candidates[candidates != UNKNOWN]])[None]
    columns = {name: np.broadcast_to(column, both.shape) for name, column in pipeline.columns(requests, both).items()}
    own, shape = {name: column[:, : len(items)] for name, column in columns.items()}, (1, len(items))

    # NaN sorts last, so a column that is mostly unknown has an unknown median.
    typical = {name: np.full(shape, np.sort(column[0])[both.size // 2]) for name, column in columns.items()}
    whole, losses = pipeline.scores_from(own, requests, items[None]), {}
    for part in dict.fromkeys(name.partition(".")[0] for name in columns):
        changed = {name: column for name, column in typical.items() if name.partition(".")[0] == part}
        [losses[part]] = whole - pipeline.scores_from(own | changed, requests, items[None])
    by_item = ([Effect(part, float(loss[place])) for part, loss in losses.items()] for place in range(len(items)))
    return [sorted(effects, key=lambda effect: -abs(effect.score))[:_FEATURES_SHOWN] for effects in by_item]
