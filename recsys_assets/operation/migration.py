"""Bringing a home of format 1 to format 2.

Every step can be repeated, and the format file is written last, so an interrupted migration simply starts again.
Tables and models are left to the run that follows: it reads every batch again, and trains from scratch.
"""

import tomllib
from typing import Any, get_args

import duckdb
import tomlkit
from pydantic import ValidationError

from recsys_assets import progress, storage
from recsys_assets.home import FORMAT, Home
from recsys_assets.ingest import holding, layouts, ledger, warehouse
from recsys_assets.ingest.raw import digest_of, raw_files
from recsys_assets.ingest.redaction import without_values
from recsys_assets.ingest.rereading import fit_to_reader
from recsys_assets.ingest.sources import partition_folders
from recsys_assets.ingest.sql import limit_memory
from recsys_assets.lineage import TableRecord
from recsys_assets.operation.access import claim_warehouse
from recsys_assets.settings.file import read_settings, with_changes
from recsys_assets.settings.input import Kind
from recsys_assets.settings.root import Settings

# The interests carry their ids and names, and the tables' pointers list the batches.
_KEPT_ARTIFACTS = ("interest_clusters", "backtest/interest_clusters", *get_args(Kind))


def migrate(home: Home) -> None:
    """Hold the lock. It does nothing to a home of today's format."""
    if not home.outdated:
        return
    progress.say(f"Upgrading {home.root} to format {FORMAT}. This run reads every batch again and retrains the models.")
    claim_warehouse(home)
    _retire_settings(home)
    _write_ledgers(home)
    _discard_artifacts(home)
    storage.write_text(home.format_file, f"{FORMAT}\n")


def _retire_settings(home: Home) -> None:
    """A setting that no longer exists becomes a comment at the end of the file."""
    if not home.settings_file.exists():
        return
    text = home.settings_file.read_text(encoding="utf-8-sig")
    try:
        Settings.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError:  # reading the settings reports it
        return
    except ValidationError as error:
        document, comments = tomlkit.parse(text), ""
        for problem in (problem for problem in error.errors() if problem["type"] == "extra_forbidden"):
            table: Any = document
            for section in problem["loc"][:-1]:
                table = table[section]
            del table[problem["loc"][-1]]
            name = ".".join(map(str, problem["loc"]))
            comments += f"# No longer a setting: {name} = {problem['input']!r}\n"
            progress.say(f"  {name} is no longer a setting. It is now a comment in {home.settings_file.name}.")
        storage.write_text(home.settings_file, f"{tomlkit.dumps(document).rstrip()}\n{comments}")


def _write_ledgers(home: Home) -> None:
    """Format 1 had the ledger in the warehouse alone."""
    settings = read_settings(home.settings_file)[0]
    ledgers: dict[Kind, ledger.Ledger] = {}
    needed: dict[str, str] = {}
    with duckdb.connect(home.warehouse) as db:
        limit_memory(db, settings.memory_gb)
        with warehouse.transaction(db):
            db.execute("alter table batches add column if not exists log_end timestamp")
            db.execute("alter table held_batches add column if not exists settings text")
            for kind in get_args(Kind):
                ledgers[kind] = ledger.in_warehouse(db, kind)
                ledger.mark_stale(db, kind)
    for kind, found in ledgers.items():
        found.settings = found.settings or layouts.text_of(settings.input, kind)
        if found.loaded:
            columns = fit_to_reader(found, kind, home.raw, home.warehouse, settings)
            chosen = getattr(settings.input, kind)
            needed |= {f"input.{kind}.{role}": name for role, name in columns.items() if getattr(chosen, role) is None}
        elif not found.held:
            _fill_from_pointer(home, kind, found)
        for entry in found.held:
            if entry.reason and entry.reason.startswith("Schema: "):
                entry.reason = f"Schema: {without_values(entry.reason.removeprefix('Schema: '), entry.file)}"
        if found.loaded or found.held:
            found.held.sort(key=lambda entry: entry.batch)
            found.write(home.raw, kind)
    if needed:
        progress.say(f"  Set {', '.join(needed)}, so that the next files are read as the earlier ones were.")
        text = home.settings_file.read_text(encoding="utf-8-sig") if home.settings_file.exists() else ""
        storage.write_text(home.settings_file, with_changes(text, needed))


def _fill_from_pointer(home: Home, kind: Kind, found: ledger.Ledger) -> None:
    """If the warehouse is gone, the table's pointer still lists the batches of its last load."""
    for batch in home.read(TableRecord, kind).batches:
        if batch["state"] == holding.LOADED:
            found.loaded.append(ledger.LoadedEntry.model_validate(batch | {"settings": found.settings}))
        else:
            found.held.append(ledger.HeldEntry.model_validate(batch))
    known = {entry.batch for entry in found.loaded} | {entry.batch for entry in found.held}
    for file in raw_files(home.raw / kind):
        path, status = file.path.relative_to(home.raw / kind), file.path.stat()
        if (digest := file.digest or digest_of(file.path, partition_folders(path))) in known:
            seen = ledger.SeenEntry(
                path=path.as_posix(), size=status.st_size, modified=status.st_mtime_ns, batch=digest
            )
            found.seen.append(seen)


def _discard_artifacts(home: Home) -> None:
    for folder in [*home.artifacts.glob("[!.]*/"), *home.artifacts.glob("backtest/[!.]*/"), home.experiments]:
        name = folder.relative_to(home.root).as_posix().removeprefix("artifacts/")
        if name not in (*_KEPT_ARTIFACTS, "backtest") and folder.exists():
            storage.discard(folder)
