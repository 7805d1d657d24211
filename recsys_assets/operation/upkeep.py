"""What surrounds every run, whoever starts it: unfinished work and repairs before, the record and the webhook after."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from recsys_assets.health.damage import remove_damage
from recsys_assets.health.runs import Outcome, recorded
from recsys_assets.health.webhook import notify
from recsys_assets.home import Home
from recsys_assets.operation.access import claim_warehouse
from recsys_assets.operation.forgetting import finish_forgetting, note_server
from recsys_assets.operation.migration import migrate

_in_progress: dict[Path, Outcome] = {}


@contextmanager
def managed_run(home: Home) -> Iterator[Outcome]:
    """Hold the lock. A command's block and the Dagster run inside it are one run."""
    if home.root in _in_progress:
        yield _in_progress[home.root]
        return
    try:
        with recorded(home) as outcome:
            _in_progress[home.root] = outcome
            migrate(home)
            finish_forgetting(home)
            remove_damage(home)
            if home.warehouse.exists():
                claim_warehouse(home, verify=True)
            yield outcome
            if outcome.complete:
                note_server(home)
    finally:
        _in_progress.pop(home.root, None)
        notify(home)
