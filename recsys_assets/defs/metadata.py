"""What the Dagster UI shows of an asset."""

import base64
from collections.abc import Iterable, Sequence
from typing import Any

import dagster as dg
import duckdb
import numpy as np

from recsys_assets.reports.text import escaped, table
from recsys_assets.training.loop import Curve, best_epoch

_ROWS = 10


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
