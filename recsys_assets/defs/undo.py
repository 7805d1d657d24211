"""Leaving a home as it was when a run fails."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from recsys_assets import storage
from recsys_assets.home import POINTER, Home


@contextlib.contextmanager
def all_or_nothing(home: Home, *, with_warehouse: bool) -> Iterator[list[Path]]:
    """Hold the lock, and undo the block if it fails. It lists the raw files that it adds in what this yields.

    An interrupted run isn't undone: the next one finishes it. Nor is one that got as far as a new champion.
    Dagster's and MLflow's records of a failure stay, unless the run created their stores.
    """
    existed, had_format = home.root.exists(), home.format_file.exists()
    with home.writing():
        ours = [
            home.warehouse,
            home.artifacts,
            home.text_cache,
            home.mlflow,
            home.dagster,
            home.reports,
            home.settings_file,
        ]
        absent = [path for path in ours if not path.exists()]
        artifacts, champion = set(_versions(home)), home.pointer("champion")
        small = [*home.artifacts.rglob(POINTER), home.settings_file]
        texts = {path: path.read_bytes() for path in small if path.exists()}
        folders = [path for path in (home.raw, *home.raw.rglob("*")) if path.is_dir()]
        copy = home.root / ".warehouse-before"
        storage.remove(copy)
        copy.mkdir()
        for path in _warehouse_files(home) if with_warehouse else ():
            shutil.copy2(path, copy)
        added: list[Path] = []
        try:
            yield added
        except Exception:
            if home.pointer("champion") != champion:
                raise
            for path, text in texts.items():
                with storage.replacing(path) as draft:
                    draft.write_bytes(text)
            for path in [
                *added,
                *absent,
                *(set(_versions(home)) - artifacts),
                *(_warehouse_files(home) if with_warehouse else ()),
            ]:
                storage.remove(path)
            for path in copy.iterdir():
                path.replace(home.root / path.name)
            for path in sorted({home.raw, *home.raw.rglob("*")} - set(folders), reverse=True):
                with contextlib.suppress(OSError):  # it holds a file that someone else put there
                    path.rmdir()
            if not had_format and len(absent) >= len(ours) - 1:
                storage.remove(home.format_file)
                storage.remove(home.lock_file)
            raise
        finally:
            storage.remove(copy)
            if not existed and not any(home.root.iterdir()):
                home.root.rmdir()


def _versions(home: Home) -> Iterator[Path]:
    for pointer in home.artifacts.rglob(POINTER):
        yield from pointer.parent.iterdir()


def _warehouse_files(home: Home) -> list[Path]:
    """The file and, after a crash, its write-ahead log."""
    return [path for path in (home.warehouse, home.warehouse.with_suffix(".duckdb.wal")) if path.exists()]
