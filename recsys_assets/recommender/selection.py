"""Filling one list position by position, under pins, caps, the tail's quota and exploration.

No position depends on a later one, which is what makes paging stable.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from recsys_assets.dataset.lists import Lists
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.recommender.attributes import Attribute


class Origin(IntEnum):
    RANKED = 0
    PINNED = 1
    EXPLORED = 2


class Pick(NamedTuple):
    item: int
    score: float
    origin: Origin
    propensity: float


@dataclass(frozen=True)
class Quotas:
    """What the lists of one batch share."""

    caps: Sequence[tuple[Attribute, int]]
    pins: dict[int, int]
    """Items by position, from 0."""
    page_size: int
    long_tail: float
    tail: np.ndarray
    explore: float
    new_items: np.ndarray


class Filling:
    def __init__(
        self, quotas: Quotas, allowed: np.ndarray, found: Lists, search: Callable[[np.ndarray], Lists]
    ) -> None:
        """`allowed` is this list's own mask, and is used up. `search` gives more like `found`, from within a mask."""
        self._quotas, self._open, self._search = quotas, allowed, search
        self._pins = {position: item for position, item in sorted(quotas.pins.items()) if allowed[item]}
        self._counts: list[Counter[int]] = [Counter() for _ in quotas.caps]
        self._queues = {False: _queue(found), True: []}
        self._exhausted: set[bool] = set()
        for item in self._pins.values():  # first, so that no cap is full before its pinned item comes
            self._take(item)

    def picks(self, length: int, rng: np.random.Generator | None) -> list[Pick]:
        quotas, size = self._quotas, self._quotas.page_size
        picks: list[Pick] = []
        for position in range(length):
            if position % size == 0:
                pinned = [self._pins[place] for place in range(position, position + size) if place in self._pins]
                head_room = size - math.ceil(round(quotas.long_tail * size, 6)) - int((~quotas.tail[pinned]).sum())
            tail_only = head_room <= 0 and self._best(tail_only=True) is not None  # a full list matters more
            best = self._best(tail_only)
            # Scores never rise down a list, so that sorting by them keeps its order.
            score = min([*(pick.score for pick in picks[-1:]), *(best[1:] if best else ())], default=0.0)
            if position in self._pins or (best is None and self._pins):
                item = self._pins.pop(position if position in self._pins else next(iter(self._pins)))
                picks.append(Pick(item, score, Origin.PINNED, 1.0))
                continue
            if best is None:
                break
            item, origin, propensity = self._draw(best[0], tail_only, rng) if rng else (best[0], Origin.RANKED, 1.0)
            picks.append(Pick(item, score, origin, propensity))
            head_room -= int(not quotas.tail[item])
            self._take(item)
        return picks

    def _draw(self, best: int, tail_only: bool, rng: np.random.Generator) -> tuple[int, Origin, float]:
        """Epsilon-greedy. The propensity is the item's probability here, given the positions above it."""
        quotas, (coin, spot) = self._quotas, rng.random(2)
        pool = quotas.new_items[self._open[quotas.new_items] & (quotas.tail[quotas.new_items] | (not tail_only))]
        if not len(pool):
            return best, Origin.RANKED, 1.0
        item = int(pool[int(spot * len(pool))]) if coin < quotas.explore else best
        propensity = quotas.explore / len(pool) * (item in pool) + (1 - quotas.explore) * (item == best)
        return item, Origin.RANKED if item == best else Origin.EXPLORED, propensity

    def _best(self, tail_only: bool) -> tuple[int, float] | None:
        """The best item that still fits, and its score. It searches again only when none is at hand."""
        tail = self._quotas.tail
        for queue in (self._queues[False], self._queues[True]) if tail_only else (self._queues[False],):
            for item, score in queue:
                if self._open[item] and (not tail_only or tail[item]):
                    return item, score
        if tail_only in self._exhausted:
            return None
        fitting = self._open & tail if tail_only else self._open
        self._queues[tail_only] = queue = _queue(self._search(fitting)) if fitting.any() else []
        if not queue:
            self._exhausted.add(tail_only)
        return queue[0] if queue else None

    def _take(self, item: int) -> None:
        self._open[item] = False
        for (attribute, cap), counts in zip(self._quotas.caps, self._counts, strict=True):
            for label in set(attribute.of_item(item).tolist()):
                counts[label] += 1
                if counts[label] == cap:
                    self._open[attribute.with_label(label)] = False


def _queue(found: Lists) -> list[tuple[int, float]]:
    pairs = zip(found.items[0].tolist(), found.scores[0].tolist(), strict=True)
    return [(item, score) for item, score in pairs if item != UNKNOWN]
