"""What needs a person. `recsys status`, `/health`, `/metrics`, Dagster and the webhook all ask here."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, get_args

from recsys_assets.errors import RecsysError
from recsys_assets.health.runs import Runs, has_recent_events, last_event
from recsys_assets.home import Home
from recsys_assets.lineage import SnapshotRecord, TableRecord
from recsys_assets.settings.file import read_settings
from recsys_assets.settings.operation import OperationSettings
from recsys_assets.storage import Damaged

Kind = Literal["runs", "stale", "quarantine", "no_items", "damage", "forgetting"]
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True)
class Problem:
    kind: Kind
    summary: str
    """It may leave the home, so it quotes no file. It stays the same for as long as the problem does."""
    detail: str = ""
    """If there is more to say, the text for `recsys status` instead."""
    remedies: tuple[tuple[str, str], ...] = ()
    """What each one is for, and its command."""


def problems(home: Home, runs: Runs, settings: OperationSettings, damage: Sequence[Damaged]) -> list[Problem]:
    """A run in progress is already rebuilding any `damage`."""
    found = [*_failing(runs), *staleness(home, runs, settings), *_quarantined(home), *_unfinished_forgetting(home)]
    if home.read(SnapshotRecord, "snapshot").eligible == 0:
        remedy = ("To find the catalogue that did it", "recsys batches")
        found.append(Problem("no_items", "No item can be listed: all are unavailable or unpublished.", "", (remedy,)))
    if damage and not runs.started:
        detail = " ".join(f"{each.path} {each.fault}." for each in damage)
        found.append(Problem("damage", "Stored files are damaged.", detail, (("To rebuild them", "recsys run"),)))
    return found


def staleness(home: Home, runs: Runs, settings: OperationSettings) -> Iterator[Problem]:
    """Only a live home goes stale. A historical data set's present is the end of its log."""
    if not settings.stale_hours or not (runs.live or has_recent_events(home)):
        return
    oldest, limit = time.time() - 3600 * settings.stale_hours, f"{settings.stale_hours:g} hours"
    if (newest := last_event(home)) and newest < oldest:
        detail = f"The lists are stale: their newest event is from {timestamp(newest)}. Check what sends the files."
        yield Problem("stale", f"The lists are stale: they know of no event in the last {limit}.", detail)
    if runs.last_good and runs.last_good < oldest:
        summary = f"The models are stale: no run has succeeded in the last {limit}."
        yield Problem("stale", summary, "", (("To run now", "recsys run"),))


def batches(home: Home, *kinds: str) -> list[dict[str, Any]]:
    """As of the last load."""
    return [batch for kind in kinds or ("events", "items", "users") for batch in home.read(TableRecord, kind).batches]


def quarantined(home: Home, *kinds: str) -> list[dict[str, Any]]:
    return [batch for batch in batches(home, *kinds) if batch["state"] == "quarantined"]


def operation_settings(home: Home) -> OperationSettings:
    try:
        return read_settings(home.settings_file)[0].operation
    except RecsysError:  # a run fails with the message, where it is seen
        return OperationSettings()


def timestamp(seconds: float | None) -> str | None:
    """In ISO 8601."""
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def _failing(runs: Runs) -> Iterator[Problem]:
    if runs.failing:
        yield Problem(
            "runs", "The last run failed.", f"The last run failed. {runs.error}", (("To try again", "recsys run"),)
        )


def _quarantined(home: Home) -> Iterator[Problem]:
    for batch in quarantined(home):
        remedies = (
            ("To dismiss it", f"recsys run --drop {batch['batch']}"),
            ("To load it all the same", f"recsys run --release {batch['batch']}"),
        )
        summary = f"Batch {batch['batch']} of {batch['kind']} is quarantined."
        yield Problem("quarantine", summary, f"QUARANTINED: {batch['file']}. {batch['reason']}", remedies)


def _unfinished_forgetting(home: Home) -> Iterator[Problem]:
    remedies, marker = (("To finish it", "recsys run"),), home.tombstones.outside_marker
    if any(home.tombstones.pending()):
        yield Problem("forgetting", "Forgetting a user is unfinished.", "", remedies)
    elif marker.exists():
        summary = "Models on an MLflow server may still hold a forgotten user."
        detail = f"{summary} Set MLFLOW_TRACKING_URI to that server. If it is gone for good, delete {marker}."
        yield Problem("forgetting", summary, detail, remedies)
