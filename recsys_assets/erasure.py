"""Taking users out of a stored log by its files alone, so that it works on a snapshot of any version of the code.

Every version keeps to this layout:

- `users/ids.arrow` has the users' ids, and no other file has an id or a user's row number.
- Arrays named `user_*`, or in a folder of that name, have a row for each user.
- A folder with `offsets.npy` has a list for each user, unless its path says that it is about items or is anonymous.
  The arrays beside the offsets have a row for each entry, and so do those of a folder that wraps that one.
"""

import os
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from recsys_assets import storage
from recsys_assets.tombstones import hashed

LOG = "log"
USER_IDS = "users/ids.arrow"
_OFFSETS = "offsets.npy"
_NOT_BY_USER = ("catalogue", "item", "anonymous")
_ROWS_AT_ONCE = 1 << 16


def rows_of(log: Path, hashes: Collection[str]) -> list[int]:
    """The rows of the users whose ids have these hashes."""
    ids = storage.read_file(log / USER_IDS)
    blocks = (ids[start : start + _ROWS_AT_ONCE].to_pylist() for start in range(0, len(ids), _ROWS_AT_ONCE))
    names = (name for block in blocks for name in block)
    return [row for row, name in enumerate(names) if name is not None and hashed(name) in hashes]


def copy_without(source: Path, target: Path, rows: list[int], log: str = ".") -> None:
    """Copy a folder, less these users in its subfolder `log`. Files that don't change are linked, where possible."""
    storage.verify(source / log)  # or the new manifests would vouch for damaged files
    shutil.copytree(source, target, copy_function=_link_or_copy)
    root, users = target / log, [(row, row + 1) for row in rows]
    with_offsets = [path.parent for path in root.rglob(_OFFSETS)]
    lists = [
        folder
        for folder in with_offsets
        if not any(word in folder.relative_to(root).as_posix() for word in _NOT_BY_USER)
    ]
    by_entry: dict[Path, list[tuple[int, int]]] = {}
    for folder in lists:
        offsets = storage.read_file(folder / _OFFSETS)
        entries = [(int(offsets[row]), int(offsets[row + 1])) for row in rows]
        wrapper = [] if folder.parent in (root, *with_offsets) else _arrays(folder.parent)
        for path in [*_arrays(folder), *wrapper]:
            if path.name != _OFFSETS and len(storage.read_file(path)) == offsets[-1]:
                by_entry.setdefault(path, entries)
        (folder / _OFFSETS).unlink()  # it is a link to the source's
        lengths = np.delete(np.diff(offsets), rows)
        np.save(folder / _OFFSETS, np.concatenate([[0], np.cumsum(lengths)]).astype(offsets.dtype))
    by_user = {root / USER_IDS: users} | {path: users for path in _user_arrays(root) if path not in by_entry}
    for path, spans in (by_entry | by_user).items():
        _delete_rows(path, spans)
    for folder in [root, *root.rglob("*/")]:
        storage.update_manifest(folder)


def _arrays(folder: Path) -> list[Path]:
    return [*folder.glob("*.npy"), *folder.glob("*.arrow")]


def _user_arrays(log: Path) -> Iterator[Path]:
    count = len(storage.read_file(log / USER_IDS))
    for folder in [log, *log.rglob("*/")]:
        for path in _arrays(folder) if not (folder / _OFFSETS).exists() else ():
            if path.relative_to(log).parts[0].startswith("user_") and len(storage.read_file(path)) == count:
                yield path


def _delete_rows(path: Path, spans: list[tuple[int, int]]) -> None:
    """`spans` are in order. An array is copied in blocks, since it may be larger than memory."""
    old = storage.read_file(path)
    kept = list(zip([0, *(stop for _, stop in spans)], [*(start for start, _ in spans), len(old)], strict=True))
    path.unlink()  # it is a link to the source's
    if not isinstance(old, np.ndarray):
        # By `take`, since a slice would carry the deleted text along in its buffer.
        return storage.save_column(old.take(np.concatenate([np.arange(*span) for span in kept])), path)
    shape = (sum(stop - start for start, stop in kept), *old.shape[1:])
    with path.open("wb") as file:
        header = {"descr": np.lib.format.dtype_to_descr(old.dtype), "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for start, stop in kept:
            for first in range(start, stop, _ROWS_AT_ONCE):
                file.write(old[first : min(first + _ROWS_AT_ONCE, stop)].tobytes())
    return None


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
