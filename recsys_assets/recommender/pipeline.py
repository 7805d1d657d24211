"""Candidate sources, features and the final ranker, on row numbers. Training and serving both go through here."""

from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from recsys_assets.dataset.lists import Lists
from recsys_assets.dataset.log import Log
from recsys_assets.dataset.requests import Requests
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.parts import import_plugins
from recsys_assets.ranking.features.protocol import FEATURES, Candidates, Columns, FeatureSet, require_features
from recsys_assets.ranking.final import Scorer
from recsys_assets.ranking.pcr_ca import feature as pcr_ca_feature
from recsys_assets.ranking.pcr_ca.ranker import Ranker
from recsys_assets.recommender.model import Model
from recsys_assets.retrieval import sources as built_in_sources
from recsys_assets.retrieval.source import SOURCES, Context, Source
from recsys_assets.retrieval.uic.protocol import TOWERS
from recsys_assets.retrieval.uic.search import TowerSearch
from recsys_assets.storage import SchemaMismatch
from recsys_assets.training.device import full_precision

__all__ = ["Pipeline", "Stage", "built_in_sources", "pcr_ca_feature"]  # importing the last two registers them

Stage = Literal["retrieval", "ranking"]

_RARE = 0.3
_MOST_RANKED_WHOLE = 500  # where rules allow no more items than this, all of them are candidates


class Pipeline:
    """A model over one log, which may be newer than it."""

    def __init__(self, model: Model, log: Log, text: np.ndarray) -> None:
        require_parts(model)
        self.model, self.log, self.text = model, log, text
        self.context = Context(log, text, model.uic, model.pcr_ca.settings.candidates)

    @property
    def search(self) -> TowerSearch:
        return self.context.search

    @cached_property
    def sources(self) -> dict[str, Source]:
        return {name: SOURCES.named(name)(self.context, self.model.fitted(name)) for name in self.model.schema.sources}

    @cached_property
    def features(self) -> FeatureSet:
        return FeatureSet(self.model.schema.features, self.log)

    @cached_property
    def pcr_ca(self) -> Ranker:
        return Ranker(self.model.pcr_ca, self.model.pcr_ca.network(), self.log, self.text)

    @cached_property
    def eligible(self) -> np.ndarray:
        return self.log.eligible(self.log.end)

    @cached_property
    def similarity_vectors(self) -> np.ndarray:
        """A dot product is the mean of two cosines: of the texts, and of the towers' vectors."""
        tastes = self.search.towers.taste_vectors(self.search.vectors).numpy(force=True)
        tastes = tastes - tastes.mean(axis=0)
        tastes /= np.linalg.norm(tastes, axis=1, keepdims=True).clip(1e-9)
        return np.hstack([tastes, self.search.space.text]) / np.float32(np.sqrt(2))

    @property
    def reads_profiles(self) -> bool:
        """Whether user features and request context can shape the list of someone with no history."""
        return self.model.ranker.is_trained

    def require_columns(self) -> None:
        """Refuse a model whose ranker reads a column that its features no longer give. This builds all the tables."""
        columns = self.columns(self.log.requests(np.array([UNKNOWN])), np.zeros((1, 1), np.int32))
        for ranker in (self.model.ranker, self.model.repeat_ranker):
            require_features("The model", ranker.columns, columns)

    def lists(self, requests: Requests, k: int, stage: Stage = "ranking") -> Lists:
        """For any number of requests."""
        return Lists.in_batches(requests, k, lambda part: self.rank(part, k, stage), "recommending")

    @torch.inference_mode()
    @full_precision()
    def rank(self, requests: Requests, k: int, stage: Stage = "ranking", allowed: np.ndarray | None = None) -> Lists:
        """One batch's best `k` of the `allowed` items, which by default are the eligible ones."""
        allowed = self.eligible if allowed is None else allowed
        if stage == "retrieval":
            return self.search.retrieve(requests, k, requests.excluded, allowed)
        items = self.candidates(requests, allowed)
        lists = Lists.best(items, self.scores(requests, items), k)
        if (lists.items[:, -1] != UNKNOWN).all():
            return lists
        # The candidates don't grow with k, so that a short list is always the start of a longer one.
        return lists.followed_by(self.search.retrieve(requests, k, requests.excluded.with_values(items), allowed), k)

    @torch.inference_mode()
    def proposals(self, requests: Requests, allowed: np.ndarray) -> dict[str, np.ndarray]:
        """By source."""
        return {name: source.propose(requests, allowed) for name, source in self.sources.items()}

    def candidates(self, requests: Requests, allowed: np.ndarray) -> np.ndarray:
        """[requests, n] distinct items, padded with `UNKNOWN`."""
        if np.count_nonzero(allowed) <= _MOST_RANKED_WHOLE and not np.array_equal(allowed, self.eligible):
            proposed = [np.tile(np.flatnonzero(allowed), (len(requests), 1))]
        else:
            proposed = list(self.proposals(requests, allowed).values())
        return distinct(np.hstack([*proposed, np.full((len(requests), 1), UNKNOWN)]), requests.excluded, allowed)

    @torch.inference_mode()
    def columns(self, requests: Requests, items: np.ndarray) -> Columns:
        """Every feature of [requests, n] items, by name."""
        columns = self.features.of(Candidates(self.log, requests, items, self.pcr_ca))
        for name, source in self.sources.items():
            columns |= {f"{name}.{key}": scores for key, scores in source.score(requests, items).items()}
        return columns

    @torch.inference_mode()
    @full_precision()
    def scores(self, requests: Requests, items: np.ndarray, stage: Stage = "ranking") -> np.ndarray:
        """An item's score is the same whichever other items are asked for."""
        model = self.model
        if stage == "retrieval":
            return self.search.item_scores(requests, items.clip(0))
        if model.pcr_ca.settings.final == "pcr_ca":
            return self.pcr_ca.of_requests(requests, items)
        return self.scores_from(self.columns(requests, items), requests, items)

    def scores_from(self, columns: Columns, requests: Requests, items: np.ndarray) -> np.ndarray:
        """The final ranker's scores, given the items' features."""
        scorer = self._scorers[requests.repeats]
        scores = scorer(columns, items.shape) - self._penalties[items]
        return scores if requests.repeats else scorer.for_absences(scores, columns, self.absences(requests))

    def absences(self, requests: Requests) -> np.ndarray:
        """Seconds from each user's last event to the end of the log."""
        return (self.log.end - requests.events.last_times(self.log.end)).clip(0)

    @cached_property
    def _penalties(self) -> np.ndarray:
        """By item. Those far below the popularity of a typical engagement's item are all treated alike."""
        popularity = self.log.popularity
        typical = np.quantile(popularity, 0.5, weights=popularity, method="inverted_cdf")
        return self.model.pcr_ca.settings.popularity_penalty * np.log(popularity / typical + _RARE, dtype=np.float32)

    @cached_property
    def _scorers(self) -> dict[bool, Scorer]:
        """By whether lists have repeats."""
        plain, repeating = self.model.ranker, self.model.repeat_ranker
        return {False: Scorer(plain), True: Scorer(repeating if repeating.is_trained else plain)}


def require_parts(model: Model) -> None:
    """Refuse a model that names a source, a feature or towers that neither this code nor its plugins have."""
    schema = model.schema
    import_plugins(schema.plugins)
    wanted = (SOURCES, schema.sources), (FEATURES, schema.features), (TOWERS, [model.uic.settings.towers])
    gone = [
        f"the {parts.kind} {name} is gone" for parts, names in wanted for name in names if name not in parts.by_name
    ]
    if gone:
        raise SchemaMismatch(Path("The model"), gone)
    model.pcr_ca.require_inputs()


def distinct(items: np.ndarray, excluded: Sequences, allowed: np.ndarray) -> np.ndarray:
    """Each row's items once, less those that its list can't hold."""
    items = np.sort(items.astype(np.int32), axis=1)
    keep = (np.diff(items, axis=1, prepend=UNKNOWN) != 0) & allowed[items] & ~excluded.contains(items)
    return packed(items, keep)


def packed(items: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """Each row's kept items, moved to its start."""
    counts = keep.sum(axis=1)
    kept = np.full((len(items), max(counts.max(initial=0), 1)), UNKNOWN, np.int32)
    kept[np.arange(kept.shape[1]) < counts[:, None]] = items[keep]
    return kept
