"""Bringing `events`, `items` and `users` up to date with the raw folder."""

from collections.abc import Collection, Iterable
from dataclasses import asdict, astuple, dataclass
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from recsys_assets.errors import RecsysError
from recsys_assets.ingest import forgotten, holding, ledger, warehouse
from recsys_assets.ingest.catalogue import add_listing, combine_items
from recsys_assets.ingest.columns import match_columns
from recsys_assets.ingest.events import add_events, check_log
from recsys_assets.ingest.formats.opening import open_sheets
from recsys_assets.ingest.formats.sheet import File
from recsys_assets.ingest.ledger import Batch, Reading
from recsys_assets.ingest.screening import fault_of
from recsys_assets.ingest.sql import cause, is_out_of_room
from recsys_assets.ingest.staging import Counts
from recsys_assets.progress import say, track
from recsys_assets.settings.input import InputSettings, Kind


@dataclass(frozen=True)
class Loaded:
    """A table's version and size, and what one call did: read = kept + rejected + duplicates."""

    version: str
    rows: int
    read: int
    kept: int
    rejected: int
    duplicates: int


class _UnreadableNow(RecsysError):
    """A batch that was loaded before can't be read with today's settings."""

    def __init__(self, error: RecsysError, batch: Batch) -> None:
        super().__init__(str(error))
        self.batch = batch


@dataclass(frozen=True)
class Intake:
    """How new files are treated."""

    screened: bool = False
    """Quarantine a batch that looks broken, or can't be read."""
    unfinished: Collection[Path] = ()
    """Files to leave for a later load."""
    command_start: str | None = None
    """A file given to the running command is an error if it can't be read, since someone is there to see it."""


_TAKE_ALL = Intake()


class _Broken(Exception):
    def __init__(self, batch: Batch, reason: str) -> None:
        self.batch, self.reason = batch, reason


def load_events(db: DuckDBPyConnection, raw: Path, settings: InputSettings, intake: Intake = _TAKE_ALL) -> Loaded:
    return _load_and_tell(db, raw, "events", settings, intake)


def load_items(db: DuckDBPyConnection, raw: Path, settings: InputSettings, intake: Intake = _TAKE_ALL) -> Loaded:
    """Call it after `load_events`, since the log may hold item text."""
    return _load_and_tell(db, raw, "items", settings, intake)


def load_users(db: DuckDBPyConnection, raw: Path, settings: InputSettings, intake: Intake = _TAKE_ALL) -> Loaded:
    return _load_and_tell(db, raw, "users", settings, intake)


def _load_and_tell(db: DuckDBPyConnection, raw: Path, kind: Kind, settings: InputSettings, intake: Intake) -> Loaded:
    loaded = load_table(db, raw, kind, settings, intake)
    if loaded.read:
        for note in dict.fromkeys(note for reading in ledger.all_readings(db, kind) for note in reading.notes):
            say(f"  {kind}: {note}")
    if loaded.rejected:
        say(f"  {kind}: {loaded.rejected:,} of {loaded.read:,} rows were rejected. The table rejected_rows says why.")
    return loaded


def load_table(
    db: DuckDBPyConnection, raw: Path, kind: Kind, settings: InputSettings, intake: Intake = _TAKE_ALL
) -> Loaded:
    """When an export changes its layout, the batches from before keep the settings that read them."""
    outdated: dict[str | None, _UnreadableNow] = {}
    broken: dict[str, str] = {}
    while True:
        copies_made: list[Path] = []
        try:
            with warehouse.transaction(db):
                loaded = _update(db, raw, kind, settings, intake, outdated, broken, copies_made)
            copies_made.clear()
            break
        except _Broken as error:  # rolled back, so its rows never reached the tables
            broken[error.batch.digest] = error.reason
        except _UnreadableNow as error:
            if error.batch.settings in outdated:
                raise
            outdated[error.batch.settings] = error
        except (OSError, duckdb.OperationalError) as error:
            raise RecsysError(f"Can't load {raw / kind}: {cause(error)}. Check permissions and free space.") from None
        finally:
            for copy in copies_made:
                copy.unlink(missing_ok=True)
    for failure in outdated.values():
        say(f"Read {failure.batch.name} and the files loaded like it with their earlier layout. Otherwise: {failure}")
    forgotten.scrub_files(db, raw, kind, settings)
    return loaded


def _update(
    db: DuckDBPyConnection,
    raw: Path,
    kind: Kind,
    settings: InputSettings,
    intake: Intake,
    outdated: dict[str | None, _UnreadableNow],
    broken: dict[str, str],
    copies_made: list[Path],
) -> Loaded:
    wanted = _settings_text(settings, kind)
    # Items also follow the text in the log.
    state = wanted + (warehouse.fingerprint(db, "logged_items")[0] if kind == "items" else "")
    before = db.execute("select settings, version, rows from loads where kind = ?", [kind]).fetchall()
    kept_out = {batch.digest for batch in holding.held(db, raw, kind, *holding.KEPT_OUT)}
    released = holding.held(db, raw, kind, holding.RELEASED)
    arrived = ledger.new_batches(db, raw, kind, copies_made, intake.unfinished)
    batches = released + [batch for batch in arrived if batch.digest not in kept_out]
    if before and before[0][0] == state and not batches:
        return Loaded(before[0][1], before[0][2], 0, 0, 0, 0)
    if before and not before[0][0].startswith(wanted):
        batches = holding.held(db, raw, kind, holding.QUARANTINED) + batches  # the new settings may suit them
        batches = ledger.loaded_batches(db, raw, kind) + batches
        if outdated and all(batch.settings in outdated for batch in batches):  # the settings suit no file: a mistake
            raise RecsysError(str(next(iter(outdated.values()))))
        warehouse.clear(db, kind)

    counts = []
    for batch in track(batches, f"loading {kind}"):
        if not batch.path.exists():
            raise RecsysError(
                f"The input settings changed, so {batch.name} must be read again, but its copy {batch.path} is gone. "
                f"Put the file back in {raw / kind}, or restore the settings."
            )
        if batch.digest in broken:
            holding.hold(db, kind, batch.digest, batch.name, holding.QUARANTINED, broken[batch.digest])
            continue
        used = _with_layout(settings, batch.settings) if batch.settings and batch.settings in outdated else settings
        screened = intake.screened and not batch.settings and batch not in released
        try:
            counts.append(_add(db, kind, batch, used))
            if screened and kind == "events" and before and before[0][0] == state:  # so any fault is this batch's
                check_log(db, settings)
        except RecsysError as error:
            attended = intake.command_start is not None and batch.kept_at >= intake.command_start
            if screened and not attended and not is_out_of_room(error):
                raise _Broken(batch, f"Schema: {error}") from None
            raise (_UnreadableNow(error, batch) if batch.settings else error) from None
        if screened and kind == "events" and (fault := fault_of(db, batch.digest)):
            raise _Broken(batch, fault)
        holding.let_in(db, kind, batch.digest)
    if kind != "items":
        forgotten.erase_rows(db, raw, kind)
    _check_named_columns(ledger.all_readings(db, kind))
    if kind == "events":
        check_log(db, settings)
    if kind == "items":
        combine_items(db)
    version, rows = warehouse.fingerprint(db, kind)
    db.execute("delete from loads where kind = ?", [kind])
    db.execute("insert into loads values (?, ?, ?, ?)", [kind, state, version, rows])
    return Loaded(version, rows, **asdict(_total(counts)))


def _add(db: DuckDBPyConnection, kind: Kind, batch: Batch, settings: InputSettings) -> Counts:
    add = add_events if kind == "events" else add_listing
    counts, readings = [], []
    for sheet in open_sheets(db, File(batch.path, batch.name, kind, getattr(settings, kind))):
        try:
            columns = match_columns(db, sheet)
            counts.append(add(db, columns, batch.digest, settings))
        except (duckdb.DataError, duckdb.OperationalError, duckdb.InvalidInputException) as error:
            raise RecsysError(f"{sheet.file.name}: can't be loaded: {cause(error)}.") from error
        roles = {role: columns.label(column) for role, column in columns.roles.items()}
        unused = [columns.label(column) for column in columns.unused]
        readings.append(Reading(sheet.file.name, roles, list(columns.features), unused, columns.missing, columns.notes))
    ledger.record(db, kind, batch, _settings_text(settings, kind), readings, _total(counts))
    return _total(counts)


def _total(counts: Iterable[Counts]) -> Counts:
    return Counts(*map(sum, zip((0, 0, 0, 0), *map(astuple, counts), strict=True)))


def _check_named_columns(readings: list[Reading]) -> None:
    """One file may lack a column that the settings name. If all do, the name is wrong."""
    for name, message in readings[0].missing.items() if readings else ():
        if all(name in reading.missing for reading in readings):
            raise RecsysError(message)


def _settings_text(settings: InputSettings, kind: Kind) -> str:
    """The settings that shape one table."""
    shared = {"date_format", "timezone", "category_separator"}
    names = {"events": shared | {"decimal", "event_types", "min_rating"}, "items": shared, "users": set()}[kind]
    return settings.model_dump_json(include=names | {kind}, exclude_defaults=True)


def _with_layout(settings: InputSettings, earlier: str) -> InputSettings:
    """Earlier settings for how a file is written, and today's for what its events mean."""
    today = {name: getattr(settings, name) for name in ("event_types", "min_rating", "max_rejected")}
    return InputSettings.model_validate_json(earlier).model_copy(update=today)
