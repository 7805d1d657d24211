"""Choosing among the files of a zip or the sheets of a workbook."""

import fnmatch
import re

from recsys_assets.errors import RecsysError
from recsys_assets.ingest.formats.sheet import File


def choose_parts(file: File, names: list[str]) -> list[str]:
    """Those that the settings name; else all, if they are numbered parts of one table."""
    pattern = file.layout.part
    if pattern and len(names) > 1:
        chosen = [
            name for name in names if pattern in (name, name.rpartition("/")[2]) or fnmatch.fnmatch(name, pattern)
        ]
    else:
        chosen = names if len({re.sub(r"\d+", "", name) for name in names}) == 1 else []
    if names and not chosen:
        raise RecsysError(
            f"{file.name}: holds {', '.join(names[:20])}. Set {file.setting('part')} to the one with the {file.kind}."
        )
    return chosen
