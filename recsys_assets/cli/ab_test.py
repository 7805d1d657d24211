"""The command that shows or ends an A/B test."""

from datetime import UTC, datetime

import click

from recsys_assets.cli import options


@click.command("ab-test")
@options.home
@click.option("--end", is_flag=True, help="End the test, and keep the champion. `recsys promote` ends it too.")
def ab_test(home: str | None, end: bool) -> None:
    """Show or end the A/B test. A server with serving.challenger_share above 0 starts one."""
    from recsys_assets.home import Home
    from recsys_assets.registry.ab_tests import end_test, running_test
    from recsys_assets.registry.models import Registry

    place = Home(home)
    place.require("champion")
    registry = Registry(place, create=False)
    registry.check_names()
    if end:
        with place.writing():
            test = end_test(registry)
    else:
        test = running_test(registry)
    if not test:
        click.echo("No A/B test is running.")
        return
    click.echo(
        f"{'Ended' if end else 'Running'}: version {test.challenger} for {test.fraction * 100:g}% of users, against "
        f"the champion, version {test.champion}, since {datetime.fromtimestamp(test.started, UTC):%Y-%m-%d %H:%M} UTC."
    )


COMMANDS = [ab_test]
