"""Commands that train models on the side, and leave the champion alone."""

import click

from recsys_assets.cli import options


@click.command()
@click.argument("name", required=False)
@options.home
@click.option("--seeds", type=click.IntRange(min=1), default=3, help="How often each row is trained.")
@click.option("--only", multiple=True, metavar="ROW", help="A row's label, or part of one. May be repeated.")
@options.assignments
def experiment(
    name: str | None, home: str | None, seeds: int, only: tuple[str, ...], assignments: tuple[str, ...]
) -> None:
    """Rerun one of the papers' tables on the home's backtest. Without NAME, list them.

    Finished trials are kept, so the same command resumes. Here --set holds only for the experiment.
    """
    from recsys_assets.experiments.catalogue import listing, named

    if name is None:
        click.echo(listing())
        return
    chosen = named(name)

    from recsys_assets.experiments.runner import run_experiment
    from recsys_assets.home import Home
    from recsys_assets.settings.file import parse_assignments

    click.echo(run_experiment(Home(home), chosen, seeds, parse_assignments(assignments), only))


@click.command()
@options.home
@click.option("--stage", type=click.Choice(["retrieval", "ranking"]), default="retrieval", help="The model to tune.")
@click.option("--minutes", type=click.FloatRange(min=0, min_open=True), default=15.0, help="The time box.")
@click.option("--trials", type=click.IntRange(min=1), help="Also stop at this many trials, counting earlier ones.")
def tune(home: str | None, stage: str, minutes: float, trials: int | None) -> None:
    """Search for better settings on validation data, and write them to recsys.toml if any are found.

    Finished trials are kept, so the same command searches further.
    """
    from recsys_assets.experiments.tuning import tune
    from recsys_assets.home import Home
    from recsys_assets.operation.status import home_option

    place = Home(home)
    report, changed = tune(place, stage, minutes, trials)
    written = f"Wrote them to {place.settings_file}. To train and test with them: recsys run{home_option(home)}"
    click.echo(f"{report}\n\n{written if changed else 'No setting has changed. Run it again to search further.'}")


COMMANDS = [experiment, tune]
