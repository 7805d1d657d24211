"""Commands that build a home or look after it."""

import json
import shlex

import click

from recsys_assets.cli import options


@click.command()
@options.home
@options.events
@options.items
@options.users
@click.option("--dataset", metavar="NAME", help="`simulated`, `movielens-1m` (downloaded), or the path of ml-1m.zip.")
@options.assignments
def run(
    home: str | None,
    events: tuple[str, ...],
    items: str | None,
    users: str | None,
    dataset: str | None,
    assignments: tuple[str, ...],
) -> None:
    """Add files to the home and bring every asset up to date.

    The home remembers --set. A new home with no files gets the simulated app store.
    """
    from recsys_assets.defs import refresh
    from recsys_assets.settings.file import parse_assignments

    refresh.run(home, events=events, items=items, users=users, dataset=dataset, settings=parse_assignments(assignments))

    from recsys_assets.evaluation.backtest import Evaluation
    from recsys_assets.home import Home
    from recsys_assets.recommender.api import Recommender
    from recsys_assets.reports.summary import summary

    where = f" --home {shlex.quote(home)}" if home else ""
    next_steps = [
        f"recsys recommend USER{where}",
        f"recsys export --out lists.parquet{where}",
        f"recsys ui{where}    # the asset graph, training curves and registered models",
    ]
    click.echo(summary(Home(home).load(Evaluation, "evaluation"), Recommender.load(home), next_steps))


@click.command()
@options.home
@options.as_json
def status(home: str | None, as_json: bool) -> None:
    """The champion's and the latest version, and how much data there is."""
    from recsys_assets.home import Home
    from recsys_assets.recommender.snapshot import Snapshot
    from recsys_assets.reports.text import SIMULATED

    place = Home(home)
    champion, snapshot = place.require("champion"), place.load(Snapshot, "snapshot")
    facts = {"champion": int(champion.version), "latest": champion.facts["latest"], **snapshot.counts}
    if as_json:
        click.echo(json.dumps(facts | {"simulated": snapshot.simulated}))
    else:
        click.echo(
            "\n".join([*[SIMULATED] * snapshot.simulated, *(f"{name:9}{value:,}" for name, value in facts.items())])
        )


@click.command()
@options.home
@click.option("--port", type=click.IntRange(1, 65535), default=3000, help="Dagster's port.")
@click.option("--mlflow-port", type=click.IntRange(1, 65535), default=5000, help="MLflow's port.")
def ui(home: str | None, port: int, mlflow_port: int) -> None:
    """Start Dagster's and MLflow's UIs, on loopback."""
    from recsys_assets.defs.ui import serve_ui
    from recsys_assets.home import Home

    serve_ui(Home(home), port, mlflow_port)


COMMANDS = [run, status, ui]
