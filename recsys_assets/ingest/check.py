"""`recsys check`: load the files into a warehouse that is thrown away, and say what was understood."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from duckdb import DuckDBPyConnection

from recsys_assets.errors import RecsysError
from recsys_assets.ingest.duplicates import IDENTITY
from recsys_assets.ingest.findings import describe
from recsys_assets.ingest.ledger import Reading, all_readings
from recsys_assets.ingest.load import Loaded
from recsys_assets.ingest.sources import Source, by_kind
from recsys_assets.ingest.throwaway import throwaway_warehouse
from recsys_assets.output import check_out, write_table
from recsys_assets.settings.input import InputSettings, Kind
from recsys_assets.settings.root import DEFAULT_MEMORY_GB


@dataclass(frozen=True)
class CheckedTable:
    loaded: Loaded
    readings: list[Reading]
    findings: list[str]


@dataclass(frozen=True)
class Checked:
    settings: InputSettings
    tables: dict[Kind, CheckedTable]

    def __str__(self) -> str:
        lines = []
        for kind, table in self.tables.items():
            alike: dict[tuple[str, ...], list[str]] = {}
            for reading in table.readings:
                alike.setdefault(tuple(_column_lines(reading)), []).append(reading.name)
            lines.append(kind.capitalize())
            for column_lines, names in alike.items():
                lines.append(f"  {', '.join(names[:3])}" + (f" and {len(names) - 3} more" if names[3:] else ""))
                lines += [f"    {line}" for line in column_lines]
            lines += [f"  {line}" for line in table.findings] + [""]
        # Control characters in a user's text must not drive the terminal.
        return "\n".join("".join(c if c.isprintable() else " " for c in line) for line in lines).rstrip()


def check(
    events: Sequence[Source],
    items: Source | None,
    users: Source | None,
    settings: InputSettings,
    out: Path | None = None,
    memory_gb: float = DEFAULT_MEMORY_GB,
    items_out: Path | None = None,
    more_findings: Callable[[DuckDBPyConnection, Kind], list[str]] = lambda db, kind: [],
) -> Checked:
    """Read the sources exactly as a run would. `out` gets the clean events, and `items_out` the clean catalogue."""
    for path in filter(None, (out, items_out)):
        check_out(path)
    if out and items_out and out.resolve() == items_out.resolve():
        raise RecsysError(f"{out}: --out and --items-out name the same file. Give each its own.")
    sources = by_kind(events, items, users)
    with throwaway_warehouse(sources, settings, memory_gb) as (db, loaded):
        if out:
            _write(
                db, f"select * exclude (batch) from events order by {', '.join(IDENTITY)}", "timestamp", settings, out
            )
        if items_out:
            _write(db, "from items order by item_id", "published", settings, items_out)
        tables = {
            kind: CheckedTable(
                loaded[kind],
                all_readings(db, kind),
                describe(db, kind, loaded[kind], settings) + more_findings(db, kind),
            )
            for kind in sources
            if len(sources[kind])
        }
    return Checked(settings, tables)


def _write(db: DuckDBPyConnection, query: str, time: str, settings: InputSettings, out: Path) -> None:
    if settings.timezone != "UTC":  # or the same settings would shift the times again when they read the file
        db.execute("set timezone = 'UTC'")
        query = f"select * replace ({time}::timestamptz as {time}) from ({query})"
    write_table(db.sql(query).to_arrow_reader(), out)


def _column_lines(reading: Reading) -> list[str]:
    lines = [f"{role:<12} <- {column}" for role, column in reading.roles.items()]
    for label, names in (("features", reading.features), ("not used", reading.unused)):
        if names:
            lines.append(
                f"{label:<12} :  {', '.join(names[:12])}" + (f" and {len(names) - 12} more" * bool(names[12:]))
            )
    return lines + reading.notes
