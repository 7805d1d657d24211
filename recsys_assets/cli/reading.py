"""Commands that read files without training."""

from pathlib import Path

import click

from recsys_assets.cli import options


@click.command()
@options.home
@options.events
@options.items
@options.users
@options.assignments
@click.option("--out", type=click.Path(path_type=Path), help="Write the clean events to this file.")
def check(
    home: str | None,
    events: tuple[str, ...],
    items: str | None,
    users: str | None,
    assignments: tuple[str, ...],
    out: Path | None,
) -> None:
    """Read files as `run` would, without training or changing anything."""
    from recsys_assets.home import Home
    from recsys_assets.ingest.check import check
    from recsys_assets.settings.file import parse_assignments, read_settings

    settings = read_settings(Home(home).settings_file, parse_assignments(assignments))[0]
    if not (events or items or users):
        raise click.UsageError("Give the files to read with --events, --items or --users.")
    click.echo(check(events, items, users, settings.input, out))


COMMANDS = [check]
