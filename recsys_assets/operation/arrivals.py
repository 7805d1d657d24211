"""What is in the raw folder, told without reading a file or opening the warehouse."""

import hashlib
import time
from dataclasses import dataclass
from pathlib import Path

from recsys_assets.home import Home
from recsys_assets.ingest.raw import raw_files
from recsys_assets.ingest.unfinished import open_for_writing
from recsys_assets.settings.operation import OperationSettings


@dataclass(frozen=True)
class Arrivals:
    stamp: str
    """Changes with any finished file, and with the settings."""
    unfinished: list[Path]


def arrivals(home: Home, kind: str, settings: OperationSettings) -> Arrivals:
    files = raw_files(home.raw / kind)
    states = {file.path: file.path.stat() for file in files}
    dropped = [file.path for file in files if not file.digest]  # the others were put there whole
    recent = {path for path in dropped if abs(time.time() - states[path].st_mtime) < settings.settle_seconds}
    unfinished = recent | open_for_writing(dropped)
    finished = [
        (path.relative_to(home.raw).as_posix(), state.st_size, state.st_mtime_ns)
        for path, state in sorted(states.items())
        if path not in unfinished
    ]
    chosen = home.settings_file.read_bytes() if home.settings_file.exists() else b""
    return Arrivals(hashlib.blake2b(repr((finished, chosen)).encode(), digest_size=8).hexdigest(), sorted(unfinished))


def settled_arrivals(home: Home, kind: str, settings: OperationSettings) -> Arrivals:
    """Give a file that was dropped just now its time, so that a run right after copying it loads it."""
    if not (found := arrivals(home, kind, settings)).unfinished:
        return found
    time.sleep(settings.settle_seconds)
    return arrivals(home, kind, settings)
