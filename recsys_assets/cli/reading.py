"""Commands that read files without training."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from recsys_assets.cli import options
from recsys_assets.errors import RecsysError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from recsys_assets.ingest.check import Checked


@click.command()
@options.home
@options.events
@options.items
@options.users
@options.assignments
@click.option("--out", type=click.Path(path_type=Path), help="Write the clean events to this file.")
@click.option("--items-out", type=click.Path(path_type=Path), help="Write the clean catalogue to this file.")
def check(
    home: str | None,
    events: tuple[str, ...],
    items: str | None,
    users: str | None,
    assignments: tuple[str, ...],
    out: Path | None,
    items_out: Path | None,
) -> None:
    """Read files as `run` would, without training or changing anything."""
    click.echo(_read(home, events, items, users, assignments, out, items_out))


@click.command()
@options.home
@options.events
@options.items
@options.users
@options.assignments
def init(
    home: str | None, events: tuple[str, ...], items: str | None, users: str | None, assignments: tuple[str, ...]
) -> None:
    """Write a new home's recsys.toml, with what was understood of the files in comments."""
    from recsys_assets import storage
    from recsys_assets.home import Home
    from recsys_assets.ingest.starter import starter_settings
    from recsys_assets.settings.file import parse_assignments, with_changes

    target = Home(home).settings_file
    if target.exists():
        raise RecsysError(f"{target} exists already. Edit it, or give --home a new folder.")
    checked = _read(home, events, items, users, assignments)
    others = {key: value for key, value in parse_assignments(assignments).items() if not key.startswith("input.")}
    storage.write_text(target, with_changes(starter_settings(checked), others))
    click.echo(checked)
    click.echo(f"Wrote {target}. Next, give `recsys run` the same files and home.", err=True)


def _read(
    home: str | None,
    events: tuple[str, ...],
    items: str | None,
    users: str | None,
    assignments: tuple[str, ...],
    out: Path | None = None,
    items_out: Path | None = None,
) -> "Checked":
    from recsys_assets.home import Home
    from recsys_assets.ingest.check import check
    from recsys_assets.settings.file import parse_assignments, read_settings

    if not (events or items or users):
        raise click.UsageError("Give the files to read with --events, --items or --users.")
    settings = read_settings(Home(home).settings_file, parse_assignments(assignments))[0]
    return check(events, items, users, settings.input, out, settings.memory_gb, items_out, _leaks)


def _leaks(db: "DuckDBPyConnection", kind: str) -> list[str]:
    if kind == "events":
        return []
    from recsys_assets.dataset.leakage import leaking_columns

    found = leaking_columns(db, "item" if kind == "items" else "user")
    return [f"{name} is not used for past events: {reason}" for name, reason in found.items()]


COMMANDS = [check, init]
