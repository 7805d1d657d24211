"""Filling a home with the simulated store, and keeping simulated and real events apart."""

import hashlib
import tempfile
from pathlib import Path

from recsys_assets import progress
from recsys_assets.errors import RecsysError
from recsys_assets.home import Home
from recsys_assets.ingest.simulated import write_store
from recsys_assets.settings.root import Settings

_PREFIX = "simulated-store-"


def raw_events(home: Home) -> list[Path]:
    return [path for path in (home.raw / "events").rglob("[!.]*") if path.is_file()]


def provide_store(home: Home, settings: Settings) -> None:
    """Write the store's files, once, if the settings ask for it."""
    name = (
        f"{_PREFIX}{hashlib.blake2b(settings.simulation.model_dump_json().encode(), digest_size=4).hexdigest()}.parquet"
    )
    found = {path.name for path in raw_events(home)}
    simulated = {file for file in found if file.startswith(_PREFIX)}
    if found - simulated if settings.simulated else simulated:
        raise mixing_error(home)
    if simulated - {name}:
        raise RecsysError(f"{home.root} holds a store simulated with other settings. Use a new --home for this one.")
    if settings.simulated and not found:
        progress.say("Simulating an app store")
        with tempfile.TemporaryDirectory(dir=home.root, prefix=".draft-") as draft:
            files = write_store(settings.simulation, Path(draft))
            for kind in ("users", "items", "events"):  # the events last, as they mark the store as written
                (home.raw / kind).mkdir(parents=True, exist_ok=True)
                files[kind].replace(home.raw / kind / name)


def mixing_error(home: Home) -> RecsysError:
    return RecsysError(
        f"Simulated and real events never mix, and that would put both in {home.root}. Give --home another folder."
    )
