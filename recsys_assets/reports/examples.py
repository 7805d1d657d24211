"""A look inside the models: sample lists, and maps of item vectors. No real user's history is shown."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from recsys_assets.dataset.log import Log
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.recommender.answers import Recommended
from recsys_assets.recommender.api import Recommender
from recsys_assets.recommender.request import Request
from recsys_assets.reports.charts import Dot, scatter
from recsys_assets.reports.svg import BLUE, COLOURS, GREY, INK

_HISTORY, _MAPPED = 3, 100
_NEIGHBOURS, _NEAREST = 40, 8
_FEWEST_DOTS = 5
_LATELY = 0.05  # the newest fraction of all engagements


@dataclass(frozen=True)
class Sample:
    who: str
    history: list[str]
    items: list[Recommended]


@dataclass(frozen=True)
class ListMap:
    plot: str
    items: int
    colours: dict[str, str]
    """By interest."""


@dataclass(frozen=True)
class Neighbourhood:
    item_id: str
    title: str
    plots: dict[str, str]
    nearest: dict[str, list[tuple[str, str]]]
    """Titles and their colours. Both fields go by the kind of vector."""


def sample_lists(recommender: Recommender) -> list[Sample]:
    """For made-up users, whose histories are the items that lately led some interests."""
    log, interests = recommender.log, recommender.selector.interests
    trending = _trending(log)
    leaders = np.sort(np.unique(interests[trending], return_index=True)[1])
    large, small = interests[trending[leaders[[0, len(leaders) // 4]]]]
    histories = {
        "User A, who keeps to a popular interest": trending[interests[trending] == large],
        "User B, who keeps to a smaller one": trending[interests[trending] == small],
        "User C, who has several": trending[leaders[len(leaders) > _HISTORY :]],
    }
    asked = [Request.of(None, log.items.names(rows[:_HISTORY])) for rows in histories.values()]
    answers = recommender.recommend_many(asked, _MAPPED)
    return [
        Sample(who, _titles(log, rows[:_HISTORY]), answer.items)
        for (who, rows), answer in zip(histories.items(), answers, strict=True)
    ]


def list_map(recommender: Recommender, items: list[Recommended], seed: int) -> ListMap | None:
    """UIC's vectors of a list's items, coloured by interest (its figure 5)."""
    if len(items) < _FEWEST_DOTS:
        return None
    rows = recommender.log.items.rows(item.item_id for item in items)
    vectors = recommender.pipeline.search.vectors[rows.tolist()].numpy(force=True)
    common = [name for name, _ in Counter(item.interest for item in items).most_common()]
    colours = dict(zip(common, COLOURS, strict=False))
    dots = [
        Dot(f"{item.title or item.item_id} ({item.interest})", colours.get(item.interest, GREY), 5) for item in items
    ]
    return ListMap(scatter(_tsne(vectors, seed), dots, "One list's items, by interest"), len(items), colours)


def neighbourhood(recommender: Recommender, item_id: str, seed: int) -> Neighbourhood | None:
    """The items nearest to one, by the text model and by PCR-CA's codes (its figure 4).

    A popular item stands in for one that is unknown or has no text.
    """
    log, pipeline = recommender.log, recommender.pipeline
    described = np.asarray(pipeline.text.any(axis=1))
    if described.sum() < _FEWEST_DOTS or not pipeline.model.pcr_ca.settings.content:
        return None
    [row] = log.items.rows([item_id])
    if row == UNKNOWN or not described[row]:
        row = np.where(described, log.popularity, -1).argmax()
    spaces = {"Before": pipeline.text, "After": pipeline.pcr_ca.table.semantic[1:].numpy(force=True)}
    near = {name: _nearest(vectors, row, described) for name, vectors in spaces.items()}
    before, after = (set(rows[:_NEAREST].tolist()) for rows in near.values())
    colours = dict.fromkeys(before, COLOURS[1]) | dict.fromkeys(after, COLOURS[2]) | dict.fromkeys(before & after, BLUE)
    rows = np.array(list(dict.fromkeys([row, *colours, *np.concatenate(list(near.values()))])))
    titles = dict(zip(rows.tolist(), _titles(log, rows), strict=True))
    dots = [Dot(titles[row], INK, 9, "★")]
    dots += [Dot(titles[other], colours.get(other, GREY), 5.5 if other in colours else 3.5) for other in rows[1:]]
    return Neighbourhood(
        log.items.ids[row].as_py(),
        titles[row],
        {name: scatter(_tsne(vectors[rows], seed), dots, f"{name} PCR-CA") for name, vectors in spaces.items()},
        {name: [(titles[other], colours[other]) for other in found[:_NEAREST]] for name, found in near.items()},
    )


def _trending(log: Log) -> np.ndarray:
    order = np.lexsort((-log.popularity, -log.recent_popularity(_LATELY)))
    return order[log.popularity[order] > 0]


def _nearest(vectors: np.ndarray, row: int, among: np.ndarray) -> np.ndarray:
    cosines = vectors @ vectors[row] / np.sqrt(np.einsum("ij,ij->i", vectors, vectors)).clip(1e-9)
    order = np.argsort(-cosines, kind="stable")
    return order[among[order] & (order != row)][:_NEIGHBOURS]


def _tsne(vectors: np.ndarray, seed: int) -> np.ndarray:
    from sklearn.manifold import TSNE

    # Exact is quicker for so few points, and a random start also works where all vectors are equal.
    options = {"method": "exact", "init": "random", "metric": "cosine", "max_iter": 500, "random_state": seed}
    return TSNE(perplexity=min(15, (len(vectors) - 1) / 3), **options).fit_transform(vectors)


def _titles(log: Log, rows: np.ndarray) -> list[str]:
    titles = log.catalogue.titles.take(rows).to_pylist()
    return [title or item_id for title, item_id in zip(titles, log.items.names(rows), strict=True)]
