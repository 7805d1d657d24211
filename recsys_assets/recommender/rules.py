"""What a list may hold. Rules steer the search itself, so a list is short only when too few items are eligible."""

import difflib
import math
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from numbers import Real
from typing import Annotated, Any

import numpy as np
import pyarrow.compute as pc
from pydantic import BeforeValidator, Field, ValidationError

from recsys_assets.dataset.lists import Lists
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.requests import Requests
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.vocabulary import UNKNOWN, Vocabulary
from recsys_assets.errors import RecsysError
from recsys_assets.recommender.request import Id, id_text
from recsys_assets.settings.section import Section

Search = Callable[[Requests, int, np.ndarray], Lists]
"""Each request's best so many items, among those that a mask allows."""

Text = Annotated[str, Field(max_length=1000)]
ItemId = Annotated[
    Text, BeforeValidator(lambda name: id_text(name) if isinstance(name, Real) and not isinstance(name, bool) else name)
]

_DEPTH = 100  # items searched at a time, when a quota may pass some over


class Rules(Section):
    """Delisted and unpublished items are left out whatever these say."""

    repeats: bool = False
    """Let items from the history come back, as for repeat purchases. Disliked ones never do."""
    allow: tuple[ItemId, ...] | None = None
    """Only these item ids."""
    deny: tuple[ItemId, ...] = ()
    """None of these item ids."""
    categories: tuple[Text, ...] | None = None
    """Only items in at least one of these categories."""
    per_interest: int | None = Field(None, ge=1)
    """At most this many items of one interest."""
    long_tail: float = Field(0.0, ge=0, le=1)
    """The least fraction of the list that goes to items outside the most popular fifth, while there are any."""

    @classmethod
    def of(cls, **given: Any) -> "Rules":
        try:
            return cls(**given)
        except ValidationError as error:
            problem = error.errors()[0]
            name, cause = problem["loc"][0], problem["msg"].replace("tuple", "list")
            raise RecsysError(f'Bad rule "{name}": {cause}. The rules are {", ".join(cls.model_fields)}.') from None

    @classmethod
    def among(cls, candidates: Iterable[Id]) -> "Rules":
        """For reranking: whoever chose the candidates has already decided about seen items."""
        return cls.of(allow=candidates, repeats=True)


class Selector:
    """Applies rules to searches of one catalogue."""

    def __init__(self, log: Log, interests: np.ndarray) -> None:
        self.log, self.interests = log, interests

    def lists(self, search: Search, requests: Requests, k: int, rules: Rules, eligible: np.ndarray) -> Lists:
        allowed = self._allowed(rules, eligible)
        if rules.per_interest is None and not rules.long_tail:
            return search(requests, k, allowed)
        first, lists = search(requests, _DEPTH, allowed), Lists.empty(len(requests), k)
        for row in np.arange(len(requests))[:, None]:
            found = Lists(first.items[row], first.scores[row])
            filled = self._fill(search, requests.take(row), found, allowed, k, rules)
            lists.items[row], lists.scores[row] = filled.items, filled.scores
        return lists

    def _fill(
        self, search: Search, request: Requests, found: Lists, allowed: np.ndarray, k: int, rules: Rules
    ) -> Lists:
        """Take the best items that the quotas have room for, and search again among those that still fit."""
        cap, head_room, tail = rules.per_interest or k, k - math.ceil(round(rules.long_tail * k, 6)), self.log.tail
        taken: Counter[int] = Counter()
        chosen = None
        while True:
            items, room = found.items[0][found.items[0] != UNKNOWN], k - taken.total()
            places: list[int] = []
            for place, label, in_tail in zip(range(len(items)), self.interests[items], tail[items], strict=True):
                if len(places) < room and taken[label] < cap and (head_room or in_tail):
                    places.append(place)
                    taken[label] += 1
                    head_room -= int(not in_tail)
            if places:
                part = Lists(found.items[:, places], found.scores[:, places])
                chosen = Lists.best(part.items, part.scores, k) if chosen is None else chosen.followed_by(part, k)
                request = request.without(part.items)
            if taken.total() == k or (not len(items) and head_room):
                return chosen or Lists.empty(1, k)
            if not len(items):  # the tail has run out, and a full list matters more
                head_room = k
            fits = allowed & ~np.isin(self.interests, [label for label, count in taken.items() if count == cap])
            found = search(request, _DEPTH, fits if head_room else fits & tail)

    def _allowed(self, rules: Rules, eligible: np.ndarray) -> np.ndarray:
        allowed = eligible & ~self._mask(self.log.items.rows(rules.deny)) if rules.deny else eligible
        if rules.allow is not None:
            allowed = allowed & self._mask(self.log.items.rows(rules.allow))
        if rules.categories is not None:
            allowed = allowed & self._mask(self._in_categories(rules.categories))
        return allowed

    def _mask(self, rows: np.ndarray) -> np.ndarray:
        mask = np.zeros(len(self.log.items), bool)
        mask[rows[rows != UNKNOWN]] = True
        return mask

    @cached_property
    def categories(self) -> tuple[Vocabulary, Sequences]:
        """Their names, and each one's items."""
        lists = self.log.catalogue.categories
        tags = lists.flatten().fill_null("").dictionary_encode()
        labels, items = tags.indices.to_numpy(), pc.list_parent_indices(lists).to_numpy()
        sizes = np.bincount(labels, minlength=len(tags.dictionary))
        return Vocabulary(tags.dictionary), Sequences.of_lengths(sizes, items[labels.argsort()], np.zeros(len(items)))

    def _in_categories(self, wanted: tuple[str, ...]) -> np.ndarray:
        names, members = self.categories
        rows = names.rows(wanted)
        for place in np.flatnonzero(rows == UNKNOWN):
            name = wanted[place]
            close = difflib.get_close_matches(name, names.ids.to_pylist(), n=1)
            advice = f"Did you mean {close[0]!r}?" if close else "Spell it as the catalogue does."
            raise RecsysError(f"No item has the category {name!r}. {advice}")
        return members.take(np.unique(rows)).values
