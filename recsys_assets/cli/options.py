"""Options that several commands share."""

from pathlib import Path

import click

from recsys_assets.errors import RecsysError

_FINISH_BY_THEMSELVES = ("run", "forget")


def _finish_forgetting(context: click.Context, _: click.Parameter, given: str | None) -> str | None:
    """Any command finishes an interrupted `forget`. One that can't still goes on, and doesn't see the user."""
    from recsys_assets.home import Home

    place = Home(given)
    marker = place.tombstones.outside_marker
    is_due = any(place.tombstones.pending()) or (marker.exists() and not marker.stat().st_size)
    if is_due and context.command.name not in _FINISH_BY_THEMSELVES and not context.resilient_parsing:
        from recsys_assets.operation.forgetting import finish_forgetting

        try:
            if not place.busy:
                with place.writing():
                    finish_forgetting(place, retry_server=False)
        except (RecsysError, OSError) as error:
            click.echo(f"Warning: forgetting a user is unfinished. {error}", err=True)
    return given


home = click.option(
    "--home",
    metavar="DIR",
    callback=_finish_forgetting,
    help="The folder with all state.  [default: $RECSYS_HOME, or ./data]",
)
k = click.option("-k", type=click.IntRange(min=1), default=10, help="Items in a list.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
out = click.option("--out", required=True, type=click.Path(path_type=Path), help="A .parquet, .csv or .jsonl file.")
events = click.option("--events", multiple=True, metavar="PATH", help="A log to add. May be repeated.")
items = click.option("--items", metavar="PATH", help="A catalogue.")
users = click.option("--users", metavar="PATH", help="Users' features.")
assignments = click.option(
    "--set", "assignments", multiple=True, metavar="KEY=VALUE", help="A setting. May be repeated."
)
