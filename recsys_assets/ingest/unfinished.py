"""Telling that a file is still being written."""

import os
from collections.abc import Collection
from pathlib import Path

import psutil


def open_for_writing(paths: Collection[Path]) -> set[Path]:
    """Those that another program on this machine is writing, as far as the user may see its files."""
    if not paths:
        return set()
    others = (process for process in psutil.process_iter(["open_files"]) if process.pid != os.getpid())
    files = (file for process in others for file in process.info["open_files"] or ())
    written = {file.path for file in files if getattr(file, "mode", "r") != "r"}  # only Linux tells the mode
    return {path for path in paths if str(path.resolve()) in written}
