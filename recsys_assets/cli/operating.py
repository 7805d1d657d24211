"""Commands that look after a home from day to day."""

import json
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from recsys_assets.cli import options

if TYPE_CHECKING:
    from recsys_assets.registry.models import Registry


@click.command()
@options.home
@options.as_json
@click.option(
    "--check", is_flag=True, help="Verify every stored file too, and exit with 1 if something needs a person."
)
def status(home: str | None, as_json: bool, check: bool) -> None:
    """The champion's and the latest version, how much data there is and how fresh, and what needs attention."""
    from recsys_assets.errors import RecsysError
    from recsys_assets.health.webhook import notify
    from recsys_assets.home import Home
    from recsys_assets.operation.status import home_problems, notes, problem_lines, status
    from recsys_assets.reports.text import SIMULATED

    place = Home(home)
    found = home_problems(place, quick=not check)
    if check:
        notify(place)
    try:
        facts = status(place, found)
    except RecsysError as error:
        raise RecsysError("\n".join([str(error), *problem_lines(found, home)])) from None
    figures = {name: f"{facts[name]:,}" for name in ("champion", "latest", "events", "users", "items")} | {
        "last event": facts["last_event"] or "unknown",
        "last good run": facts["last_good_run"] or "unknown",
        "last failure": facts["last_failure"]["time"] if facts["last_failure"] else "none",
        "running since": facts["running_since"],
    }
    lines = [f"{name:15}{figure}" for name, figure in figures.items() if figure]
    text = "\n".join([*[SIMULATED] * facts["simulated"], *lines, *notes(place, home, found)])
    click.echo(json.dumps(facts) if as_json else text)
    if check and found:
        sys.exit(1)


@click.command()
@options.home
@options.as_json
def batches(home: str | None, as_json: bool) -> None:
    """Every batch that was loaded, quarantined or dropped. `recsys run --drop` and `--release` take its id or name."""
    from recsys_assets.home import Home
    from recsys_assets.operation.status import batches
    from recsys_assets.reports.text import printable, table

    Home(home).require("events")
    found = batches(Home(home))
    header = ["batch", "kind", "file", "state", "rows", "reason"]
    rows = [["" if batch[name] is None else printable(str(batch[name])) for name in header] for batch in found]
    click.echo(json.dumps({"batches": found}) if as_json else table(header, rows))


@click.command()
@click.argument("version", required=False)
@options.home
def promote(version: str | None, home: str | None) -> None:
    """Make a version the champion, whatever the gate said. By default, the latest."""
    from recsys_assets.registry.champion import promote

    _move_champion(home, lambda registry: promote(registry, version))


@click.command()
@options.home
def rollback(home: str | None) -> None:
    """Go back to the champion before this one. Histories and the catalogue stay as they are now."""
    from recsys_assets.registry.champion import rollback

    _move_champion(home, rollback)


def _move_champion(home: str | None, move: Callable[["Registry"], None]) -> None:
    from recsys_assets.defs.refresh import materialize
    from recsys_assets.errors import RecsysError
    from recsys_assets.home import Home
    from recsys_assets.registry.models import Registry

    place = Home(home)
    place.require("champion")
    with place.writing():
        move(Registry(place))
        click.echo(f"Version {place.require('champion').version} is the champion.")
        try:  # afterwards, so that a notebook on the warehouse can't stand in the way of a rollback
            materialize(place, ["recommendations"])
        except RecsysError as error:
            click.echo(f"The table `recommendations` is out of date until the next run. {error}", err=True)


@click.command()
@click.argument("user")
@options.home
def forget(user: str, home: str | None) -> None:
    """Remove a user from the home's tables, raw files, exports and logs and from all models, and keep them out."""
    from recsys_assets.home import Home

    Home(home).request_forgetting(user.strip())  # before the slow imports, so that even an early kill loses nothing

    from recsys_assets.operation.forgetting import forget
    from recsys_assets.reports.text import printable

    done = forget(Home(home), user.strip())
    rows = ", ".join(f"{count:,} of {table}" for table, count in done.rows.items())
    if rows:
        removed = f"Removed the user's rows ({rows}), also from the raw files."
    elif done.snapshots:
        removed = "Removed the user from the raw files. No table had them."
    else:
        removed = "No table had this user. Check the id, unless they were forgotten before."
    lines = [
        removed,
        f"Rewrote {done.snapshots:,} snapshots and {done.exports:,} exports. Later files are loaded without the user.",
        "Out of reach:",
        *(f"  - {place}" for place in done.out_of_reach),
    ]
    click.echo("\n".join(map(printable, lines)))


@click.command()
@click.argument("name")
@options.home
def name(name: str, home: str | None) -> None:
    """Name a new home, so that it can share an MLflow server with others."""
    from recsys_assets.home import Home

    Home(home).take_name(name)


COMMANDS = [status, batches, promote, rollback, forget, name]
