"""Every user's list, made by the workers."""

from dataclasses import dataclass
from functools import cached_property, partial

import pyarrow as pa

from recsys_assets import progress
from recsys_assets.distributed.workers import Workers
from recsys_assets.recommender.api import LIST_SCHEMA, Recommender
from recsys_assets.recommender.bundle import Bundle
from recsys_assets.recommender.snapshot import Snapshot
from recsys_assets.scratch import spooled


def every_list(workers: Workers, k: int) -> pa.RecordBatchReader:
    """The champion's `export`."""
    recommender = Recommender.load(workers.home.root)
    if not workers.shares(starts := recommender.export_starts):
        return recommender.export(k)
    # Through a file: DuckDB would drive Ray from threads of its own, and hide its errors.
    part = partial(_Champion.lists, _Champion(recommender.bundle, recommender.snapshot), k, recommender.snapshot.now())
    return spooled(LIST_SCHEMA, progress.track(workers.map(part, starts), "every user's list", len(starts))).to_reader()


@dataclass(frozen=True)
class _Champion:
    bundle: Bundle
    snapshot: Snapshot

    @cached_property
    def recommender(self) -> Recommender:
        return Recommender(self.bundle, self.snapshot)

    def lists(self, k: int, now: int, start: int) -> pa.Table:
        return pa.table(self.recommender.export_part(start, k, now))
