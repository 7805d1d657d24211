"""The recommender as its users see it: outside ids in, titled lists out."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_assets import progress, storage
from recsys_assets.dataset.log import Queries
from recsys_assets.dataset.sequences import Sequences
from recsys_assets.dataset.tokens import feature_tokens
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.errors import RecsysError
from recsys_assets.home import Home
from recsys_assets.recommender.bundle import Bundle
from recsys_assets.recommender.snapshot import Snapshot
from recsys_assets.recommender.stages import Stage, Stages

LIST_SCHEMA = pa.schema({"user_id": pa.string(), "item_id": pa.string(), "rank": pa.int32(), "score": pa.float32()})
_USERS_IN_A_BATCH = 4096


@dataclass(frozen=True)
class Recommended:
    item_id: str
    title: str | None
    score: float
    interest: str


@dataclass(frozen=True)
class Recommendations:
    model_version: int | None
    items: list[Recommended]
    fallback: bool
    """True when nothing is known of the user, and the list is what is popular of late."""
    unknown_items: list[str]
    """Ids in the history that the catalogue lacks. They were skipped."""
    simulated: bool

    @property
    def item_ids(self) -> list[str]:
        return [item.item_id for item in self.items]


class Recommender:
    def __init__(self, bundle: Bundle, snapshot: Snapshot | None = None, version: int | None = None) -> None:
        self.snapshot = snapshot.readable_by(bundle.snapshot) if snapshot else bundle.snapshot
        self.version, self.log = version, self.snapshot.log
        self.stages = Stages(bundle.uic, bundle.pcr_ca, self.log, self.snapshot.text)

    @classmethod
    def load(cls, home: str | os.PathLike[str] | None = None) -> "Recommender":
        """The home's champion, on its current snapshot. It opens neither the warehouse nor MLflow."""
        place = Home(home)
        version = place.require("champion").version
        bundle = storage.load(Bundle, place.folder("champion", version))
        return cls(bundle, place.load(Snapshot, "snapshot"), int(version))

    def recommend(
        self,
        user_id: str | int | None = None,
        k: int = 10,
        *,
        history: Sequence[str] | None = None,
        stage: Stage = "ranking",
    ) -> Recommendations:
        """One list, for a user or for an anonymous `history` of item ids, oldest first."""
        if (user_id is None) == (history is None) or isinstance(history, str):
            raise RecsysError("Give either a user id or a history, which is a list of item ids.")
        log, given = self.log, list(dict.fromkeys(map(str, () if history is None else history)))
        rows = log.items.rows(given)
        if history is None:
            queries = log.queries(log.users.rows([str(user_id)]))
        else:
            known = rows[rows != UNKNOWN]
            visit = Sequences.of_lengths(np.array([len(known)]), known, np.full(len(known), log.end - 1))
            queries = Queries(visit, np.array([UNKNOWN]), np.array([log.end]))
        lists = self.stages.lists(queries, self._length(k), stage)
        items = lists.items[lists.items != UNKNOWN]
        names, labels = self.stages.uic.clusters.names, self.stages.retriever.space.clusters[items]
        columns = log.items.names(items), log.catalogue.titles.take(items).to_pylist(), lists.scores[0].tolist(), labels
        return Recommendations(
            self.version,
            [Recommended(*fields, names[label]) for *fields, label in zip(*columns, strict=False)],
            fallback=not queries.histories.lengths[0],
            unknown_items=[name for name, row in zip(given, rows, strict=True) if row == UNKNOWN],
            simulated=self.snapshot.simulated,
        )

    def export(self, k: int = 10, stage: Stage = "ranking") -> pa.RecordBatchReader:
        """Every user's list, as a stream of `user_id`, `item_id`, `rank` and `score`."""
        length, log = self._length(k), self.log

        def batches() -> Iterator[pa.RecordBatch]:
            for start in progress.track(range(0, len(log.users), _USERS_IN_A_BATCH), "every user's list"):
                users = np.arange(start, min(start + _USERS_IN_A_BATCH, len(log.users)))
                lists = self.stages.lists(log.queries(users), length, stage)
                rows, places = np.nonzero(lists.items != UNKNOWN)
                ids = log.users.ids.take(users[rows]), log.items.ids.take(lists.items[rows, places])
                yield pa.record_batch([*ids, (places + 1).astype(np.int32), lists.scores[rows, places]], LIST_SCHEMA)

        return pa.RecordBatchReader.from_batches(LIST_SCHEMA, batches())

    def score(self, rows: pa.Table) -> np.ndarray:
        """PCR-CA's score for each row of `user_id`, `item_id` and, optionally, `timestamp` and a map of `features`.

        It is a click probability if the log had impressions, and else a logit that is good only for ordering.
        """
        if missing := [name for name in ("user_id", "item_id") if name not in rows.column_names]:
            raise RecsysError(f'The rows to score have no column "{missing[0]}".')
        log, count = self.log, len(rows)
        users, items = (
            known.rows(rows[name].cast(pa.string()).to_pylist())
            for name, known in (("user_id", log.users), ("item_id", log.items))
        )
        times = np.full(count, log.end)
        if "timestamp" in rows.column_names and log.timed:
            seconds = rows["timestamp"].cast(pa.timestamp("s"), safe=False).cast(pa.int64())
            times = pc.fill_null(seconds, log.end).to_numpy()
        tokens = feature_tokens(rows["features"]) if "features" in rows.column_names else np.zeros((count, 0), np.int16)
        return self.stages.score(users, items, times, tokens)

    def _length(self, k: int) -> int:
        if k < 1:
            raise RecsysError(f"k is {k}, and a list needs at least 1 item.")
        return min(k, len(self.log.items))
