"""The input settings that each batch is read with. A batch keeps its own, since an export's layout may change."""

import json
from pathlib import Path
from typing import Any, get_args

from recsys_assets.ingest import ledger
from recsys_assets.settings.input import InputSettings, Kind

MEANINGS = ("event_types", "min_rating")  # what events mean, which holds for all batches alike


def text_of(settings: InputSettings, kind: Kind) -> str:
    """The settings that shape one table, as JSON."""
    shared = {
        "events": InputSettings.model_fields.keys() - {*get_args(Kind), "max_rejected"},
        "items": {"date_format", "timezone", "category_separator"},
        "users": set(),
    }[kind]
    return settings.model_dump_json(include=shared | {kind}, exclude_defaults=True)


def as_recorded(text: str) -> InputSettings:
    """Bad rows that were accepted once with these settings are accepted again."""
    return InputSettings.model_validate_json(text).model_copy(update={"max_rejected": 1})


def updated(own: str, previous: str, today: InputSettings, kind: Kind) -> InputSettings:
    """A batch's `own` settings, with whatever has changed from the home's `previous` ones to those of `today`."""
    recorded, before, now = (_flat(text) for text in (own, previous, text_of(today, kind)))
    changed = {name for name in before.keys() | now.keys() if before.get(name) != now.get(name)} | set(MEANINGS)
    values = {name: value for name, value in recorded.items() if name not in changed}
    values |= {name: value for name, value in now.items() if name in changed}
    if values == recorded:
        return as_recorded(own)
    nested: dict[str, Any] = {kind: {}, "max_rejected": today.max_rejected}
    for name, value in values.items():
        section, _, key = name.rpartition(".")
        (nested[section] if section else nested)[key] = value
    return InputSettings.model_validate(nested)


def last_used(raw: Path) -> dict[str, Any]:
    """The input settings of the last load, by dotted name."""
    ledgers = [ledger.stored(raw, kind) for kind in get_args(Kind)]
    texts = [found.settings for found in ledgers if found and found.settings]
    return {f"input.{name}": value for text in texts for name, value in _flat(text).items()}


def _flat(text: str) -> dict[str, Any]:
    values: dict[str, Any] = json.loads(text)
    for kind in get_args(Kind):
        values |= {f"{kind}.{name}": value for name, value in values.pop(kind, {}).items()}
    return values
