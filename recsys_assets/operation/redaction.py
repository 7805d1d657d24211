"""Taking a user's id out of free text: error messages and quarantine reasons, wherever the home has kept them."""

import json
import re
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

from recsys_assets import storage
from recsys_assets.home import Home

_MARK = "[forgotten]"
# In JSON, only what is under these keys is prose. An id such as "1" must leave names, versions and counts alone.
_PROSE = {"message", "user_message", "stack", "description", "text", "md_str", "reason", "skip_reason", "error"}
_PROSE_COLUMNS = {"held_batches": "reason", "rejected_rows": "value"}
_LOG_SUFFIXES = (".out", ".err", ".log")


class Redactor:
    def __init__(self, user_id: str) -> None:
        self._user_id = user_id
        # A message may quote the id as Python or JSON would.
        forms = sorted({user_id, repr(user_id)[1:-1], json.dumps(user_id)[1:-1]}, key=len, reverse=True)
        self._pattern = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, forms))})(?!\w)")

    def text(self, text: str) -> str:
        return self._pattern.sub(_MARK, text)

    def document(self, value: Any, is_prose: bool = False) -> Any:
        """Parsed JSON."""
        if isinstance(value, dict):
            return {key: self.document(inner, key in _PROSE) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.document(inner, is_prose) for inner in value]
        return self.text(value) if is_prose and isinstance(value, str) else value

    def warehouse(self, db: DuckDBPyConnection) -> None:
        for table, column in _PROSE_COLUMNS.items():
            found = db.execute(f"select distinct {column} from {table} where contains({column}, ?)", [self._user_id])
            for (text,) in found.fetchall():
                db.execute(f"update {table} set {column} = ? where {column} = ?", [self.text(text), text])

    def home(self, home: Home) -> None:
        for name in ("events", "items", "users"):
            if pointer := home.pointer(name):
                home.point(name, replace(pointer, facts=self.document(pointer.facts)))
        if home.runs_file.exists():
            storage.write_text(home.runs_file, self._json(home.runs_file.read_text("utf-8", "replace")))
        for path in sorted(home.dagster.rglob("*")):
            if path.name.endswith(".db"):  # that of events without a run has no stem
                self._database(path)
            elif path.suffix in _LOG_SUFFIXES and path.is_file():
                before = path.read_text("utf-8", "replace")
                if (after := self.text(before)) != before:
                    storage.write_text(path, after)

    def _json(self, text: str) -> str:
        try:
            before = json.loads(text)
        except ValueError:
            return text
        after = self.document(before)
        return text if after == before else json.dumps(after)

    def _database(self, path: Path) -> None:
        """Dagster keeps events, check results and ticks as JSON, in many tables."""
        with closing(sqlite3.connect(path, timeout=60)) as db:
            db.create_function("redacted", 1, self._json, deterministic=True)
            query = """select tables.name, columns.name
                from sqlite_master tables, pragma_table_info(tables.name) columns
                where tables.type = 'table' and columns.type = 'TEXT'"""
            with db:
                for table, column in db.execute(query).fetchall():
                    db.execute(f"""
                        update "{table}" set "{column}" = redacted("{column}")
                        where case when "{column}" like '{{%' then "{column}" != redacted("{column}") end""")
            db.execute("vacuum")  # freed pages keep their text, also that of rows deleted long ago
            db.execute("pragma wal_checkpoint(truncate)")
