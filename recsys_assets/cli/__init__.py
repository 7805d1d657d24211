"""The `recsys` command. Each command imports what it needs when it runs, so that `--help` and mistakes are quick."""

import sys

import click

from recsys_assets.cli import asking, building, operating, reading, researching
from recsys_assets.errors import RecsysError

_COMMANDS = [*reading.COMMANDS, *building.COMMANDS, *operating.COMMANDS, *asking.COMMANDS, *researching.COMMANDS]


@click.group(commands=_COMMANDS, context_settings={"show_default": True})
@click.version_option(package_name="recsys-assets")
def recsys() -> None:
    """A two-stage recommender, from raw logs to lists."""


def main() -> None:
    try:
        recsys()
    except (RecsysError, OSError) as error:
        sys.exit(f"Error: {error}")
