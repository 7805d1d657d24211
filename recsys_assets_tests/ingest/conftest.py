import tomllib

import duckdb
import pytest

from recsys_assets.ingest.load import load_events, load_items, load_users
from recsys_assets.ingest.raw import keep
from recsys_assets.settings.input import InputSettings


class Warehouse:
    """A raw folder and a database. Settings are given as the TOML of the `[input]` section."""

    def __init__(self, folder, db):
        self.folder, self.raw, self.db = folder, folder / "raw", db

    @staticmethod
    def settings(toml=""):
        return InputSettings.model_validate(tomllib.loads(toml))

    def file(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def load(self, kind="events", toml=""):
        loader = {"events": load_events, "items": load_items, "users": load_users}[kind]
        return loader(self.db, self.raw, self.settings(toml))

    def add(self, source, toml="", kind="events"):
        keep(source, kind, self.raw, self.settings(toml))
        return self.load(kind, toml)

    def send(self, content, toml="", kind="events", name=None):
        return self.add(self.file(name or f"{kind}.csv", content), toml, kind)

    def rows(self, columns, table="events"):
        return self.db.execute(f"select {columns} from {table} order by all").fetchall()

    def values(self, column, table="events"):
        return [value for (value,) in self.rows(column, table)]


@pytest.fixture
def warehouse(tmp_path):
    with duckdb.connect() as db:
        db.execute("set timezone = 'Asia/Tokyo'")  # nothing may depend on the machine's zone
        yield Warehouse(tmp_path, db)
