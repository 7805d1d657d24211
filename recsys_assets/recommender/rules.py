"""Applying rules. They steer the search itself, so a list is short only when too few items are eligible."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from recsys_assets.dataset.lists import Lists
from recsys_assets.dataset.log import DAY, Log
from recsys_assets.dataset.requests import Requests
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.recommender.attributes import Attribute, Attributes, mask_of
from recsys_assets.recommender.kinds import newest_items
from recsys_assets.recommender.selection import Filling, Origin, Quotas
from recsys_assets.settings.rules import Rules

Search = Callable[[Requests, int, np.ndarray], Lists]
"""Each request's best so many items, among those that a mask allows. A short list is the start of a longer one."""

_DEPTH = 100  # items searched at a time, when a quota may pass some over


class Listing(NamedTuple):
    """Which part of a list is wanted, and under which rules."""

    rules: Rules
    k: int
    offset: int = 0


@dataclass(frozen=True)
class Page:
    """Some positions of each request's list. All are [requests, k], and a short list is padded with `UNKNOWN`."""

    items: np.ndarray
    scores: np.ndarray
    origins: np.ndarray
    propensities: np.ndarray

    @classmethod
    def of(cls, lists: Lists, offset: int = 0) -> "Page":
        items, scores = lists.items[:, offset:], lists.scores[:, offset:]
        return cls(items, scores, np.full(items.shape, Origin.RANKED, np.int8), np.ones(items.shape))


class Selector:
    """Applies rules to searches of one catalogue."""

    def __init__(self, log: Log, interests: np.ndarray) -> None:
        self.log, self.interests, self.attributes = log, interests, Attributes(log.catalogue)

    def page(
        self, search: Search, requests: Requests, visitors: Sequence[str], listing: Listing, scale: float = 1.0
    ) -> Page:
        """`visitors` name the requests, to seed their draws. `scale` is one unit of log odds, as a score."""
        rules, k, offset = listing
        now, length = requests.now.max(), offset + k
        allowed = self.allowed(rules, now)
        if rules.boost:
            search = partial(_boosted, search, self._boosts(rules, scale))
        if rules.fade < 1:
            search = partial(self._faded, search, scale * math.log(rules.fade))
        if not (rules.per_interest or rules.per or rules.long_tail or rules.pin or rules.explore):
            return Page.of(search(requests, length, allowed), offset)

        quotas, first = self._quotas(rules, k, now), search(requests, _DEPTH, allowed)
        page = Page.of(Lists.empty(len(requests), k))
        for row, visitor in enumerate(visitors):
            request = requests.take(np.array([row]))
            own = allowed & ~mask_of(request.excluded.values, len(allowed))
            found = Lists(first.items[[row]], first.scores[[row]])
            rng = _generator(rules.seed, visitor, int(request.now[0])) if rules.explore else None
            picks = Filling(quotas, own, found, partial(search, request, _DEPTH)).picks(length, rng)[offset:]
            for column, values in zip(vars(page).values(), zip(*picks, strict=True), strict=False):
                column[row, : len(picks)] = values
        return page

    def allowed(self, rules: Rules, now: int) -> np.ndarray:
        """A mask of the items that pass the filters."""
        items, allowed = self.log.items, self.log.eligible(now)
        if rules.deny:
            allowed &= ~mask_of(items.rows(rules.deny), len(items))
        if rules.allow is not None:
            allowed &= mask_of(items.rows(rules.allow), len(items))
        if rules.categories is not None:
            allowed &= self.attributes.in_categories(rules.categories)
        if rules.where:
            allowed &= self.attributes.meeting(rules.where)
        return allowed

    def ignored(self, requests: Requests) -> Sequences:
        """An entry for each time that a user was lately shown an item which they have never chosen."""
        shown = self.log.impressions.shown.take(requests.users)
        chosen, size = requests.histories, np.int64(len(self.log.items))
        return shown.where(~np.isin(shown.owners * size + shown.values, chosen.owners * size + chosen.values))

    def _faded(self, search: Search, penalty: float, requests: Requests, k: int, allowed: np.ndarray) -> Lists:
        """Search as much deeper as there are items that may sink."""
        times_ignored = self.ignored(requests).matrix(len(allowed))
        times_ignored.sum_duplicates()
        found = search(requests, k + int(np.diff(times_ignored.indptr).max()), allowed)
        rows = np.arange(len(requests))[:, None]
        counts = times_ignored[rows, found.items.clip(0)].toarray()
        return Lists.best(found.items, found.scores + np.float32(penalty) * counts, k)

    def _boosts(self, rules: Rules, scale: float) -> list[tuple[np.ndarray, float]]:
        """Masks that divide the catalogue, each with what it adds to a score."""
        rest, groups = np.ones(len(self.log.items), bool), []
        for boost in rules.boost:
            matching = rest & self.attributes.meeting(boost.where)
            groups.append((matching, scale * math.log(boost.by)))
            rest &= ~matching
        return [*groups, (rest, 0.0)]

    def _quotas(self, rules: Rules, page_size: int, now: int) -> Quotas:
        caps = [(self.attributes.named(name), cap) for name, cap in rules.per.items()]
        if rules.per_interest:
            caps.append((self._by_interest, rules.per_interest))
        pinned = zip(rules.pin.values(), self.log.items.rows(rules.pin).tolist(), strict=True)
        return Quotas(
            caps=caps,
            pins={position - 1: item for position, item in pinned if item != UNKNOWN},
            page_size=page_size,
            long_tail=rules.long_tail,
            tail=self.log.tail,
            explore=rules.explore,
            new_items=np.flatnonzero(newest_items(self.log, now)) if rules.explore else np.zeros(0, int),
        )

    @cached_property
    def _by_interest(self) -> Attribute:
        return Attribute(np.arange(len(self.interests)), pa.array(self.interests), len(self.interests))


def _boosted(
    search: Search, groups: list[tuple[np.ndarray, float]], requests: Requests, k: int, allowed: np.ndarray
) -> Lists:
    """Each group is searched on its own, so a boost also reaches items that no source would have proposed."""
    found = [(search(requests, k, within), bonus) for mask, bonus in groups if (within := allowed & mask).any()]
    if not found:
        return Lists.empty(len(requests), k)
    items = np.hstack([lists.items for lists, _ in found])
    return Lists.best(items, np.hstack([lists.scores + np.float32(bonus) for lists, bonus in found]), k)


def _generator(seed: int, visitor: str, now: int) -> np.random.Generator:
    """The same on every server, and all day."""
    digest = hashlib.blake2b(f"{seed}/{now // DAY}/{visitor}".encode(errors="replace"), digest_size=16).digest()
    return np.random.default_rng(int.from_bytes(digest))
