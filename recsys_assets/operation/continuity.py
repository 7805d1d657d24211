"""Keeping interests recognisable from day to day."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import duckdb
import numpy as np
import pyarrow as pa

from recsys_assets.interests.clusters import Clusters
from recsys_assets.interests.lineage import forebears, overlaps
from recsys_assets.interests.louvain import NONE
from recsys_assets.interests.stability import Stability, compare


def with_known_ids(clusters: Clusters, start: Clusters | None, earlier: Sequence[Clusters]) -> Clusters:
    """Give each interest that `start` lacks the id and name that an `earlier` clustering has for it, or a new id.

    Live and backtest interests are separate branches. Without this they would give one id to different interests.
    """
    kept = clusters.ids < (start.next_id if start else 0)
    ids, names = np.where(kept, clusters.ids, NONE), list(clusters.names)
    for other in earlier:
        found = forebears(overlaps(other.on(clusters.items), clusters.labels, (len(other), len(clusters))))
        for label in np.flatnonzero((ids == NONE) & (found != NONE)):
            if other.ids[found[label]] not in ids:
                ids[label], names[label] = other.ids[found[label]], other.names[found[label]]
    born, first_id = np.flatnonzero(ids == NONE), max((other.next_id for other in earlier), default=0)
    taken: set[str] = set()
    for label in np.argsort(ids == NONE, kind="stable"):  # a newcomer gives way if its name is in use
        plain, copy = names[label], 1
        while names[label] in taken:
            copy += 1
            names[label] = f"{plain} ({copy})"
        taken.add(names[label])
    ids[born] = first_id + np.arange(len(born))
    return replace(clusters, ids=ids, names=names, next_id=first_id + len(born))


@dataclass(frozen=True)
class ClusterChange:
    stability: Stability
    interests: int
    retained: float
    """The effective number of interests, as a share of the reference's."""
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
