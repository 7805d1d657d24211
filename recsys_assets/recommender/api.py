"""The recommender as its users see it: outside ids in, titled lists out. Every interface answers through it."""

import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_assets import progress, storage
from recsys_assets.dataset.lists import Lists, answered
from recsys_assets.dataset.requests import Requests
from recsys_assets.dataset.tokens import feature_tokens
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.errors import RecsysError
from recsys_assets.home import Home
from recsys_assets.ingest.sources import Source, Table
from recsys_assets.recommender import saving, tables
from recsys_assets.recommender.answers import Audience, Prospect, Recommendations, Recommended
from recsys_assets.recommender.audience import likeliest_users
from recsys_assets.recommender.bundle import Bundle
from recsys_assets.recommender.complements import Complements
from recsys_assets.recommender.kinds import Kinds
from recsys_assets.recommender.pipeline import Pipeline, Stage
from recsys_assets.recommender.reasons import Reason, Why, personal_reasons, popular_reasons
from recsys_assets.recommender.request import Id, ListKind, Request, Time, id_text, on_rows
from recsys_assets.recommender.rules import Listing, Page, Selector
from recsys_assets.recommender.selection import Origin
from recsys_assets.recommender.snapshot import Snapshot
from recsys_assets.recommender.text_search import TextSearch
from recsys_assets.settings.file import read_settings
from recsys_assets.settings.root import Settings
from recsys_assets.settings.rules import Rules
from recsys_assets.settings.text import TextSettings
from recsys_assets.tombstones import Tombstones
from recsys_assets.training.device import computing_on, device_of

LIST_SCHEMA = pa.schema({"user_id": pa.string(), "item_id": pa.string(), "rank": pa.int32(), "score": pa.float32()})
_USERS_IN_A_BATCH = 4096
_USERS_AT_ONCE = 128
_ROWS_SCORED_AT_ONCE = 1 << 21
_NO_RULES = Rules()
_COSINE_SCALE = 0.1  # the rise in a cosine that boosts and fading take for one unit of log odds
_REASONS_BY_ORIGIN = {Origin.PINNED: (Reason.PINNED, UNKNOWN), Origin.EXPLORED: (Reason.EXPLORED, UNKNOWN)}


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

        `settings` say how `evaluate` reads events, and hold the named sets of rules.
        """
        self.device, self.settings = device, settings or Settings()
        self.snapshot = snapshot.readable_by(bundle.snapshot) if snapshot else bundle.snapshot
        self.bundle, self.version, self.log, self.text_model = bundle, version, self.snapshot.log, text_model
        self.pipeline = Pipeline(bundle.model, self.log, self.snapshot.text)
        self.forgotten: Tombstones | frozenset[str] = frozenset()
        """Users whom the snapshot may still know, and whom no answer may name."""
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
        loaded.forgotten = place.tombstones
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
        window: float | None = None,
        offset: int = 0,
        stage: Stage = "ranking",
        **rules: Any,
    ) -> Recommendations:
        """One list: for a user, for an anonymous `history` of item ids (oldest first), or for a user's latest items."""
        request = Request.of(user_id, history, timestamp=timestamp, context=context, kind=list, window=window)
        return self.recommend_many([request], k, Rules.of(**rules), stage, offset)[0]

    def recommend_many(
        self, asked: Sequence[Request], k: int = 10, rules: Rules = _NO_RULES, stage: Stage = "ranking", offset: int = 0
    ) -> list[Recommendations]:
        """The same lists as one at a time, and much sooner."""
        listing, now = self._listing(k, offset, rules), self.snapshot.now()
        answers: dict[int, Recommendations] = {}
        # A batch shares its kind of list, and the items that are out by its time.
        alike: dict[tuple[ListKind, float | None, int], list[int]] = defaultdict(list)
        for place, request in enumerate(asked):
            released = bisect_right(self._releases, now if request.time is None else request.time)
            alike[request.kind, request.window, released].append(place)
        for places in alike.values():
            for start in range(0, len(places), _USERS_AT_ONCE):
                batch = places[start : start + _USERS_AT_ONCE]
                found = self._answers([asked[place] for place in batch], now, listing, stage)
                answers |= dict(zip(batch, found, strict=True))
        return [answers[place] for place in range(len(asked))]

    def page(
        self,
        rows: Iterable[Mapping[str, Any]],
        user_id: Id | None = None,
        *,
        history: Iterable[Id] | None = None,
        timestamp: Time | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> list[Recommendations]:
        """Several lists for one visitor, with no item twice. A row has `list`, `window`, `k`, `offset` and rules."""
        history = tuple(history) if isinstance(history, Iterator) else history  # every row reads it
        visit = partial(Request.of, user_id, history, timestamp=timestamp, context=context)

        def parsed(
            list: ListKind = "for_you", window: float | None = None, k: int = 10, offset: int = 0, **rules: Any
        ) -> tuple[Request, int, int, Rules]:
            return visit(kind=list, window=window), k, offset, Rules.of(**rules)

        return self.distinct_rows([parsed(**row) for row in rows])

    def distinct_rows(self, rows: Iterable[tuple[Request, int, int, Rules]]) -> list[Recommendations]:
        """For each request, `k`, offset and rules, a list without the items of those before it."""
        answers: list[Recommendations] = []
        for request, k, offset, rules in rows:
            shown = (item_id for answer in answers for item_id in answer.item_ids)
            without = rules.model_copy(update={"deny": (*rules.deny, *shown)})
            answers += self.recommend_many([request], k, without, offset=offset)
        return answers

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

    def similar(self, item_id: Id, k: int = 10, *, offset: int = 0, **rules: Any) -> Recommendations:
        """The items most like one, by who chooses them and by their text."""
        listing, row = self._listing(k, offset, Rules.of(**rules)), self.row_of(item_id)
        vectors, visit = self.pipeline.similarity_vectors, Request(None, (id_text(item_id),))
        return self._by_scores(vectors @ vectors[row], visit, listing, (Reason.SIMILAR, row), _COSINE_SCALE)

    def search(self, query: str, k: int = 10, *, offset: int = 0, **rules: Any) -> Recommendations:
        """The items whose text is closest in meaning. The first call loads the text model."""
        if self.text_model is None:
            raise RecsysError("Searching needs the home's text model. Use Recommender.load(home).")
        listing = self._listing(k, offset, Rules.of(**rules))
        cosines = self._text_search.cosines(query, self.text_model)
        return self._by_scores(cosines, Request(None), listing, (Reason.MATCH, UNKNOWN), _COSINE_SCALE)

    def together(
        self, item_ids: Iterable[Id], user_id: Id | None = None, k: int = 10, *, offset: int = 0, **rules: Any
    ) -> Recommendations:
        """What goes with an item or a basket: only items that have shared a basket with one of them."""
        listing = self._listing(k, offset, Rules.of(**rules))
        visit = Request.of(user_id, [item_ids] if isinstance(item_ids, Id) else item_ids)
        rows = np.setdiff1d(self.log.items.rows(visit.history), [UNKNOWN])
        why = (Reason.TOGETHER, int(rows[0])) if len(rows) == 1 else (Reason.BASKET, UNKNOWN)
        return self._by_scores(self._complements.scores(rows), visit, listing, why, scale=1.0)

    def audience(self, item_id: Id, k: int = 10, *, repeats: bool = False) -> Audience:
        """The users who are likeliest to choose an item next. With `repeats`, also those who have met it."""
        _require_count("k", k, least=1)
        users, scores = likeliest_users(self.pipeline, self.row_of(item_id), self.snapshot.now(), repeats)
        ids = self.log.users.ids
        ranked = (Prospect(ids[user].as_py(), float(score)) for user, score in zip(users, scores, strict=True))
        remembered = (user for user in ranked if user.user_id not in self.forgotten)
        return Audience(self.version, list(islice(remembered, min(k, len(users)))), self.snapshot.simulated)

    def export(self, k: int = 10, stage: Stage = "ranking", *, offset: int = 0, **rules: Any) -> pa.RecordBatchReader:
        """Every user's list, as a stream of `user_id`, `item_id`, `rank`, `score` and, if it explores, `propensity`."""
        listing, now = self._listing(k, offset, Rules.of(**rules)), self.snapshot.now()
        # A mistake is raised here, since a reader would hide its message in one of its own.
        self._page(self.log.requests(np.array([UNKNOWN])), [""], listing, stage, "trending")
        part = partial(self.export_part, k=k, now=now, stage=stage, rules=listing.rules, offset=offset)
        starts = progress.track(self.export_starts, "every user's list")
        return pa.RecordBatchReader.from_batches(_export_schema(listing.rules), map(part, starts))

    @property
    def export_starts(self) -> range:
        return range(0, len(self.log.users), _USERS_IN_A_BATCH)

    def export_part(
        self, start: int, k: int, now: int, stage: Stage = "ranking", rules: Rules = _NO_RULES, offset: int = 0
    ) -> pa.RecordBatch:
        """The lists of the users from one of `export_starts` to the next."""
        listing, log, recommender = self._listing(k, offset, rules), self.log, self._for_batches
        users = np.arange(start, min(start + _USERS_IN_A_BATCH, len(log.users)))
        page = Page.of(Lists.empty(len(users), listing.k))

        def answer(some: Requests) -> Page:
            return recommender._page(some, log.users.names(some.users), listing, stage)

        with computing_on(self.device):  # here, since whoever reads an export may do so on another thread
            requests = replace(Requests.of(log.events.take(users), users, now), repeats=listing.rules.repeats)
            for rows, part in answered(requests, answer, "recommending"):
                page.items[rows], page.scores[rows], page.propensities[rows] = (
                    part.items,
                    part.scores,
                    part.propensities,
                )
        rows, places = np.nonzero(page.items != UNKNOWN)
        columns = {
            "user_id": log.users.ids.take(users[rows]),
            "item_id": log.items.ids.take(page.items[rows, places]),
            "rank": (listing.offset + places + 1).astype(np.int32),
            "score": page.scores[rows, places],
            "propensity": page.propensities[rows, places],
        }
        return pa.RecordBatch.from_pydict(columns, _export_schema(listing.rules))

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

    @cached_property
    def _complements(self) -> Complements:
        return Complements(self.log)

    def _page(
        self,
        requests: Requests,
        visitors: Sequence[str],
        listing: Listing,
        stage: Stage,
        kind: ListKind = "for_you",
        window: float | None = None,
    ) -> Page:
        if stage not in get_args(Stage):
            raise RecsysError(f'The stage is {stage!r}. Give "retrieval" or "ranking".')

        def search(some: Requests, count: int, allowed: np.ndarray) -> Lists:
            return self.kinds.lists(kind, some, count, stage, allowed, window)

        return self.selector.page(search, requests, visitors, listing)

    def _answers(self, batch: list[Request], now: int, listing: Listing, stage: Stage) -> Iterator[Recommendations]:
        kind, window = batch[0].kind, batch[0].window
        requests = on_rows(self.log, batch, now, repeats=listing.rules.repeats or kind == "again")
        page = self._page(requests, [request.visitor for request in batch], listing, stage, kind, window)
        strangers, reasons = self.kinds.strangers(requests), {}
        if kind != "trending" and (personal := np.flatnonzero(~strangers).tolist()):
            found = personal_reasons(self.pipeline, requests.take(np.array(personal)), page.items[personal], stage)
            reasons = dict(zip(personal, found, strict=True))
        is_popular = self.kinds.popular.is_popular if window is None else np.ones(len(self.log.items), bool)
        for row, request in enumerate(batch):
            whys = reasons.get(row) or popular_reasons(is_popular, page.items[row])
            yield self._answer(page, row, whys, request, listing.rules, bool(strangers[row]))

    def _by_scores(
        self, scores: np.ndarray, visit: Request, listing: Listing, why: Why, scale: float
    ) -> Recommendations:
        """A list by a score for every item. It never holds the items of the visit's `history`, even with repeats."""

        def search(requests: Requests, count: int, allowed: np.ndarray) -> Lists:
            items = requests.excluded.first_absent(
                _best_first(scores, allowed, count + len(requests.excluded.values)), count
            )
            return Lists.best(items, scores[items], count)

        requests = on_rows(self.log, [Request(visit.user_id)], self.snapshot.now(), listing.rules.repeats)
        requests = requests.without(self.log.items.rows(visit.history)[None])
        page = self.selector.page(search, requests, [visit.visitor], listing, scale)
        return self._answer(page, 0, [why] * listing.k, visit, listing.rules, is_fallback=False)

    def _answer(
        self, page: Page, row: int, whys: list[Why], request: Request, rules: Rules, is_fallback: bool
    ) -> Recommendations:
        ids, titles, interests = self._labels
        listed, columns = [], (page.items, page.scores, page.origins, page.propensities)
        for item, score, origin, propensity, why in zip(
            *(column[row].tolist() for column in columns), whys, strict=True
        ):
            if item != UNKNOWN:
                reason, cause = _REASONS_BY_ORIGIN.get(origin, why)
                because, name = (None, None) if cause == UNKNOWN else (ids[cause], titles[cause] or ids[cause])
                text = reason.value.format(name)
                listed.append(Recommended(ids[item], titles[item], score, interests[item], text, because, propensity))
        unknown = self.unknown((*request.history, *(rules.allow or ()), *rules.pin))
        return Recommendations(self.version, listed, is_fallback, unknown, self.snapshot.simulated)

    @cached_property
    def _labels(self) -> tuple[list[str], list[str | None], list[str]]:
        """Each item's id, title and interest. Arrow is slow at giving a few values at a time."""
        names = self.bundle.model.uic.clusters.names
        interests = [names[label] for label in self.selector.interests.tolist()]
        return self.log.items.ids.to_pylist(), self.log.catalogue.titles.to_pylist(), interests

    def _listing(self, k: int, offset: int, rules: Rules) -> Listing:
        _require_count("k", k, least=1)
        _require_count("offset", offset, least=0)
        most = len(self.log.items)
        return Listing(rules.resolved(self.settings.serving.rules), min(int(k), most), min(int(offset), most))


def _require_count(name: str, count: int, least: int) -> None:
    if not isinstance(count, Integral) or count < least:
        raise RecsysError(f"{name} is {count!r}. Give a whole number, at least {least}.")


def _best_first(scores: np.ndarray, allowed: np.ndarray, count: int) -> np.ndarray:
    """At least the best `count` items. Ties go by row, whatever the count, so that pages don't overlap."""
    items = np.flatnonzero(allowed & np.isfinite(scores)).astype(np.int32)
    if len(items) > count:
        items = items[scores[items] >= np.partition(scores[items], -count)[-count]]
    return items[np.argsort(-scores[items], kind="stable")]


def _export_schema(rules: Rules) -> pa.Schema:
    return LIST_SCHEMA.append(pa.field("propensity", pa.float64())) if rules.explore else LIST_SCHEMA
