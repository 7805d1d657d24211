"""Commands that ask the champion."""

import json
import os
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from recsys_assets.cli import options

if TYPE_CHECKING:
    from recsys_assets.recommender.answers import Recommendations
    from recsys_assets.recommender.api import Recommender
    from recsys_assets.recommender.pipeline import Stage


def _ids(_context: click.Context, _option: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def _pairs(_context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    if wrong := [pair for pair in given if "=" not in pair]:
        raise click.BadParameter(f"{wrong[0]!r} is not {option.metavar}.")
    split = str.split if option.name == "context" else str.rsplit  # a text may hold "=", and a number never does
    return dict(split(pair, "=", 1) for pair in given)


def _json(_context: click.Context, _option: click.Parameter, text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise click.BadParameter(f"{text!r} is not JSON: {error}.") from None


def _json_option(name: str, empty: str, example: str, meaning: str) -> Callable[..., Any]:
    described = f"{meaning}, such as '{example}'."
    return click.option(name, metavar="JSON", callback=_json, default=empty, show_default=False, help=described)


def _pairs_option(name: str, metavar: str, meaning: str) -> Callable[..., Any]:
    return click.option(name, metavar=metavar, multiple=True, callback=_pairs, help=f"{meaning} May be repeated.")


def _rules(command: Callable[..., None]) -> Callable[..., None]:
    """Options named as the fields of `Rules`, and the offset."""
    rules = [
        click.option("--repeats", is_flag=True, help="Let items from the history come back."),
        click.option("--allow", metavar="ID,ID", callback=_ids, help="Only these items."),
        click.option("--deny", metavar="ID,ID", callback=_ids, default="", show_default=False, help="None of these."),
        click.option(
            "--category",
            "categories",
            metavar="NAME",
            multiple=True,
            callback=lambda _context, _option, names: names or None,
            help="Only items in this category. May be repeated.",
        ),
        click.option("--per-interest", type=click.IntRange(min=1), help="At most this many items of one interest."),
        click.option(
            "--long-tail",
            type=click.FloatRange(0, 1),
            default=0.0,
            help="The least fraction of items from outside the most popular fifth.",
        ),
        _json_option("--where", "{}", '{"brand": ["a", "b"], "price": {"max": 20}}', "Only items with these values"),
        _json_option("--boost", "[]", '[{"where": {"brand": "a"}, "by": 2}]', "Multiply some items' odds"),
        _pairs_option("--pin", "ID=POSITION", "Put an item at a position, from 1."),
        _pairs_option("--per", "ATTRIBUTE=N", "At most N items with one value."),
        click.option("--fade", default=1.0, help="Multiplies an item's odds for each time it was shown and ignored."),
        click.option("--explore", default=0.0, help="The probability that a position goes to a random new item."),
        click.option("--seed", default=0, help="With the user and the day, it decides the draws of --explore."),
        click.option("--rule-set", metavar="NAME", help="Start from the table [serving.rules.NAME] in recsys.toml."),
        click.option("--offset", type=click.IntRange(min=0), default=0, help="Skip this many items, for paging."),
    ]
    for rule in reversed(rules):
        command = rule(command)
    return command


@click.command()
@click.argument("user", required=False)
@options.home
@click.option("--history", metavar="ID,ID", callback=_ids, help="Item ids, oldest first: alone, or USER's latest.")
@click.option(
    "--list", type=click.Choice(["for_you", "again", "new", "trending"]), default="for_you", help="The kind of list."
)
@click.option("--timestamp", metavar="TIME", help="When the list is for: ISO 8601 or Unix seconds. By default, now.")
@click.option("--window", metavar="HOURS", type=float, help="For --list trending: count only these last hours.")
@_pairs_option("--context", "NAME=VALUE", "A request feature.")
@options.k
@options.as_json
@_rules
def recommend(
    user: str | None, home: str | None, history: list[str] | None, k: int, as_json: bool, **choices: Any
) -> None:
    """One list, for a user or for an anonymous history."""
    if user is None and history is None and not choices["context"] and choices["list"] in ("for_you", "again"):
        raise click.UsageError("Give USER, --history or both.")
    _print(_champion(home).recommend(user, k, history=history, **choices), as_json)


@click.command()
@click.argument("item")
@options.home
@options.k
@options.as_json
@_rules
def similar(item: str, home: str | None, k: int, as_json: bool, **rules: Any) -> None:
    """The items most like one, by who chooses them and by their text."""
    _print(_champion(home).similar(item, k, **rules), as_json)


@click.command()
@click.argument("items", metavar="ID,ID", callback=_ids)
@options.home
@click.option("--user", "user_id", help="Leave out what this user has met or, with --repeats, dislikes.")
@options.k
@options.as_json
@_rules
def together(items: list[str], home: str | None, user_id: str | None, k: int, as_json: bool, **rules: Any) -> None:
    """What goes with an item or a basket."""
    _print(_champion(home).together(items, user_id, k, **rules), as_json)


@click.command()
@click.argument("item")
@options.home
@click.option("-k", type=click.IntRange(min=1), default=10, help="Users in the list.")
@click.option("--repeats", is_flag=True, help="Include users who have met the item, unless they dislike it.")
@options.as_json
def audience(item: str, home: str | None, k: int, repeats: bool, as_json: bool) -> None:
    """The users who are likeliest to choose an item next."""
    from recsys_assets.reports.text import printable

    answer = _champion(home).audience(item, k, repeats=repeats)
    lines = (printable(f"{rank:4}. {user.user_id}  {user.score:.2f}") for rank, user in enumerate(answer.users, 1))
    click.echo(json.dumps(asdict(answer)) if as_json else "\n".join(lines))


@click.command()
@click.argument("words", nargs=-1, required=True)
@options.home
@options.k
@options.as_json
@_rules
def search(words: tuple[str, ...], home: str | None, k: int, as_json: bool, **rules: Any) -> None:
    """The items whose text is closest in meaning to some words."""
    _print(_champion(home).search(" ".join(words), k, **rules), as_json)


@click.command()
@options.home
@options.out
@options.k
@click.option("--stage", type=click.Choice(["retrieval", "ranking"]), default="ranking", help="The last stage to run.")
@_rules
def export(home: str | None, out: Path, k: int, stage: "Stage", **rules: Any) -> None:
    """Write every user's list: user_id, item_id, rank, score."""
    from recsys_assets.output import check_out, write_table

    check_out(out)
    click.echo(f"Wrote {write_table(_champion(home).export(k, stage, **rules), out):,} rows to {out}", err=True)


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
    from recsys_assets.output import check_out, write_table
    from recsys_assets.scratch import scratch_in
    from recsys_assets.settings.file import read_settings

    check_out(out)
    settings = read_settings(Home(home).settings_file)[0]
    with scratch_in(out.parent):
        questions = read_questions(file, settings.input, settings.memory_gb)
    scores = _champion(home).score(questions.clean)
    table = questions.table.drop_columns([name for name in questions.table.column_names if name == "score"])
    click.echo(f"Wrote {write_table(table.append_column('score', [scores]), out):,} rows to {out}", err=True)


@click.command()
@options.home
@click.option("--port", type=click.IntRange(0, 65535), default=8000, help="0 takes any free one.")
@click.option("--host", default="127.0.0.1", help="Any address but loopback needs $RECSYS_TOKEN, or --no-token.")
@click.option("--no-token", is_flag=True, help="Answer anyone who can reach the port.")
@options.assignments
def serve(home: str | None, port: int, host: str, no_token: bool, assignments: tuple[str, ...]) -> None:
    """Answer over HTTP, with an explorer page. It follows the champion and the snapshot as they change.

    Here --set holds only while the server runs.
    """
    from recsys_assets.home import Home
    from recsys_assets.serving.guard import TOKEN_VARIABLE, Access
    from recsys_assets.settings.file import parse_assignments, read_settings

    place, access = Home(home), Access.on(host, os.environ.get(TOKEN_VARIABLE), no_token)
    settings = read_settings(place.settings_file, parse_assignments(assignments))[0]

    from recsys_assets.serving.server import serve

    serve(place, settings, host, port, access)


def _champion(home: str | None) -> "Recommender":
    from recsys_assets.recommender.api import Recommender
    from recsys_assets.reports.text import SIMULATED

    recommender = Recommender.load(home)
    if recommender.snapshot.simulated:
        click.echo(SIMULATED, err=True)
    return recommender


def _print(answer: "Recommendations", as_json: bool) -> None:
    from recsys_assets.reports.text import list_lines, printable

    if answer.unknown_items:
        click.echo(printable(f"Skipped unknown items: {', '.join(answer.unknown_items)}"), err=True)
    if not answer.items:
        click.echo(
            "No item is eligible: any that this list could hold are seen, delisted, ruled out or on earlier pages.",
            err=True,
        )
    elif answer.fallback:
        click.echo("There is no history to go by, so these are recent popular items.", err=True)
    for line in [json.dumps(asdict(answer))] if as_json else list_lines(answer.items):
        click.echo(line)


COMMANDS = [recommend, similar, together, audience, search, export, score, serve]
