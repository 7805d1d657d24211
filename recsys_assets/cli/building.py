"""Commands that build a home."""

from typing import Any

import click

from recsys_assets.cli import options


@click.command()
@options.home
@options.events
@options.items
@options.users
@click.option("--dataset", metavar="NAME", help="`simulated`, `movielens-1m` (downloaded), or the path of ml-1m.zip.")
@options.assignments
@click.option("--drop", multiple=True, metavar="BATCH", help="Take a batch out. With --events, that replaces it.")
@click.option("--release", multiple=True, metavar="BATCH", help="Load a quarantined or dropped batch.")
@click.option("--retrain", is_flag=True, help="Train the models from scratch.")
@click.option("--recluster", is_flag=True, help="Cluster the interests from scratch.")
def run(home: str | None, assignments: tuple[str, ...], **given: Any) -> None:
    """Add files to the home and bring every asset up to date.

    The home remembers --set. A new home with no files gets the simulated app store.
    """
    from recsys_assets.defs import refresh
    from recsys_assets.settings.file import parse_assignments

    refresh.run(home, settings=parse_assignments(assignments), **given)

    from recsys_assets.evaluation.backtest import Evaluation
    from recsys_assets.home import Home
    from recsys_assets.operation.status import home_option, notes
    from recsys_assets.recommender.api import Recommender
    from recsys_assets.reports.page import PAGE
    from recsys_assets.reports.summary import summary

    where = home_option(home)
    next_steps = [
        f"open {Home(home).reports / PAGE} in a browser",
        f"recsys recommend USER{where}",
        f"recsys export --out lists.parquet{where}",
        f"recsys ui{where}    # the asset graph, training curves and registered models",
    ]
    evaluation = Home(home).load(Evaluation, "evaluation")
    click.echo(summary(evaluation, Recommender.load(home), notes(Home(home), home), next_steps))


@click.command()
@options.home
@click.option("--port", type=click.IntRange(1, 65535), default=3000, help="Dagster's port.")
@click.option("--mlflow-port", type=click.IntRange(1, 65535), default=5000, help="MLflow's port.")
def ui(home: str | None, port: int, mlflow_port: int) -> None:
    """Start Dagster's and MLflow's UIs on loopback, and the sensors and the daily schedule."""
    from recsys_assets.defs.ui import serve_ui
    from recsys_assets.home import Home

    serve_ui(Home(home), port, mlflow_port)


COMMANDS = [run, ui]
