"""Retrieval, then ranking, on row numbers. Backtests and every interface get their lists here."""

from functools import cached_property
from typing import Literal

import numpy as np
import torch
from scipy.special import expit

from recsys_assets.dataset.lists import Lists
from recsys_assets.dataset.log import Log, Queries
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.ranking.groups import Groups, Rows
from recsys_assets.ranking.model import PcrCaModel
from recsys_assets.ranking.ranker import Ranker
from recsys_assets.retrieval.model import UicModel
from recsys_assets.retrieval.retriever import Retriever

Stage = Literal["retrieval", "ranking"]

_PAIRS_AT_ONCE = 300_000  # of a candidate and a history item; more would fall out of the CPU's cache


class Stages:
    def __init__(self, uic: UicModel, pcr_ca: PcrCaModel, log: Log, text: np.ndarray) -> None:
        self.uic, self.pcr_ca, self.log, self.text = uic, pcr_ca, log, text

    @cached_property
    def retriever(self) -> Retriever:
        return Retriever(self.uic, self.log, self.text)

    @cached_property
    def ranker(self) -> Ranker:
        return Ranker(self.pcr_ca, self.pcr_ca.network(), self.log, self.text)

    def lists(self, queries: Queries, k: int, stage: Stage = "ranking") -> Lists:
        """For any number of queries that have histories."""
        return Lists.in_batches(queries, k, lambda part: self.personal(part, k, stage), "recommending")

    @torch.inference_mode()
    def personal(
        self,
        queries: Queries,
        k: int,
        stage: Stage = "ranking",
        seen: Sequences | None = None,
        allowed: np.ndarray | None = None,
    ) -> Lists:
        """One batch of queries that have histories. `seen` and `allowed` are as for `Retriever.retrieve`."""
        if stage == "retrieval":
            return self.retriever.retrieve(queries, k, seen, allowed)
        return self.ranked(queries, self.retriever.retrieve(queries, self.depth(k), seen, allowed), k)

    def depth(self, k: int) -> int:
        """How many items to retrieve for a final list of `k`."""
        return max(k, self.pcr_ca.settings.candidates) if self.pcr_ca.share else k

    @torch.inference_mode()
    def ranked(self, queries: Queries, found: Lists, k: int) -> Lists:
        """The final lists, from the `depth(k)` items that retrieval found for one batch."""
        if not self.pcr_ca.share:
            return found
        count = self.pcr_ca.settings.candidates
        items, scores = found.items[:, :count], found.scores[:, :count]
        ranked = Lists.best(items, scores + self.pcr_ca.share * self.logits(queries, items), count)
        return ranked.followed_by(Lists(found.items[:, count:], found.scores[:, count:]), k)

    def logits(self, queries: Queries, items: np.ndarray) -> np.ndarray:
        """The ranker's, for [queries, candidates] items."""
        history = self.pcr_ca.settings.history
        longest = int(np.clip(queries.histories.lengths.max(initial=1), 8, history))
        step = max(1, _PAIRS_AT_ONCE // (longest * items.shape[1]))
        logits = np.empty(items.shape, np.float32)
        for rows in queries.batches(step):
            logits[rows] = self.ranker.of_groups(Groups.of_queries(self.log, queries.take(rows), items[rows]))
        return np.where(items == UNKNOWN, 0, logits)

    def score(self, users: np.ndarray, items: np.ndarray, times: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """Each row by itself: a click probability if the ranker saw impressions, and else a logit."""
        order = np.lexsort((times, users))
        logits = np.empty(len(users))
        logits[order] = self.ranker.logits(Rows(self.log, users[order], items[order], times[order], tokens[order]))
        return expit(logits) if self.pcr_ca.on_impressions else logits
