"""The recommender as its users see it: outside ids in, titled lists out. Every interface answers through it."""

import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from numbers import Integral
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_assets import progress, storage
from recsys_assets.dataset.lists import Lists
from recsys_assets.dataset.requests import Requests
from recsys_assets.dataset.tokens import feature_tokens
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.errors import RecsysError
from recsys_assets.home import Home
from recsys_assets.ingest.sources import Source, Table
from recsys_assets.recommender import saving, tables
from recsys_assets.recommender.answers import Recommendations, Recommended
from recsys_assets.recommender.bundle import Bundle
from recsys_assets.recommender.kinds import Kinds
from recsys_assets.recommender.pipeline import Pipeline, Stage
from recsys_assets.recommender.reasons import Reason, Why, personal_reasons, popular_reasons
from recsys_assets.recommender.request import Id, ListKind, Request, Time, id_text, on_rows
from recsys_assets.recommender.rules import Rules, Selector
from recsys_assets.recommender.snapshot import Snapshot
from recsys_assets.recommender.text_search import TextSearch
from recsys_assets.retrieval.uic.index import best_unseen
from recsys_assets.settings.file import read_settings
from recsys_assets.settings.root import Settings
from recsys_assets.settings.text import TextSettings
from recsys_assets.training.device import computing_on, device_of

LIST_SCHEMA = pa.schema({"user_id": pa.string(), "item_id": pa.string(), "rank": pa.int32(), "score": pa.float32()})
_USERS_IN_A_BATCH = 4096
_USERS_AT_ONCE = 128
_ROWS_SCORED_AT_ONCE = 1 << 21
_NO_RULES = Rules()


class Recommender:
    """Wherever a method takes `**rules`, they are the fields of `Rules`."""

    def __init__(
        self,
        bundle: Bundle,
        snapshot: Snapshot | None = None,
        version: int | None = None,
        text_model: TextSettings | None = None,
        device: str | None = None,
        settings: Settings | None = None,
    ) -> None:
        """`device` is for `export` and `score`. Single requests gain nothing from a GPU.

        `settings` say how `evaluate` reads events.
        """
        self.device, self.settings = device, settings or Settings()
        self.snapshot = snapshot.readable_by(bundle.snapshot) if snapshot else bundle.snapshot
        self.bundle, self.version, self.log, self.text_model = bundle, version, self.snapshot.log, text_model
        self.pipeline = Pipeline(bundle.model, self.log, self.snapshot.text)
        self.kinds = Kinds(self.pipeline)
        self._text_search = TextSearch(self.log.items, (snapshot or bundle.snapshot).texts)

    @classmethod
    def load(cls, home: str | os.PathLike[str] | None = None) -> "Recommender":
        """The home's champion, on its current snapshot. Or a folder that `save` wrote.

        It opens neither the warehouse nor MLflow.
        """
        place = Home(home)
        if saving.is_saved(place.root):
            bundle, settings = saving.load(place.root)
            loaded = cls(bundle, None, None, settings.text, settings.device, settings)
            loaded.pipeline.require_columns()
            return loaded
        version = place.require("champion").version
        bundle = storage.load(Bundle, place.folder("champion", version))
        settings = read_settings(place.settings_file)[0]
        loaded = cls(bundle, place.load(Snapshot, "snapshot"), int(version), settings.text, settings.device, settings)
        loaded.pipeline.require_columns()
        return loaded

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, with every user's history, as a folder that `load` opens."""
        saving.save(Bundle(self.bundle.model, self.snapshot), self.settings, Path(path).expanduser().resolve())

    def evaluate(self, later_events: Source | Sequence[Source]) -> pa.Table:
        """Our lists and the baselines' on events that the model hasn't seen, with a row for each method."""
        from recsys_assets.evaluation.holdout import holdout_table  # that layer is built on this one

        return holdout_table(self.pipeline, later_events, self.settings)

    def item_vectors(self) -> pa.Table:
        """`item_id` and `vector`, from the item tower."""
        return tables.item_vectors(self.pipeline)

    def user_vectors(self, ids: Iterable[Id]) -> pa.Table:
        """`user_id` and `vector`. Its dot product with an item's vector is the towers' score."""
        return tables.user_vectors(self.pipeline, ids)

    def recommend(
        self,
        user_id: Id | None = None,
        k: int = 10,
        *,
        history: Iterable[Id] | None = None,
        timestamp: Time | None = None,
        context: Mapping[str, Any] | None = None,
        list: ListKind = "for_you",
        stage: Stage = "ranking",
        **rules: Any,
    ) -> Recommendations:
        """One list: for a user, for an anonymous `history` of item ids (oldest first), or for a user's latest items."""
        request = Request.of(user_id, history, timestamp=timestamp, context=context, kind=list)
        return self.recommend_many([request], k, Rules.of(**rules), stage)[0]

    def recommend_many(
        self, asked: Sequence[Request], k: int = 10, rules: Rules = _NO_RULES, stage: Stage = "ranking"
    ) -> list[Recommendations]:
        """The same lists as one at a time, and much sooner."""
        length, now = self._length(k), self.snapshot.now()
        answers: dict[int, Recommendations] = {}
        # A batch shares its kind of list, and the items that are out by its time.
        alike: dict[tuple[ListKind, int], list[int]] = defaultdict(list)
        for place, request in enumerate(asked):
            alike[request.kind, bisect_right(self._releases, now if request.time is None else request.time)].append(
                place
            )
        for places in alike.values():
            for start in range(0, len(places), _USERS_AT_ONCE):
                batch = places[start : start + _USERS_AT_ONCE]
                answers |= dict(
                    zip(batch, self._answers([asked[place] for place in batch], now, length, rules, stage), strict=True)
                )
        return [answers[place] for place in range(len(asked))]

    def rerank(
        self,
        candidates: Sequence[Id],
        user_id: Id | None = None,
        *,
        history: Iterable[Id] | None = None,
        timestamp: Time | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> Recommendations:
        """The caller's own candidates, best first. Seen ones stay; disliked, delisted and unknown ones don't."""
        request = Request.of(user_id, history, timestamp=timestamp, context=context)
        return self.recommend_many([request], max(len(candidates), 1), Rules.among(candidates))[0]

    def similar(self, item_id: Id, k: int = 10, **rules: Any) -> Recommendations:
        """The items most like one, by who chooses them and by their text."""
        row, vectors = self.row_of(item_id), self.pipeline.similarity_vectors
        similarity = vectors @ vectors[row]
        similarity[row] = -np.inf
        return self._closest(similarity, k, Rules.of(**rules), (Reason.SIMILAR, row))

    def search(self, query: str, k: int = 10, **rules: Any) -> Recommendations:
        """The items whose text is closest in meaning. The first call loads the text model."""
        if self.text_model is None:
            raise RecsysError("Searching needs the home's text model. Use Recommender.load(home).")
        checked = Rules.of(**rules)
        return self._closest(self._text_search.cosines(query, self.text_model), k, checked, (Reason.MATCH, UNKNOWN))

    def export(self, k: int = 10, stage: Stage = "ranking", **rules: Any) -> pa.RecordBatchReader:
        """Every user's list, as a stream of `user_id`, `item_id`, `rank` and `score`."""
        part = partial(
            self.export_part, k=self._length(k), now=self.snapshot.now(), stage=stage, rules=Rules.of(**rules)
        )
        starts = progress.track(self.export_starts, "every user's list")
        return pa.RecordBatchReader.from_batches(LIST_SCHEMA, map(part, starts))

    @property
    def export_starts(self) -> range:
        return range(0, len(self.log.users), _USERS_IN_A_BATCH)

    def export_part(
        self, start: int, k: int, now: int, stage: Stage = "ranking", rules: Rules = _NO_RULES
    ) -> pa.RecordBatch:
        """The lists of the users from one of `export_starts` to the next."""
        length, log = self._length(k), self.log
        users = np.arange(start, min(start + _USERS_IN_A_BATCH, len(log.users)))
        answer = partial(self._for_batches._lists, k=length, rules=rules, stage=stage)
        with computing_on(self.device):  # here, since whoever reads an export may do so on another thread
            requests = replace(Requests.of(log.events.take(users), users, now), repeats=rules.repeats)
            lists = Lists.in_batches(requests, length, answer, "recommending")
        rows, places = np.nonzero(lists.items != UNKNOWN)
        ids = log.users.ids.take(users[rows]), log.items.ids.take(lists.items[rows, places])
        return pa.record_batch([*ids, (places + 1).astype(np.int32), lists.scores[rows, places]], LIST_SCHEMA)

    def score(self, rows: Table) -> np.ndarray:
        """PCR-CA's score for each row of `user_id`, `item_id` and, optionally, `timestamp` and a map of `features`.

        It is a click probability if the log had impressions, and else a logit that is good only for ordering.
        """
        table = tables.rows_to_score(rows)
        scorer, scores = self._for_batches, np.empty(len(table))
        with computing_on(self.device):
            for start in progress.track(range(0, max(len(table), 1), _ROWS_SCORED_AT_ONCE), "scoring rows"):
                scores[start : start + _ROWS_SCORED_AT_ONCE] = scorer._score(table.slice(start, _ROWS_SCORED_AT_ONCE))
        return scores

    def _score(self, rows: pa.Table) -> np.ndarray:
        if missing := [name for name in ("user_id", "item_id") if name not in rows.column_names]:
            raise RecsysError(f'The rows to score have no column "{missing[0]}".')
        log, count = self.log, len(rows)
        users, items = log.users.rows_of_column(rows["user_id"]), log.items.rows_of_column(rows["item_id"])
        now = self.snapshot.now()
        times = np.full(count, now)
        if "timestamp" in rows.column_names and log.timed:
            seconds = rows["timestamp"].cast(pa.timestamp("s"), safe=False).cast(pa.int64())
            times = pc.fill_null(seconds, now).to_numpy()
        tokens = feature_tokens(rows["features"]) if "features" in rows.column_names else np.zeros((count, 0), np.int16)
        return self.pipeline.pcr_ca.score(users, items, times, tokens)

    def score_items(self, user_id: Id, item_ids: Iterable[Id]) -> np.ndarray:
        """`score` for one user, now."""
        items = pa.array(map(id_text, item_ids), pa.string())
        return self._score(pa.table({"user_id": pa.repeat(id_text(user_id), len(items)), "item_id": items}))

    def row_of(self, item_id: Id) -> int:
        [row] = self.log.items.rows([id_text(item_id)])
        if row == UNKNOWN:
            raise RecsysError(
                f"The catalogue has no item {id_text(item_id)!r}. Find its id with `recsys search WORDS`."
            )
        return int(row)

    def unknown(self, item_ids: Sequence[str]) -> list[str]:
        rows = self.log.items.rows(item_ids)
        return list(dict.fromkeys(name for name, row in zip(item_ids, rows, strict=True) if row == UNKNOWN))

    @property
    def eligible(self) -> np.ndarray:
        """A mask of the items that a list may hold now."""
        return self.log.eligible(self.snapshot.now())

    @cached_property
    def selector(self) -> Selector:
        return Selector(self.log, self.pipeline.search.space.clusters)

    @cached_property
    def _for_batches(self) -> "Recommender":
        """One whose tables, which are built on first use, are on the device."""
        return self if device_of(self.device) == device_of(None) else Recommender(self.bundle, self.snapshot)

    @cached_property
    def _releases(self) -> list[int]:
        """The times at which more items become eligible."""
        published = self.log.catalogue.published
        return list(np.unique(published[self.log.popularity == 0]).tolist())

    def _lists(self, requests: Requests, k: int, rules: Rules, stage: Stage, kind: ListKind = "for_you") -> Lists:
        if stage not in get_args(Stage):
            raise RecsysError(f'The stage is {stage!r}. Give "retrieval" or "ranking".')

        def search(some: Requests, count: int, allowed: np.ndarray) -> Lists:
            return self.kinds.lists(kind, some, count, stage, allowed)

        return self.selector.lists(search, requests, k, rules, self.log.eligible(requests.now.max()))

    def _answers(self, batch: list[Request], now: int, k: int, rules: Rules, stage: Stage) -> Iterator[Recommendations]:
        kind = batch[0].kind
        requests = replace(on_rows(self.log, batch, now), repeats=rules.repeats or kind == "again")
        lists, strangers = self._lists(requests, k, rules, stage, kind), self.kinds.strangers(requests)
        reasons = {}
        if kind != "trending" and (personal := np.flatnonzero(~strangers).tolist()):
            found = personal_reasons(self.pipeline, requests.take(np.array(personal)), lists.items[personal], stage)
            reasons = dict(zip(personal, found, strict=True))
        for row, (request, items, scores) in enumerate(zip(batch, lists.items, lists.scores, strict=True)):
            whys = reasons.get(row) or popular_reasons(self.kinds.popular.is_popular, items)
            yield self._answer(items, scores, whys, (*request.history, *(rules.allow or ())), bool(strangers[row]))

    def _closest(self, similarity: np.ndarray, k: int, rules: Rules, why: Why) -> Recommendations:
        def search(requests: Requests, count: int, allowed: np.ndarray) -> Lists:
            items = best_unseen(np.where(allowed, similarity, -np.inf)[None], requests.excluded, count)
            return Lists.best(items, similarity[items], count)

        nobody = self.log.requests(np.array([UNKNOWN]))
        lists = self.selector.lists(search, nobody, self._length(k), rules, self.eligible)
        return self._answer(lists.items[0], lists.scores[0], [why] * lists.items.size, rules.allow or (), False)

    def _answer(
        self, items: np.ndarray, scores: np.ndarray, whys: list[Why], given: Sequence[str], is_fallback: bool
    ) -> Recommendations:
        ids, titles, interests = self._labels
        listed = []
        for item, score, (reason, cause) in zip(items.tolist(), scores.tolist(), whys, strict=True):
            if item != UNKNOWN:
                because, name = (None, None) if cause == UNKNOWN else (ids[cause], titles[cause] or ids[cause])
                text = reason.value.format(name)
                listed.append(Recommended(ids[item], titles[item], score, interests[item], text, because))
        return Recommendations(self.version, listed, is_fallback, self.unknown(given), self.snapshot.simulated)

    @cached_property
    def _labels(self) -> tuple[list[str], list[str | None], list[str]]:
        """Each item's id, title and interest. Arrow is slow at giving a few values at a time."""
        names = self.bundle.model.uic.clusters.names
        interests = [names[label] for label in self.selector.interests.tolist()]
        return self.log.items.ids.to_pylist(), self.log.catalogue.titles.to_pylist(), interests

    def _length(self, k: int) -> int:
        if not isinstance(k, Integral) or k < 1:
            raise RecsysError(f"k is {k!r}. Give a whole number of items, at least 1.")
        return min(int(k), len(self.log.items))
