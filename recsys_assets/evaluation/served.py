"""The lists that were really served, scored on the events that came after them. It needs no training and can't leak."""

from dataclasses import dataclass
from datetime import datetime

import duckdb
import numpy as np
import pyarrow as pa

from recsys_assets.dataset.log import Log
from recsys_assets.dataset.vocabulary import UNKNOWN
from recsys_assets.evaluation.backtest import wanted_after
from recsys_assets.evaluation.baselines import popular
from recsys_assets.evaluation.scores import K
from recsys_assets.settings.root import Settings

_TABLE = """create table if not exists served_quality (
    made timestamp, until timestamp, version integer, users integer, ndcg double, recent_popular_ndcg double)"""
_RECENT = 0.03  # of the engagements
_DAYS_SHOWN = 30


@dataclass(frozen=True)
class Served:
    made: datetime
    until: datetime
    version: int
    users: int
    ndcg: float
    recent_popular_ndcg: float


def record_served(db: duckdb.DuckDBPyConnection, log: Log, made: int, version: int, settings: Settings) -> None:
    """Score the table `recommendations`, which a version made from the events before the time `made`."""
    if not log.timed or made >= log.end or made <= log.clock[0]:
        return
    held_out = wanted_after(log, made, settings)
    held_out = held_out.take(np.flatnonzero(held_out.requests.events.first_times(made) < made))
    if not len(held_out):
        return
    db.register(
        "tested", pa.table({"user_id": log.users.ids.take(held_out.requests.users), "row": np.arange(len(held_out))})
    )
    found = db.sql(
        f"select row, rank, item_id from recommendations join tested using (user_id) where rank <= {K}"
    ).to_arrow_table()
    items = np.full((len(held_out), K), UNKNOWN, np.int32)
    items[found["row"].to_numpy(), found["rank"].to_numpy() - 1] = log.items.rows_of_column(found["item_id"])
    baseline = popular(log.events_before(made), held_out.requests, min(K, settings.list_length), _RECENT)
    baseline = np.pad(baseline, [(0, 0), (0, K - baseline.shape[1])], constant_values=UNKNOWN)
    figures = [float(held_out.quality(lists)[1].mean()) for lists in (items, baseline)]
    db.execute(_TABLE)
    db.execute("delete from served_quality where epoch(made) = ?", [made])
    db.execute(
        "insert into served_quality values (epoch_ms(?::bigint), epoch_ms(?::bigint), ?, ?, ?, ?)",
        [1000 * made, 1000 * log.end, version, len(held_out), *figures],
    )


def read_served(db: duckdb.DuckDBPyConnection) -> list[Served]:
    """The newest first."""
    db.execute(_TABLE)
    return [Served(*row) for row in db.sql(f"from served_quality order by made desc limit {_DAYS_SHOWN}").fetchall()]
