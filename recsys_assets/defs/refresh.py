"""`recsys run`: add files and settings to a home, then bring every asset up to date through Dagster."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from recsys_assets import progress, storage
from recsys_assets.content.text import encoder_id, load_encoder
from recsys_assets.defs.instance import dagster_home
from recsys_assets.defs.simulation import mixing_error, raw_events
from recsys_assets.defs.undo import all_or_nothing
from recsys_assets.errors import RecsysError
from recsys_assets.home import Home
from recsys_assets.ingest import movielens
from recsys_assets.ingest.check import check
from recsys_assets.ingest.raw import keep
from recsys_assets.settings.file import read_settings

_DEMO = {"simulated": True, "text.model": "sentence-transformers/all-MiniLM-L6-v2"}


def run(
    home: str | os.PathLike[str] | None = None,
    *,
    events: Any = (),
    items: Any = None,
    users: Any = None,
    dataset: str | None = None,
    settings: Mapping[str, Any] | None = None,
) -> None:
    """Add the sources to the home, remember the `settings` (by dotted name), and refresh. A failure changes nothing.

    A source is a path, glob or URL, or a pandas, Polars or Arrow table; `events` may be a list of them.
    `dataset` is `simulated`, `movielens-1m`, or the path of that set's zip. A new home with no source is simulated.
    """
    place, changes = Home(home), dict(settings or {})
    sources = {
        "events": list(events) if isinstance(events, list | tuple) else [events],
        "items": [] if items is None else [items],
        "users": [] if users is None else [users],
    }
    given = any(sources.values()) or dataset not in (None, "simulated")
    if dataset == "simulated" or not (given or place.settings_file.exists() or raw_events(place)):
        changes = _DEMO | changes
    chosen = read_settings(place.settings_file, changes)[0]
    if chosen.simulated and given:
        raise mixing_error(place)

    with tempfile.TemporaryDirectory() as downloads:
        if dataset not in (None, "simulated"):
            for kind, path in _movielens(str(dataset), Path(downloads)).items():
                sources[kind].insert(0, path)
        if not (chosen.simulated or sources["events"] or raw_events(place)):
            raise RecsysError(f"{place.root} has no events yet. Add some with --events PATH.")
        if given:
            check(
                sources["events"], *(next(reversed(sources[kind]), None) for kind in ("items", "users")), chosen.input
            )
        if (sources["items"] or "text.model" in changes) and not (place.text_cache / encoder_id(chosen.text)).exists():
            progress.say(f"Loading the text model {chosen.text.model}")
            load_encoder(chosen.text)

        with all_or_nothing(place, with_warehouse=given or bool(changes)) as added:
            storage.write_text(place.settings_file, read_settings(place.settings_file, changes)[1])
            for kind, group in sources.items():
                for source in group:
                    added += keep(source, kind, place.raw, chosen.input)
            simulating = chosen.simulated and not raw_events(place)
            try:
                _materialize(place)
            finally:
                added += place.raw.glob("*/simulated-store-*") if simulating else ()


def _movielens(dataset: str, folder: Path) -> dict[str, Path]:
    if dataset != "movielens-1m" and not dataset.lower().endswith(".zip"):
        raise RecsysError(f'Unknown dataset "{dataset}". Use simulated, movielens-1m, or the path of ml-1m.zip.')
    return movielens.fetch(None if dataset == "movielens-1m" else Path(dataset), folder)


def _materialize(home: Home) -> None:
    import dagster as dg  # after the checks, which should fail fast

    from recsys_assets.defs.graph import JOB, definitions

    # Dagster would otherwise copy the terminal's output to files, through a process of its own.
    uncaptured = {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}
    folder = str(dagster_home(home))
    with dg.DagsterInstance.local_temp(folder, overrides={"compute_logs": uncaptured}) as instance:
        quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
        definitions(home).resolve_job_def(JOB).execute_in_process(quiet, instance=instance)
