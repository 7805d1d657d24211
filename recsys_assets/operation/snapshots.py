"""Taking forgotten users out of every snapshot that is stored in the home."""

import json
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from recsys_assets import erasure, storage
from recsys_assets.erasure import LOG, USER_IDS
from recsys_assets.home import Home
from recsys_assets.lineage import Lineage, SnapshotRecord

_READY = ".scrubbed-log"


def scrub_current(home: Home, hashes: Collection[str], events: int) -> int:
    """As a new version, so that a running server takes it up. `events` is how many the user had."""
    if not (pointer := home.pointer("snapshot")):
        return 0
    folder, version = home.folder("snapshot", pointer.version), f"{int(pointer.version, 16) + 1:016x}"
    try:
        if rows := erasure.rows_of(folder / LOG, hashes):
            storage.remove(home.folder("snapshot", version))  # an interrupted attempt's
            with storage.replacing(home.folder("snapshot", version)) as draft:
                erasure.copy_without(folder, draft, rows, LOG)
                fields = storage.read_file(draft / storage.PLAIN_FIELDS)
                fields["events"] -= events
                storage.write_text(draft / storage.PLAIN_FIELDS, json.dumps(fields))
                storage.update_manifest(draft)
            last = pointer.read(SnapshotRecord)
            counts = replace(last, events=fields["events"], users=last.users - len(rows))
            pointer = replace(pointer, version=version).updated(counts, replace(pointer.read(Lineage), build=None))
            home.point("snapshot", pointer)
    except storage.Damaged:  # `scrub_copies` removes its users
        return 0
    for other in list((home.artifacts / "snapshot").glob("*/")):
        if other.name != pointer.version:
            storage.discard(other)
    return int(bool(rows))


def scrub_copies(home: Home, hashes: Collection[str]) -> int:
    """Those inside models. They are found on disk, since MLflow's searches pass over deleted runs."""
    for ready in list(home.root.rglob(_READY)):
        _swap_in(ready)
    logs = [*home.root.rglob(f"snapshot/{LOG}/"), *home.artifacts.glob(f"snapshot/*/{LOG}/")]
    return sum(_scrub(log, hashes) for log in logs)


def holds_any(artifact: Path, hashes: Collection[str]) -> bool:
    try:
        return any(erasure.rows_of(ids.parent.parent, hashes) for ids in artifact.rglob(USER_IDS))
    except storage.Damaged:
        return True


def _scrub(log: Path, hashes: Collection[str]) -> bool:
    if not (log / storage.PLAIN_FIELDS).exists() and not (log / USER_IDS).exists():  # someone else's folder
        return False
    try:
        if not (rows := erasure.rows_of(log, hashes)):
            return False
        with storage.replacing(log.with_name(_READY)) as draft:
            erasure.copy_without(log, draft, rows)
    except storage.Damaged:  # it may hold the user, and could never be loaded again
        storage.discard(log)
    else:
        _swap_in(log.with_name(_READY))
    return True


def _swap_in(ready: Path) -> None:
    """Two renames. `ready` is whole and is not a draft, so a kill between them loses nothing."""
    if (log := ready.with_name(LOG)).exists():
        storage.discard(log)
    ready.replace(log)
