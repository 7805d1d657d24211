"""Commands that ask the champion."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from recsys_assets.cli import options

if TYPE_CHECKING:
    from recsys_assets.recommender.api import Recommender
    from recsys_assets.recommender.stages import Stage


@click.command()
@click.argument("user", required=False)
@options.home
@click.option("--history", metavar="ID,ID", help="Item ids, oldest first, in place of a user.")
@options.k
@options.as_json
def recommend(user: str | None, home: str | None, history: str | None, k: int, as_json: bool) -> None:
    """One list, for a user or for an anonymous history."""
    from recsys_assets.reports.text import list_lines, printable

    if (user is None) == (history is None):
        raise click.UsageError("Give either USER or --history.")
    answer = _champion(home).recommend(user, k, history=None if history is None else history.split(","))
    if answer.unknown_items:
        click.echo(printable(f"Skipped unknown items: {', '.join(answer.unknown_items)}"), err=True)
    if answer.fallback:
        click.echo("There is no history to go by, so these are recent popular items.", err=True)
    click.echo(json.dumps(asdict(answer)) if as_json else "\n".join(list_lines(answer.items)))


@click.command()
@options.home
@options.out
@options.k
@click.option("--stage", type=click.Choice(["retrieval", "ranking"]), default="ranking", help="The last stage to run.")
def export(home: str | None, out: Path, k: int, stage: "Stage") -> None:
    """Write every user's list: user_id, item_id, rank, score."""
    from recsys_assets.ingest.write import check_out, write_table

    check_out(out)
    click.echo(f"Wrote {write_table(_champion(home).export(k, stage), out):,} rows to {out}", err=True)


@click.command()
@click.argument("file")
@options.home
@options.out
def score(file: str, home: str | None, out: Path) -> None:
    """Add a score to rows of user_id, item_id and, if present, timestamp.

    It is a click probability if the log had impressions, and else a logit that is good only for ordering.
    """
    from recsys_assets.home import Home
    from recsys_assets.ingest.questions import read_questions
    from recsys_assets.ingest.write import check_out, write_table
    from recsys_assets.settings.file import read_settings

    check_out(out)
    questions = read_questions(file, read_settings(Home(home).settings_file)[0].input)
    scores = _champion(home).score(questions.clean)
    table = questions.table.drop_columns([name for name in questions.table.column_names if name == "score"])
    click.echo(f"Wrote {write_table(table.append_column('score', [scores]), out):,} rows to {out}", err=True)


def _champion(home: str | None) -> "Recommender":
    from recsys_assets.recommender.api import Recommender
    from recsys_assets.reports.text import SIMULATED

    recommender = Recommender.load(home)
    if recommender.snapshot.simulated:
        click.echo(SIMULATED, err=True)
    return recommender


COMMANDS = [recommend, export, score]
