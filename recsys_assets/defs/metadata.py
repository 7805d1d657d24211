"""What the Dagster UI shows of an asset."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import dagster as dg
import duckdb
import numpy as np

from recsys_assets.dataset.log import Log
from recsys_assets.reports.text import escaped, moment, table
from recsys_assets.training.loop import Curve, best_epoch

_ROWS = 10


def readable(metadata: Mapping[str, Any]) -> dict[str, dg.MetadataValue]:
    """As Dagster's own values, with figures rounded."""
    return {
        name: _readable(entry.item() if isinstance(entry, np.generic) else entry) for name, entry in metadata.items()
    }


def _readable(entry: Any) -> dg.MetadataValue:
    match entry:
        case dg.MetadataValue():
            return entry
        case bool():
            return dg.MetadataValue.bool(entry)
        case int():
            return dg.MetadataValue.int(entry)
        case float():
            return dg.MetadataValue.float(float(f"{entry:.4g}"))
        case _:
            return dg.MetadataValue.text(str(entry))


def when(log: Log, time: int) -> str:
    return moment(time) if log.timed else "The log has no times, so the split is random."


def markdown(header: Sequence[str], rows: Iterable[Iterable[object]]) -> dg.MetadataValue:
    cells = [[f"{cell:.4g}" if isinstance(cell, float) else escaped(cell) for cell in row] for row in rows]
    return dg.MetadataValue.md(table(header, cells))


def preview(rows: duckdb.DuckDBPyRelation) -> dg.MetadataValue:
    return markdown(rows.columns, rows.limit(_ROWS).fetchall())


def picture(name: str, svg: str) -> dg.MetadataValue:
    return dg.MetadataValue.md(f"![{name}](data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()})")


def training(curve: Curve) -> dict[str, Any]:
    if not curve:
        return {}
    # The first step has every loss, but a short epoch may lack those that only some steps have.
    rows = [[epoch, *(entry.get(name, "") for name in curve[0])] for epoch, entry in enumerate(curve, 1)]
    return {"epochs_kept": best_epoch(curve), "curve": markdown(["epoch", *curve[0]], rows)}


def strongest(weights: np.ndarray) -> list[int]:
    return list(np.argsort(-weights, kind="stable")[:_ROWS])
