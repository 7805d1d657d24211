"""What a list may hold. Rules steer the search itself, so a list is short only when too few items are eligible."""

import difflib
import math
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import pyarrow.compute as pc
from pydantic import Field, ValidationError

from recsys_assets.dataset.lists import Lists
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.vocabulary import UNKNOWN, Vocabulary
from recsys_assets.errors import RecsysError
from recsys_assets.settings.section import Section

Search = Callable[[np.ndarray, int, Sequences, np.ndarray | None], Lists]
"""For some rows of a batch: the best so many items that aren't seen and are allowed (by default, eligible)."""

Text = Annotated[str, Field(max_length=1000)]

_HEAD_SHARE = 0.2


class Rules(Section):
    """Delisted and unpublished items are left out whatever these say."""

    repeats: bool = False
    """Let items from the history come back, as for repeat purchases."""
    allow: tuple[Text, ...] | None = None
    """Only these item ids."""
    deny: tuple[Text, ...] = ()
    """None of these item ids."""
    categories: tuple[Text, ...] | None = None
    """Only items in at least one of these categories."""
    per_interest: int | None = Field(None, ge=1)
    """At most this many items of one interest."""
    long_tail: float = Field(0.0, ge=0, le=1)
    """The least share of the list that goes to items outside the most popular fifth, while there are any."""

    @classmethod
    def of(cls, **given: Any) -> "Rules":
        try:
            return cls(**given)
        except ValidationError as error:
            problem = error.errors()[0]
            name, cause = problem["loc"][0], problem["msg"].replace("tuple", "list")
            raise RecsysError(f'Bad rule "{name}": {cause}. The rules are {", ".join(cls.model_fields)}.') from None

    @classmethod
    def among(cls, candidates: Iterable[str | int]) -> "Rules":
        """For reranking: whoever chose the candidates has already decided about seen items."""
        return cls.of(allow=candidates, repeats=True)


class Shelf:
    """One catalogue as the rules see it."""

    def __init__(self, log: Log, interests: np.ndarray, depth: int) -> None:
        """`depth` is how many items to search at a time when some of them may be passed over."""
        self.log, self.interests, self.depth = log, interests, depth
        self.eligible = log.eligible(log.end)

    @cached_property
    def head(self) -> np.ndarray:
        """The most popular fifth of the eligible items, less any that tie with the rest."""
        counts = self.log.popularity[self.eligible]
        return self.log.popularity > (np.quantile(counts, 1 - _HEAD_SHARE) if len(counts) else 0)

    def lists(self, search: Search, seen: Sequences, k: int, rules: Rules) -> Lists:
        allowed, rows = self._allowed(rules), np.arange(len(seen))
        if rules.per_interest is None and not rules.long_tail:
            return search(rows, k, seen, allowed)
        first, lists = search(rows, self.depth, seen, allowed), Lists.empty(len(seen), k)
        for row in rows[:, None]:
            found = Lists(first.items[row], first.scores[row])
            filled = self._fill(search, row, found, seen.take(row), allowed, k, rules)
            lists.items[row], lists.scores[row] = filled.items, filled.scores
        return lists

    def _fill(
        self,
        search: Search,
        row: np.ndarray,
        found: Lists,
        seen: Sequences,
        allowed: np.ndarray | None,
        k: int,
        rules: Rules,
    ) -> Lists:
        """Take the best items that the quotas have room for, and search again among those that still fit."""
        cap, head_room = rules.per_interest or k, k - math.ceil(round(rules.long_tail * k, 6))
        allowed = self.eligible if allowed is None else allowed
        taken: Counter[int] = Counter()
        chosen = None
        while True:
            items, room = found.items[0][found.items[0] != UNKNOWN], k - taken.total()
            places: list[int] = []
            for place, label, is_head in zip(range(len(items)), self.interests[items], self.head[items], strict=True):
                if len(places) < room and taken[label] < cap and (head_room or not is_head):
                    places.append(place)
                    taken[label] += 1
                    head_room -= int(is_head)
            if places:
                part = Lists(found.items[:, places], found.scores[:, places])
                chosen = Lists.best(part.items, part.scores, k) if chosen is None else chosen.followed_by(part, k)
                seen = seen.with_values(part.items)
            if taken.total() == k or (not len(items) and head_room):
                return chosen or Lists.empty(1, k)
            if not len(items):  # the tail has run out, and a full list matters more
                head_room = k
            fits = allowed & ~np.isin(self.interests, [label for label, count in taken.items() if count == cap])
            found = search(row, self.depth, seen, fits if head_room else fits & ~self.head)

    def _allowed(self, rules: Rules) -> np.ndarray | None:
        """None when that is every eligible item, which lets the search keep to the user's interests."""
        if rules.allow is None and rules.categories is None and not rules.deny:
            return None
        allowed = self.eligible & ~self._mask(self.log.items.rows(rules.deny))
        if rules.allow is not None:
            allowed &= self._mask(self.log.items.rows(rules.allow))
        if rules.categories is not None:
            allowed &= self._mask(self._in_categories(rules.categories))
        return allowed

    def _mask(self, rows: np.ndarray) -> np.ndarray:
        mask = np.zeros(len(self.eligible), bool)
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
