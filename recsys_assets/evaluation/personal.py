"""The personal baselines' lists, within fixed bounds of memory and work, and their settings."""

from dataclasses import dataclass

import numpy as np

from recsys_assets.dataset.events import Feedback
from recsys_assets.dataset.lists import Lists
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.requests import Requests
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.splits import Dataset, EvaluationSet
from recsys_assets.dataset.vocabulary import UNKNOWN, Vocabulary, take_known
from recsys_assets.evaluation.baselines import best_recent_share, popular
from recsys_assets.evaluation.peers import PEERS
from recsys_assets.retrieval.uic.index import best_unseen

MOST_ENGAGEMENTS = 2_000_000

_HALF_LIVES = (None, 20.0, 4.0)
_FAINTEST = 0.01
_USERS_IN_TUNING = 600
_USERS_AT_ONCE = 256


@dataclass(frozen=True)
class Choice:
    penalty: float
    half_life: float | None
    """An item this far back in a history counts half. With None, all count alike."""


@dataclass(frozen=True)
class Tuning:
    choices: dict[str, Choice]
    """By peer."""


class Personal:
    """A peer, fitted on the newest engagements with the items that have most of those."""

    def __init__(self, name: str, log: Log, penalty: float, most_items: int, seed: int) -> None:
        histories = _first_engagements(log.histories)
        if len(histories.values) > MOST_ENGAGEMENTS:
            histories = histories.where(histories.times >= log.time_at(1 - MOST_ENGAGEMENTS / len(histories.values)))
        counts = np.bincount(histories.values, minlength=len(log.items))
        self.items = np.argsort(-counts, kind="stable")[: min(most_items, np.count_nonzero(counts))].astype(np.int32)
        self.columns = np.full(len(log.items), UNKNOWN, np.int32)
        self.columns[self.items] = np.arange(len(self.items))
        self.eligible = log.eligible(log.end)[self.items]
        known = self._on_columns(histories)
        known = known.take(np.flatnonzero(known.lengths))
        self.score = PEERS[name].fit(known, Vocabulary(log.items.ids.take(self.items)), penalty, seed)

    def lists(self, requests: Requests, half_life: float | None, filler: np.ndarray) -> np.ndarray:
        """As long as the `filler` lists, whose items follow where the peer has nothing to say."""
        k, items = filler.shape[1], np.empty_like(filler)
        for rows in requests.batches(_USERS_AT_ONCE):
            given = self._on_columns(_first_engagements(requests.histories.take(rows)))
            seen = self._on_columns(requests.excluded.take(rows))
            weights = 0.5 ** (given.places_from_end / (half_life or np.inf))
            matrix = given.matrix(len(self.items), weights * (weights >= _FAINTEST))
            matrix.eliminate_zeros()
            scores = self.score(matrix)
            scores = np.where((scores > 0) & self.eligible, scores, -np.inf)
            own = take_known(self.items, best_unseen(scores, seen, k), UNKNOWN)
            rest = np.where((filler[rows, :, None] == own[:, None]).any(axis=2), UNKNOWN, filler[rows])
            items[rows] = Lists.best(np.hstack([own, rest]), np.zeros((len(rows), 2 * k)), k).items
        return items

    def _on_columns(self, histories: Sequences) -> Sequences:
        kept = histories.where(self.columns[histories.values] != UNKNOWN)
        return Sequences(kept.offsets, self.columns[kept.values], kept.times)


def _first_engagements(histories: Feedback) -> Sequences:
    return histories.where(histories.firsts).plain_values


def tune(dataset: Dataset, k: int, seed: int) -> Tuning:
    """By NDCG on the models' own validation window."""
    held_out, log = dataset.returning.sample(_USERS_IN_TUNING, np.random.default_rng(seed)), dataset.training
    filler = popular(log, held_out.requests, k, best_recent_share(dataset, k))
    return Tuning({name: _best_choice(name, log, held_out, filler, seed) for name in PEERS})


def _best_choice(name: str, log: Log, held_out: EvaluationSet, filler: np.ndarray, seed: int) -> Choice:
    found = {}
    for penalty in PEERS[name].penalties:
        peer = Personal(name, log, penalty, PEERS[name].most_items_in_tuning, seed)
        for half_life in _HALF_LIVES:
            found[Choice(penalty, half_life)] = held_out.quality(peer.lists(held_out.requests, half_life, filler))[
                1
            ].sum()
    return max(found, key=found.__getitem__)
