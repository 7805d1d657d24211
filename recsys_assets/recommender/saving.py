"""A recommender as a folder of its own."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from recsys_assets import storage
from recsys_assets.errors import RecsysError
from recsys_assets.recommender.bundle import Bundle
from recsys_assets.settings.root import Settings

_BUNDLE, _SETTINGS = "bundle", "recommender.json"
# What lists, searching and evaluating need. The rest may hold addresses and keys, which a copy must not pass on.
_SECTIONS: dict[str, Any] = dict.fromkeys(("preset", "seed", "memory_gb", "input", "text", "split", "ranking"), True)
_SECTIONS["serving"] = {"rules"}


def is_saved(folder: Path) -> bool:
    return (folder / _SETTINGS).is_file()


def save(bundle: Bundle, settings: Settings, folder: Path) -> None:
    """It replaces an earlier saved recommender, and nothing else."""
    names = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
    if folder.is_file() or names not in (set(), {_BUNDLE, _SETTINGS}):
        raise RecsysError(f"{folder} holds something other than a saved recommender. Give a new or empty folder.")
    with storage.replacing(folder) as draft:
        storage.save(bundle, draft / _BUNDLE)
        (draft / _SETTINGS).write_text(settings.model_dump_json(include=_SECTIONS), encoding="utf-8")
        if folder.exists():
            storage.discard(folder)


def load(folder: Path) -> tuple[Bundle, Settings]:
    try:
        return storage.load(Bundle, folder / _BUNDLE), Settings.model_validate_json((folder / _SETTINGS).read_bytes())
    except (storage.Unreadable, ValidationError) as error:
        fault = "is damaged" if isinstance(error, storage.Damaged) else "doesn't fit this release of recsys-assets"
        raise RecsysError(f"The recommender in {folder} {fault}. Fit it and save it again.") from error
