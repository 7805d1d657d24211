"""Filling a home with the simulated store, and keeping simulated and real events apart."""

import hashlib
import tempfile
from pathlib import Path

from recsys_assets import progress
from recsys_assets.errors import RecsysError
from recsys_assets.home import Home
from recsys_assets.ingest.raw import keep, raw_files
from recsys_assets.lineage import TableRecord
from recsys_assets.settings.root import Settings
from recsys_assets.simulation.store import write_store

REAL = "real"
_SIMULATED = "simulated-store-"


def origins(home: Home) -> set[str]:
    """Where the home's events are from. The last load counts too, because raw files may have been deleted since."""
    found = {file.name if file.name.startswith(_SIMULATED) else REAL for file in raw_files(home.raw / "events")}
    return found | ({loaded} if (loaded := home.read(TableRecord, "events").origin) else set())


def origin_of(settings: Settings) -> str:
    digest = hashlib.blake2b(settings.simulation.model_dump_json().encode(), digest_size=4).hexdigest()
    return f"{_SIMULATED}{digest}.parquet" if settings.simulated else REAL


def provide_events(home: Home, settings: Settings) -> list[Path]:
    """Refuse events of another origin than the settings', and write the store's files, once, if they ask for it."""
    wanted, found = origin_of(settings), origins(home)
    if found - {wanted}:
        if REAL in found | {wanted}:
            raise mixing_error(home)
        raise RecsysError(f"{home.root} holds a store simulated with other settings. Use a new --home for this one.")
    if found or not settings.simulated:
        return []
    progress.say("Simulating an app store")
    with tempfile.TemporaryDirectory() as scratch:
        files, kept = write_store(settings.simulation, Path(scratch)), []
        for kind in ("users", "items", "events"):  # the events last, as they mark the store as written
            kept += keep(files[kind].replace(Path(scratch, wanted)), kind, home.raw, settings.input)
    return kept


def mixing_error(home: Home) -> RecsysError:
    return RecsysError(
        f"Simulated and real events never mix, and that would put both in {home.root}. Give --home another folder."
    )
