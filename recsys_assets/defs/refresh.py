"""`recsys run`: add files and settings to a home, then bring every asset up to date through Dagster."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import duckdb

from recsys_assets import progress, storage
from recsys_assets.content.text import encoder_id, load_encoder
from recsys_assets.content.text_cache import cache_folder
from recsys_assets.distributed.connection import check_ray
from recsys_assets.errors import RecsysError
from recsys_assets.home import Home
from recsys_assets.ingest import holding, layouts, ledger, movielens
from recsys_assets.ingest.raw import keep, now
from recsys_assets.ingest.sources import by_kind
from recsys_assets.ingest.sql import cause, is_out_of_room
from recsys_assets.operation.access import claim_warehouse
from recsys_assets.operation.simulation import mixing_error, origins, provide_events
from recsys_assets.operation.undo import undone_on_failure
from recsys_assets.operation.upkeep import managed_run
from recsys_assets.registry.location import outside_uri
from recsys_assets.settings.file import read_settings

_DEMO = {"simulated": True, "text.model": "sentence-transformers/all-MiniLM-L6-v2"}
_SILENT = {"console": {"config": {"log_level": "CRITICAL"}}}


def run(
    home: str | os.PathLike[str] | None = None,
    *,
    events: Any = (),
    items: Any = None,
    users: Any = None,
    dataset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    drop: Sequence[str] = (),
    release: Sequence[str] = (),
    retrain: bool = False,
    recluster: bool = False,
) -> None:
    """Add the sources to the home, remember the `settings` (by dotted name), and refresh. A failure undoes all that.

    A source is a path, glob or URL, or a pandas, Polars or Arrow table; `events` may be a list of them.
    `dataset` is `simulated`, `movielens-1m`, or the path of that set's zip. A new home with no source is simulated.
    `drop` and `release` name batches. `retrain` and `recluster` start the models and the interests from scratch.
    """
    place, changes = Home(home), dict(settings or {})
    sources = {kind: list(group) for kind, group in by_kind(events, items, users).items()}
    given = any(sources.values()) or dataset not in (None, "simulated")
    with place.writing(), managed_run(place), tempfile.TemporaryDirectory() as downloads:
        if not place.settings_file.exists() and (recorded := layouts.last_used(place.raw)):
            progress.say(f"{place.settings_file} is missing. Its [input] section is restored from {place.raw}.")
            changes = recorded | changes
        has_events = origins(place) or ledger.stored(place.raw, "events")
        if dataset == "simulated" or not (given or place.settings_file.exists() or has_events):
            changes = _DEMO | changes
        chosen, settings_text = read_settings(place.settings_file, changes)
        check_ray(chosen.ray)
        if chosen.simulated and given:
            raise mixing_error(place)
        if dataset not in (None, "simulated"):
            for kind, path in _movielens(str(dataset), Path(downloads)).items():
                sources[kind].insert(0, path)  # type: ignore[index]
        if not (chosen.simulated or sources["events"] or has_events):
            raise RecsysError(f"{place.root} has no events yet. Add some with --events PATH.")

        # A run that was given nothing has nothing to take back, and what it loaded keeps the snapshot fresh.
        undoable = given or changes or drop or release or not (place.artifacts / "champion").exists()
        added: list[Path] = []
        with undone_on_failure(place, added) if undoable else nullcontext():
            if outside_uri():  # a server that is down or taken is refused before any work
                from recsys_assets.registry.models import Registry

                Registry(place).check_names()
            if changes or not place.settings_file.exists():
                storage.write_text(place.settings_file, settings_text)
            command_start = now()
            added += provide_events(place, chosen)
            for kind, group in sources.items():
                for source in group:
                    added += keep(source, kind, place.raw, chosen.input)
            if "text.model" in changes and not (cache_folder(place.text_cache) / encoder_id(chosen.text)).exists():
                progress.say(f"Loading the text model {chosen.text.model}")
                load_encoder(chosen.text)  # or a mistake would surface only when items with text arrive
            _mark_batches(place, drop, release)
            materialize(place, command_start=command_start, retrain=retrain, recluster=recluster)


def materialize(
    home: Home,
    assets: Sequence[str] | None = None,
    *,
    command_start: str | None = None,
    retrain: bool = False,
    recluster: bool = False,
) -> None:
    """Run all assets, or some, in this process."""
    import dagster as dg  # late, so that mistakes fail fast

    from recsys_assets.defs.graph import definitions
    from recsys_assets.defs.instance import dagster_home, open_instance
    from recsys_assets.defs.project import RunOptions
    from recsys_assets.defs.running import COMMAND_START
    from recsys_assets.defs.scope import Scope

    scope, options = Scope(home, home.name), RunOptions(retrain=retrain, recluster=recluster)
    try:
        with open_instance(dagster_home(home)) as instance:
            definitions(home).resolve_job_def(scope.named("refresh")).execute_in_process(
                dg.RunConfig(ops={scope.named("recsys"): options}, loggers=_SILENT),
                instance=instance,
                asset_selection=[scope.key(name) for name in assets] if assets else None,
                tags={COMMAND_START: command_start} if command_start else None,
            )
    except dg.DagsterExecutionInterruptedError:
        raise KeyboardInterrupt from None
    except Exception as error:
        if is_out_of_room(error) and not isinstance(error, RecsysError):
            raise RecsysError(f"Out of room for {home.root}: {cause(error)}. Free some, and run again.") from error
        raise


def _mark_batches(home: Home, drop: Sequence[str], release: Sequence[str]) -> None:
    claim_warehouse(home)
    with duckdb.connect(home.warehouse) as db:
        for name in drop:
            holding.drop(db, home.raw, name)
        for name in release:
            holding.release(db, home.raw, name)


def _movielens(dataset: str, folder: Path) -> dict[str, Path]:
    if dataset != "movielens-1m" and not dataset.lower().endswith(".zip"):
        raise RecsysError(f'Unknown dataset "{dataset}". Use simulated, movielens-1m, or the path of ml-1m.zip.')
    return movielens.fetch(None if dataset == "movielens-1m" else Path(dataset), folder)
