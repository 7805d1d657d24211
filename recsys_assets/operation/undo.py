"""Leaving a home as it was when a run fails."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from recsys_assets import storage
from recsys_assets.home import POINTER, Home
from recsys_assets.ingest import ledger


@contextmanager
def undone_on_failure(home: Home, added: list[Path]) -> Iterator[None]:
    """Undo the block if it fails. It lists the raw files that it adds in `added`, as users may add some meanwhile.

    Hold the lock, with the warehouse closed. An interrupted run is not undone, since the next one finishes it, and
    nor is one that has registered a model. Dagster's record of a failure stays, unless the run created its store.
    """
    before, champion, backup = _own_paths(home), home.pointer("champion"), home.root / ".undo"
    changing = [
        path for path in before if path.name in (POINTER, ledger.FILE) or path in (home.settings_file, home.warehouse)
    ]
    storage.remove(backup)
    try:
        backup.mkdir()
        copies = {path: Path(shutil.copy2(path, backup / str(number))) for number, path in enumerate(changing)}
        try:
            yield
        except Exception:
            if home.pointer("champion") == champion:
                for path, copy in copies.items():  # renames, which work on a full disk too
                    copy.replace(path)
                for path in [*added, *sorted(_own_paths(home) - before, reverse=True)]:
                    if path.is_dir() and path.is_relative_to(home.raw):
                        with suppress(OSError):  # someone has put a file there meanwhile
                            path.rmdir()
                    else:
                        storage.remove(path)
            raise
    finally:
        storage.remove(backup)


def _own_paths(home: Home) -> set[Path]:
    """What a run may create."""
    in_raw = [*home.raw.rglob("*/"), *home.raw.glob("*/.loaded/*"), *home.raw.glob(f"*/{ledger.FILE}")]
    paths = [*home.parts, *home.artifacts.rglob("*"), *in_raw]
    return {path for path in paths if path.exists()}
