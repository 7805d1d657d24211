"""The `recsys` command. Each command imports what it needs when it runs, so that `--help` and mistakes are quick."""

import atexit
import gc
import sys

import click

from recsys_assets.cli import ab_test, asking, building, operating, reading, researching
from recsys_assets.errors import RecsysError

_COMMANDS = [
    command for module in (reading, building, operating, ab_test, asking, researching) for command in module.COMMANDS
]


@click.group(commands=_COMMANDS, context_settings={"show_default": True})
@click.version_option(package_name="recsys-assets")
def recsys() -> None:
    """A two-stage recommender, from raw logs to lists."""


def main() -> None:
    # The libraries' imports make millions of objects that live to the end. Looking through them takes seconds.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        recsys()
    except (RecsysError, OSError) as error:
        sys.exit(f"Error: {error}")
