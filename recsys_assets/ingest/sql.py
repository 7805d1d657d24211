"""Talking to DuckDB, so that users' text stays text."""

import glob
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection, OutOfMemoryException

_GB_PER_THREAD = 0.25  # with less, DuckDB's threads run out of memory before they can spill


def limit_memory(db: DuckDBPyConnection, memory_gb: float) -> None:
    """What doesn't fit spills into a folder beside the database's file."""
    threads = min(one_value(db, "select current_setting('threads')"), int(memory_gb / _GB_PER_THREAD))
    db.execute(f"set memory_limit = '{memory_gb:f} GB'; set threads = {threads}")


def literal(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "") + "'"


def literals(texts: Iterable[str]) -> str:
    return "[" + ", ".join(map(literal, texts)) + "]::text[]"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""').replace("\0", "") + '"'


def file_literal(path: Path) -> str:
    """DuckDB takes every path as a glob."""
    return literal(glob.escape(str(path.absolute())))


def one_row(db: DuckDBPyConnection, query: str, *parameters: object) -> tuple[Any, ...]:
    return db.execute(query, parameters).fetchall()[0]


def one_value(db: DuckDBPyConnection, query: str, *parameters: object) -> Any:
    """The first value of the result, or None if it is empty."""
    rows = db.execute(query, parameters).fetchall()
    return rows[0][0] if rows else None


def cause(error: Exception) -> str:
    """A library's message without the lines that quote our own SQL."""
    advice = ". Raise the setting memory_gb" if isinstance(error, OutOfMemoryException) else ""
    return str(error).strip().partition("\n")[0][:300].rstrip(".") + advice


def is_out_of_room(error: BaseException | None) -> bool:
    """Whether a full disk or memory is behind it, in the words of the system, DuckDB, SQLite or numpy."""
    signs = ("No space left", "Disk quota exceeded", "disk is full", "disk I/O error", "Out of Memory", "requested and")
    chain = [] if error is None else [error]
    for link in chain:  # Dagster raises a step's error again, which leaves a loop in the chain
        chain += [one for one in (link.__cause__, link.__context__) if one is not None and one not in chain]
    return any(sign in str(link) for link in chain for sign in signs)
