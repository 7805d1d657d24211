"""How the interests changed since the last run, and whether they collapsed."""

from dataclasses import asdict, dataclass

import duckdb
import numpy as np
import pyarrow as pa

from recsys_assets.interests.clusters import Clusters
from recsys_assets.interests.stability import Stability, compare


@dataclass(frozen=True)
class ClusterChange:
    stability: Stability
    interests: int
    retained: float
    """The effective number of interests, as a fraction of the reference's."""
    collapsed: bool
    reference: Clusters
    """What the next run is compared with. A collapse never becomes it, or a second try would pass."""


def cluster_change(before: Clusters, after: Clusters, collapse: float) -> ClusterChange:
    retained = _effective_number(after) / _effective_number(before)
    collapsed = retained < collapse
    return ClusterChange(compare(before, after), len(after), retained, collapsed, before if collapsed else after)


def record_change(db: duckdb.DuckDBPyConnection, change: ClusterChange, version: str, log_end: int | None) -> None:
    """One row in `interest_history` for each version of the interests, however often its run is repeated."""
    facts = {"interests": change.interests, **asdict(change.stability), "collapsed": change.collapsed}
    row = pa.Table.from_pylist([{"version": version, **facts}])
    db.register("new_change", row.add_column(1, "log_end", pa.array([log_end], pa.timestamp("s"))))
    db.execute("create table if not exists interest_history as from new_change limit 0")
    db.execute("delete from interest_history where version = ?", [version])
    db.execute("insert into interest_history from new_change")


def _effective_number(clusters: Clusters) -> float:
    """As many equal interests would be as concentrated. It falls both when they merge and when one swallows items."""
    return float(1 / np.sum((clusters.sizes / len(clusters.items)) ** 2))
