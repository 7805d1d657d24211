"""Making sure that batches which an earlier version loaded still give their rows.

Today's reader may ask a question where the earlier one guessed, or choose other columns. Each batch is tried as it is,
which gains what the reader has learnt since, and then with the columns that it had named in its settings. If rows are
still missing, the rows that the warehouse holds become a batch of their own.
"""

import json
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from recsys_assets.errors import RecsysError
from recsys_assets.ingest import attribute_changes, holding, layouts, ledger, warehouse
from recsys_assets.ingest.ledger import Batch, HeldEntry, Ledger, LoadedEntry
from recsys_assets.ingest.load import add_batch
from recsys_assets.ingest.names import IDS
from recsys_assets.ingest.raw import digest_of
from recsys_assets.ingest.sql import identifier, is_out_of_room, limit_memory, literal, one_row, one_value
from recsys_assets.progress import say
from recsys_assets.settings.input import Kind
from recsys_assets.settings.root import Settings
from recsys_assets.storage import replacing

# Roles that today's reader may find in a file where the earlier one found none.
_OPTIONAL_ROLES: dict[Kind, tuple[str, ...]] = {
    "events": ("timestamp", "event", "clicked", "impressions", "request_id", "rating", "weight", "negative"),
    "items": ("published", "available"),
    "users": (),
}
_CLEAN_COLUMNS: dict[Kind, tuple[str, ...]] = {
    "events": ("user_id", "item_id", "timestamp", "event", "request_id", "rating", "weight"),
    "items": ("item_id", "title", "description", "categories", "published", "available"),
    "users": ("user_id",),
}


class _RollBack(Exception):
    pass


def fit_to_reader(found: Ledger, kind: Kind, raw: Path, old_warehouse: Path, settings: Settings) -> dict[str, str]:
    """Change the ledger so that loading it loses nothing. Returns the columns that the newest batch needed named."""
    with (
        tempfile.TemporaryDirectory(dir=old_warehouse.parent, prefix=".draft-") as scratch,
        duckdb.connect(Path(scratch, "trial.duckdb")) as db,
    ):
        limit_memory(db, settings.memory_gb)
        db.execute(f"attach {literal(str(old_warehouse))} as earlier (read_only)")
        with warehouse.transaction(db):
            attribute_changes.create_tables(db)
        trial = _Trial(db, kind, raw, Path(scratch))
        named: dict[str, str] = {}
        # Events know their batch. A catalogue's files overwrite each other, so they are judged together.
        groups = [[entry] for entry in found.loaded] if kind == "events" else [found.loaded]
        found.loaded = []
        for group in groups:
            if fitted := trial.fit(group):
                entries, named = fitted
                found.loaded += entries
                continue
            frozen, named = trial.freeze(group), {}
            found.loaded.append(frozen)
            reason = f"It is no longer read as it was. The rows that it gave are now batch {frozen.batch}."
            for digest, name in {entry.batch: entry.file for entry in group}.items():
                say(f"  {name}: {reason}")
                found.held.append(HeldEntry(batch=digest, file=name, state=holding.DROPPED, reason=reason))
    found.settings = _with_columns(found.settings or "{}", kind, named)
    return named


@dataclass
class _Trial:
    """An empty warehouse to load into, with the earlier version's attached as `earlier`."""

    db: DuckDBPyConnection
    kind: Kind
    raw: Path
    scratch: Path
    needed: set[str] = field(default_factory=set)

    def fit(self, group: list[LoadedEntry]) -> tuple[list[LoadedEntry], dict[str, str]] | None:
        """Load the entries with the fewest named columns that give the earlier rows, and return those too."""
        columns = [self._earlier_columns(entry) for entry in group]

        def naming(roles: set[str]) -> list[LoadedEntry]:
            named = [{role: name for role, name in each.items() if role in roles} for each in columns]
            return [
                entry.model_copy(update={"settings": _with_columns(entry.settings, self.kind, own)})
                for entry, own in zip(group, named, strict=True)
            ]

        if self._load(naming(set()), keep=True):
            return naming(set()), {}
        roles = {role for each in columns for role in each}
        if not self._load(naming(roles), keep=False):
            return None
        # The files of one export need the same names, so the last answer is tried first.
        if self.needed <= roles and self._load(naming(self.needed), keep=False):
            roles = set(self.needed)
        for role in sorted(roles):
            if len(roles) > 1 and self._load(naming(roles - {role}), keep=False):
                roles.remove(role)
        self.needed = roles
        self._load(naming(roles), keep=True)
        # A role that only some files have keeps its name, and is not switched off.
        return naming(roles), {role: max(each.get(role, "") for each in columns) for role in sorted(roles)}

    def _load(self, entries: list[LoadedEntry], *, keep: bool) -> bool:
        """Whether they give the earlier rows. Otherwise, or without `keep`, the warehouse stays as it was."""
        try:
            with warehouse.transaction(self.db):
                for entry in entries:
                    self._add(entry)
                if not (fits := self._has_earlier_rows(entries[-1])) or not keep:
                    raise _RollBack
        except _RollBack:
            pass
        except RecsysError as error:
            if is_out_of_room(error):
                raise
            return False
        return fits

    def freeze(self, group: list[LoadedEntry]) -> LoadedEntry:
        """The earlier rows as a clean Parquet file among the copies."""
        kind, rows = self.kind, self._earlier_rows(group[-1])
        names = self.db.sql(f"select distinct unnest(map_keys(features)) from {rows} order by 1").fetchall()
        features = [name for (name,) in names if name not in _CLEAN_COLUMNS[kind]]
        columns = [
            # With a zone, so that input.timezone never moves them.
            f"timezone('UTC', {name}) as {name}" if name in ("timestamp", "published") else name
            for name in _CLEAN_COLUMNS[kind]
        ]
        columns += ["engaged", "false as negative"] if kind == "events" else []
        columns += [f"features[{literal(name)}] as {identifier(name)}" for name in features]
        file = self.scratch / "rows.parquet"
        self.db.sql(f"select {', '.join(columns)} from {rows} order by all").write_parquet(str(file))
        with replacing(ledger.copy_of(self.raw, kind, digest := digest_of(file, []))) as draft:
            shutil.move(file, draft)
        own = json.loads(group[-1].settings)
        layout = {name: name for name in _CLEAN_COLUMNS[kind]} | {"features": features}
        text = json.dumps({name: own[name] for name in layouts.MEANINGS if name in own} | {kind: layout})
        entry = LoadedEntry(batch=digest, file=f"rows of {group[-1].file.replace('/', ' ')}", settings=text)
        with warehouse.transaction(self.db):
            self._add(entry)
        return entry

    def _add(self, entry: LoadedEntry) -> None:
        batch = Batch(entry.batch, entry.file, ledger.copy_of(self.raw, self.kind, entry.batch), entry.settings)
        add_batch(self.db, self.kind, batch, layouts.as_recorded(entry.settings))

    def _earlier_rows(self, entry: LoadedEntry) -> str:
        if self.kind == "events":
            return f"(from earlier.events where batch = {literal(entry.batch)})"
        return f"earlier.{attribute_changes.TABLES[self.kind]}"

    def _earlier_columns(self, entry: LoadedEntry) -> dict[str, str]:
        """By role, the column that was recognised, or "" for none. What the settings chose is left to them."""
        query = "select readings from earlier.batches where kind = ? and batch = ?"
        sheets = [reading["roles"] for reading in json.loads(one_value(self.db, query, self.kind, entry.batch))]
        chosen, columns = json.loads(entry.settings).get(self.kind, {}), {}
        for role in {*_OPTIONAL_ROLES[self.kind], *(role for roles in sheets for role in roles)} - chosen.keys():
            names = {roles.get(role, "") for roles in sheets}
            if len(names) == 1 and " + " not in (name := names.pop()):  # which joins a date and a time of day
                columns[role] = name
        return dict(sorted(columns.items()))

    def _has_earlier_rows(self, entry: LoadedEntry) -> bool:
        kind, rows = self.kind, self._earlier_rows(entry)
        if kind == "events":
            same = ["item_id", "timestamp", "rating", "weight"]
            conditions = [f"old.{name} is not distinct from new.{name}" for name in same]
            conditions += ["old.engaged <= (new.engaged or new.negative)", "old.engaged >= new.engaged"]
            # With the same column, a user differs only where the id is now known to be a placeholder, such as "guest".
            if "user_id" not in json.loads(entry.settings).get(kind, {}):
                conditions.append("old.user_id = new.user_id")
            table, is_possible = "events", "coalesce(timestamp between '1981-01-01' and now()::timestamp, true)"
        else:
            conditions = [f"old.{key} = new.{key}" for key in IDS[kind]]
            if kind == "items":
                conditions += ["old.available = new.available", "(old.title is null) >= (new.title is null)"]
            table, is_possible = attribute_changes.TABLES[kind], "true"
        lost, impossible = one_row(
            self.db,
            f"""select count(*), count(*) filter (not {is_possible})
            from {rows} old anti join {table} new on {" and ".join(conditions)}""",
        )
        # A few rows with impossible times are rejected now, and rightly.
        return bool(lost == impossible and 2 * lost <= one_value(self.db, f"select count(*) from {rows}"))


def _with_columns(settings: str, kind: Kind, columns: dict[str, str]) -> str:
    values = json.loads(settings)
    values[kind] = columns | values.get(kind, {})
    return layouts.text_of(layouts.as_recorded(json.dumps(values)), kind)
