"""Bringing `events`, `items` and `users` up to date with the raw folder."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import asdict, astuple, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import get_args

import duckdb
from duckdb import DuckDBPyConnection

from recsys_assets.errors import RecsysError
from recsys_assets.ingest import (
    attribute_changes,
    catalogue_screening,
    forgotten,
    holding,
    layouts,
    ledger,
    screening,
    warehouse,
)
from recsys_assets.ingest.catalogue import add_listing, combine_items
from recsys_assets.ingest.columns import match_columns
from recsys_assets.ingest.events import add_events, check_log
from recsys_assets.ingest.formats.opening import open_sheets
from recsys_assets.ingest.formats.sheet import File
from recsys_assets.ingest.ledger import Batch, Reading
from recsys_assets.ingest.listed import listed_ids
from recsys_assets.ingest.redaction import without_values
from recsys_assets.ingest.sql import cause, is_out_of_room, one_value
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
    """Quarantine a batch that looks broken, or can't be read. In a table's first load nothing is usual yet, so a file
    that can't be read is an error."""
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
    """One transaction, which starts again whenever a batch turns out to be broken or to need its earlier layout."""
    load = _Load(db, raw, kind, settings, intake)
    while True:
        copies_made: list[Path] = []
        try:
            with warehouse.transaction(db):
                loaded = load.update(copies_made)
                ledger.save(db, raw, kind)
                copies_made.clear()  # the ledger names them now
            break
        except _Broken as error:  # rolled back, so its rows never reached the tables
            load.broken[error.batch.digest] = error.reason
        except _UnreadableNow as error:
            if error.batch.settings in load.outdated:
                raise
            load.outdated[error.batch.settings] = error
        except (OSError, duckdb.OperationalError) as error:
            raise RecsysError(f"Can't load {raw / kind}: {cause(error)}. Check permissions and free space.") from error
        finally:
            for copy in copies_made:
                copy.unlink(missing_ok=True)
    for failure in load.outdated.values():
        name = failure.batch.name
        say(f"Read {name} and the files like it with their earlier layout. Otherwise: {without_values(failure, name)}")
    for batch in load.withdrawn:
        say(f"{batch.name} was replaced or deleted, so its quarantine ends. `--release {batch.digest}` still loads it.")
    forgotten.scrub_files(db, raw, kind, settings)
    return loaded


@dataclass
class _Load:
    """Loading one table. The last three fields outlast an attempt that was rolled back."""

    db: DuckDBPyConnection
    raw: Path
    kind: Kind
    settings: InputSettings
    intake: Intake
    outdated: dict[str | None, _UnreadableNow] = field(default_factory=dict)
    """By their own settings, the batches that today's can't read."""
    broken: dict[str, str] = field(default_factory=dict)
    withdrawn: list[Batch] = field(default_factory=list)

    def update(self, copies_made: list[Path]) -> Loaded:
        db, raw, kind = self.db, self.raw, self.kind
        for each in get_args(Kind):
            ledger.restore(db, raw, each)
        attribute_changes.create_tables(db)
        wanted, previous = layouts.text_of(self.settings, kind), ledger.in_warehouse(db, kind).settings
        # Items also follow the text in the log.
        state = wanted + (warehouse.fingerprint(db, "logged_items")[0] if kind == "items" else "")
        before = db.execute("select settings, version, rows from loads where kind = ?", [kind]).fetchall()
        last_state, version, rows = before[0] if before else (None, None, 0)
        is_emptied = rows and not one_value(db, f"select true from {kind} limit 1")
        has_new_settings = previous not in (None, wanted)
        batches = self._waiting(copies_made, has_new_settings)

        if before and (has_new_settings or version is None or is_emptied):
            batches = ledger.loaded_batches(db, raw, kind) + batches
            if has_new_settings and self.outdated and all(batch.settings in self.outdated for batch in batches):
                raise RecsysError(str(next(iter(self.outdated.values()))))  # they suit no file, so they are a mistake
            warehouse.clear(db, kind)
            attribute_changes.clear(db, kind)
        elif last_state == state and not batches:
            return Loaded(version, rows, 0, 0, 0, 0)

        counts, screened = [], []
        released = {batch.digest for batch in holding.held(db, raw, kind, holding.RELEASED)}
        for batch in track(batches, f"loading {kind}"):
            if batch.digest in self.broken:
                holding.hold(db, kind, batch.digest, batch.name, holding.QUARANTINED, self.broken[batch.digest])
                continue
            if not batch.path.exists():
                raise RecsysError(
                    f"{batch.name} must be read again, but its copy {batch.path} is gone. Put the file back in "
                    f"{raw / kind}, or go on without it: `recsys run --drop {batch.digest}`."
                )
            if batch.settings:
                # One that was dropped has missed every change since.
                counts.append(
                    self._read_again(batch, batch.settings if batch.digest in released else previous or wanted)
                )
            elif self.intake.screened and before and batch.digest not in released:
                counts.append(self._read_screened(batch))
                screened.append(batch)
            else:
                counts.append(add_batch(db, kind, batch, self.settings))
            holding.let_in(db, kind, batch.digest)
        if kind != "items":
            forgotten.erase_rows(db, raw, kind)
            forgotten.erase_rows(db, raw, "user_changes")
        _check_named_columns(ledger.all_readings(db, kind))
        if kind == "events":
            check_log(db, self.settings)
        if kind == "items":
            self._combine_items(screened)
        attribute_changes.forget_table(db)
        version, rows = warehouse.fingerprint(db, kind)
        db.execute("delete from loads where kind = ?", [kind])
        db.execute("insert into loads values (?, ?, ?, ?)", [kind, state, version, rows])
        return Loaded(version, rows, **asdict(_total(counts)))

    def _waiting(self, copies_made: list[Path], has_new_settings: bool) -> list[Batch]:
        """Batches that aren't in the table and may enter it."""
        db, raw, kind = self.db, self.raw, self.kind
        kept_out = holding.held(db, raw, kind, holding.QUARANTINED, holding.DROPPED, holding.RELEASED)
        known = {batch.digest for batch in kept_out}
        arrived = ledger.new_batches(db, raw, kind, copies_made, self.intake.unfinished)
        self.withdrawn = holding.withdraw_replaced(db, raw, kind)
        # New settings may suit a quarantined file, and a new catalogue may list its unknown ids.
        has_new_ids = kind == "events" and any(ledger.unseen_files(db, raw, other) for other in ("items", "users"))
        reasons = {entry.batch: entry.reason or "" for entry in ledger.in_warehouse(db, kind).held}
        retried = [
            batch
            for batch in holding.held(db, raw, kind, holding.QUARANTINED)
            if has_new_settings or (has_new_ids and screening.UNKNOWN_IDS in reasons[batch.digest])
        ]
        released = holding.held(db, raw, kind, holding.RELEASED)
        return retried + released + [batch for batch in arrived if batch.digest not in known]

    def _combine_items(self, screened: list[Batch]) -> None:
        """A complete catalogue delists what it leaves out, which shows only once all its parts are in."""
        attribute_changes.remember_table(self.db, "items")
        combine_items(self.db)
        if screened and (fault := catalogue_screening.delisting(self.db, "items")):
            raise _Broken(screened[-1], fault)

    def _read_again(self, batch: Batch, previous: str) -> Counts:
        """With its own settings, and what has changed in the home's since the last load if it can be read with that."""
        assert batch.settings
        if batch.settings in self.outdated:
            previous = layouts.text_of(self.settings, self.kind)
        try:
            return add_batch(
                self.db, self.kind, batch, layouts.updated(batch.settings, previous, self.settings, self.kind)
            )
        except RecsysError as error:
            raise _UnreadableNow(error, batch) from error

    def _read_screened(self, batch: Batch) -> Counts:
        db, kind, command_start = self.db, self.kind, self.intake.command_start
        explain: Callable[[RecsysError], str] = partial(without_values, name=batch.name)
        try:
            counts = add_batch(db, kind, batch, self.settings)
            if kind == "events":
                explain = str  # what is wrong with the log as a whole quotes no row
                check_log(db, self.settings)
        except RecsysError as error:
            if is_out_of_room(error) or (command_start is not None and batch.kept_at >= command_start):
                raise
            raise _Broken(batch, f"Schema: {explain(error)}") from None
        if kind == "events":
            fault = screening.fault_of(db, batch.digest, partial(listed_ids, db, self.raw, self.settings))
        else:
            fault = catalogue_screening.fault_of(db, kind)
        if fault:
            raise _Broken(batch, fault)
        return counts


def add_batch(db: DuckDBPyConnection, kind: Kind, batch: Batch, settings: InputSettings) -> Counts:
    add = add_events if kind == "events" else add_listing
    counts, readings = [], []
    if kind != "events":
        if batch.log_end is None:
            batch = replace(batch, log_end=one_value(db, "select max(timestamp) from events"))
        attribute_changes.remember_table(db, attribute_changes.TABLES[kind])
    is_void = batch.settings and batch.path.exists() and not batch.path.stat().st_size  # home format 1 loaded these
    for sheet in () if is_void else open_sheets(db, File(batch.path, batch.name, kind, getattr(settings, kind))):
        try:
            columns = match_columns(db, sheet)
            counts.append(add(db, columns, batch.digest, settings))
        except (duckdb.DataError, duckdb.OperationalError, duckdb.InvalidInputException) as error:
            raise RecsysError(f"{sheet.file.name}: can't be loaded: {cause(error)}.") from error
        roles = {role: columns.label(column) for role, column in columns.roles.items()}
        unused = [columns.label(column) for column in columns.unused]
        readings.append(Reading(sheet.file.name, roles, list(columns.features), unused, columns.missing, columns.notes))
    if kind != "events":
        attribute_changes.record(db, kind, batch.log_end)
    ledger.record(db, kind, batch, layouts.text_of(settings, kind), readings, _total(counts))
    return _total(counts)


def _total(counts: Iterable[Counts]) -> Counts:
    return Counts(*map(sum, zip((0, 0, 0, 0), *map(astuple, counts), strict=True)))


def _check_named_columns(readings: list[Reading]) -> None:
    """One file may lack a column that the settings name. If all do, the name is wrong."""
    for name, message in readings[0].missing.items() if readings else ():
        if all(name in reading.missing for reading in readings):
            raise RecsysError(message)
