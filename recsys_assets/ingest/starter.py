"""`recsys init`: a settings file that shows what was understood, ready to be corrected."""

import json
from typing import Any

from pydantic import BaseModel

from recsys_assets.ingest.check import Checked
from recsys_assets.ingest.names import ROLES

_EXAMPLES: dict[str, Any] = {
    "date_format": "%d/%m/%Y",
    "decimal": ",",
    "category_separator": "|",
    "event_types": {"report": "negative"},
    "min_rating": 4,
    "separator": ",",
    "header": True,
    "part": "Sheet1",
    "where": "\"country\" = 'DK'",
}


def starter_settings(checked: Checked) -> str:
    """What the user set is written out. All else is a comment, so that defaults and recognition still apply."""
    lines = [
        "# Settings for recsys. Remove a line's # to change it, and `recsys check` shows the effect.",
        "",
        "[input]",
    ]
    lines += _section(checked.settings, {})
    for kind in ROLES:
        layout, table = getattr(checked.settings, kind), checked.tables.get(kind)
        if table is None and not layout.model_dump(exclude_defaults=True):
            continue
        found: dict[str, Any] = dict.fromkeys(ROLES[kind], "")
        lines += ["", f"[input.{kind}]"]
        for reading in table.readings[:1] if table else ():
            found |= reading.roles | {"features": reading.features}
            lines.append(f"# Read from {_toml(reading.name)}. Columns not used: {_toml(reading.unused[:30])}")
        lines += _section(layout, found)
    return "\n".join(lines) + "\n"


def _section(section: BaseModel, found: dict[str, Any]) -> list[str]:
    chosen, defaults = section.model_dump(exclude_defaults=True), section.model_dump()
    fields = type(section).model_fields
    lines = []
    for name in sorted(fields.keys() - ROLES.keys(), key=lambda name: (name not in found, list(fields).index(name))):
        value = chosen.get(name, found.get(name, _EXAMPLES.get(name, defaults[name])))
        lines += ["", f"# {fields[name].description}", f"{'# ' * (name not in chosen)}{name} = {_toml(value)}"]
    return lines


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(part)}" for key, part in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")  # JSON's other values are TOML's too
