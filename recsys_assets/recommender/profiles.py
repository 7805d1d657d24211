"""What the model makes of a visitor and of an item, for looking into it."""

import re
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_assets.content.codes import item_codes
from recsys_assets.dataset.vocabulary import UNKNOWN, Vocabulary
from recsys_assets.recommender.api import Recommender
from recsys_assets.recommender.request import Request, on_rows

_HISTORY_SHOWN = 50
_INTERESTS_SHOWN = 8
_MATCHES_SHOWN = 12
_MOST_WORDS = 8


@dataclass(frozen=True)
class Titled:
    item_id: str
    title: str | None


@dataclass(frozen=True)
class Interest:
    name: str
    weight: float


@dataclass(frozen=True)
class VisitProfile:
    known: bool
    """Whether the log has the user. It is false for an anonymous visitor."""
    added: list[Titled]
    """The request's own items that the catalogue has."""
    history: list[Titled]
    """The latest items, newest first."""
    history_length: int
    interests: list[Interest]
    """The strongest in the mean of those items' interest vectors."""


@dataclass(frozen=True)
class Code:
    book: int
    code: int
    closeness: float


@dataclass(frozen=True)
class ItemProfile(Titled):
    categories: list[str]
    attributes: dict[str, str]
    interest: str
    engagements: int
    eligible: bool
    codes: list[Code]
    """Empty for an item with no text."""


def visit_profile(recommender: Recommender, request: Request) -> VisitProfile:
    histories = on_rows(recommender.log, [request], recommender.snapshot.now()).histories
    history = np.array(list(dict.fromkeys(histories.values[::-1].tolist())), np.int32)
    latest, names = history[:_HISTORY_SHOWN], recommender.bundle.model.uic.clusters.names
    [weights] = recommender.pipeline.search.space.user_interests(histories.newest(_HISTORY_SHOWN))
    labels = np.argsort(-weights, kind="stable")[:_INTERESTS_SHOWN]
    interests = [Interest(names[label], float(weights[label])) for label in labels if weights[label] > 0]
    [user], added = recommender.log.users.rows([request.user_id or ""]), recommender.log.items.rows(request.history)
    return VisitProfile(
        bool(user != UNKNOWN),
        _titled(recommender, added[added != UNKNOWN]),
        _titled(recommender, latest),
        len(history),
        interests,
    )


def item_profile(recommender: Recommender, item_id: str) -> ItemProfile:
    row, pipeline, catalogue = recommender.row_of(item_id), recommender.pipeline, recommender.log.catalogue
    text = replace(recommender.snapshot.texts, items=Vocabulary.of([item_id]), vectors=pipeline.text[[row]])
    codes = pc.list_flatten(item_codes(pipeline.pcr_ca.network.autoencoder, text)["codes"]).to_pylist()
    return ItemProfile(
        item_id,
        catalogue.titles[row].as_py(),
        catalogue.categories[row].as_py() or [],
        recommender.selector.attributes.of_item(row),
        pipeline.model.uic.clusters.names[recommender.selector.interests[row]],
        int(recommender.log.popularity[row]),
        bool(recommender.eligible[row]),
        [Code(**code) for code in codes],
    )


def find_items(recommender: Recommender, text: str) -> list[Titled]:
    """Items with every word of `text` in their title, or all of it in their id. Exact phrases come first."""
    log, words = recommender.log, re.findall(r"[^\W_]+", text)[:_MOST_WORDS] or [text]
    exact = np.union1d(_holding(log.catalogue.titles, text), _holding(log.items.ids, text))
    rows = np.union1d(exact, reduce(np.intersect1d, (_holding(log.catalogue.titles, word) for word in words)))
    return _titled(recommender, rows[np.lexsort((-log.popularity[rows], ~np.isin(rows, exact)))[:_MATCHES_SHOWN]])


def find_users(recommender: Recommender, text: str) -> list[str]:
    """The first users who have a history, and `text` in their id."""
    log = recommender.log
    rows = _holding(log.users.ids, text)
    names = (log.users.ids[row].as_py() for row in rows[log.histories.lengths[rows] > 0])
    return list(islice((name for name in names if name not in recommender.forgotten), _MATCHES_SHOWN))


def _holding(values: pa.Array, text: str) -> np.ndarray:
    return pc.indices_nonzero(pc.match_substring(values, text, ignore_case=True)).to_numpy().astype(np.int64)


def _titled(recommender: Recommender, rows: np.ndarray) -> list[Titled]:
    catalogue = recommender.log.catalogue
    return list(map(Titled, catalogue.items.names(rows), catalogue.titles.take(rows).to_pylist()))
