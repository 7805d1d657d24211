"""Options that several commands share."""

from pathlib import Path

import click

home = click.option("--home", metavar="DIR", help="The folder with all state.  [default: $RECSYS_HOME, or ./data]")
k = click.option("-k", type=click.IntRange(min=1), default=10, help="Items in a list.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
out = click.option("--out", required=True, type=click.Path(path_type=Path), help="A .parquet, .csv or .jsonl file.")
events = click.option("--events", multiple=True, metavar="PATH", help="A log to add. May be repeated.")
items = click.option("--items", metavar="PATH", help="A catalogue.")
users = click.option("--users", metavar="PATH", help="Users' features.")
assignments = click.option(
    "--set", "assignments", multiple=True, metavar="KEY=VALUE", help="A setting. May be repeated."
)
