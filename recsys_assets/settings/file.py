"""`recsys.toml`, and `--set` on top of it."""

import difflib
import os
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import ValidationError
from pydantic_core import ErrorDetails
from tomlkit.exceptions import TOMLKitError

from recsys_assets.errors import RecsysError
from recsys_assets.settings.root import Settings


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` texts. A value is TOML if it parses as such, and else plain text."""
    changes = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise RecsysError(f'--set takes KEY=VALUE, such as retrieval.epochs=5, and got "{assignment}".')
        try:
            changes[key.strip()] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            changes[key.strip()] = text
    return changes


def read_settings(path: Path, changes: Mapping[str, Any] | None = None) -> tuple[Settings, str]:
    """The file's settings with the changes, and its new text, comments kept. A missing file is an empty one."""
    try:
        text = with_changes(path.read_text(encoding="utf-8-sig") if path.exists() else "", changes or {})
        return Settings.model_validate(tomllib.loads(text)), text
    except (TOMLKitError, tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise RecsysError(f"{path} is not valid TOML in UTF-8: {error}") from error
    except ValidationError as error:
        problems = " ".join(map(_explain, error.errors()))
        raise RecsysError(problems if changes else f"{path}: {problems}") from error


def with_changes(text: str, changes: Mapping[str, Any]) -> str:
    document = tomlkit.parse(text)
    for key, value in changes.items():
        *sections, name = key.split(".")
        table: Any = document
        for section in sections:
            if not isinstance(table.get(section), Mapping):
                table[section] = {}
            table = table[section]
        table[name] = os.fspath(value) if isinstance(value, os.PathLike) else value
    return tomlkit.dumps(document)


def _explain(problem: ErrorDetails) -> str:
    key, value = ".".join(map(str, problem["loc"])), problem["input"]
    if problem["type"] != "extra_forbidden":
        given = "" if isinstance(value, dict) else f" = {value!r}"
        return f"Bad setting {key}{given}: {problem['msg'].removeprefix('Value error, ').rstrip('.')}."
    while isinstance(value, dict) and value:  # a misspelt section: name the whole key
        name, value = next(iter(value.items()))
        key += f".{name}"
    known = list(Settings().flat())
    close = difflib.get_close_matches(key, known, n=1) or [name for name in known if name.endswith(f".{key}")]
    return f'Unknown setting "{key}".' + (f' Did you mean "{close[0]}"?' if close else "")
