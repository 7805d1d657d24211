"""How a home stands, from its pointers. It opens neither the warehouse nor MLflow."""

import shlex
from typing import Any

from recsys_assets.home import Home
from recsys_assets.reports.text import printable


def status(home: Home) -> dict[str, Any]:
    champion, snapshot = home.require("champion"), home.require("snapshot").facts
    return {
        "champion": int(champion.version),
        "latest": champion.facts["latest"],
        **{name: snapshot[name] for name in ("events", "users", "items", "simulated")},
        "gate": {"outcome": champion.facts["gate"], "reason": champion.facts["reason"]},
        "quarantined": quarantined(home),
    }


def quarantined(home: Home, *kinds: str) -> list[dict[str, Any]]:
    return [batch for batch in batches(home, *kinds) if batch["state"] == "quarantined"]


def batches(home: Home, *kinds: str) -> list[dict[str, Any]]:
    """As of the last load."""
    pointers = [home.pointer(kind) for kind in kinds or ("events", "items", "users")]
    return [batch for pointer in pointers if pointer for batch in pointer.facts["batches"]]


def home_option(given: str | None) -> str:
    """For a command that the user may paste, if they named the home."""
    return f" --home {shlex.quote(given)}" if given else ""


def notes(home: Home, given: str | None) -> list[str]:
    """What may need someone's attention, each with the command for it."""
    facts, where, lines = status(home), home_option(given), []
    if facts["latest"] != facts["champion"]:
        gate = facts["gate"]
        cause = "Another version was chosen by hand." if gate["outcome"] == "promoted" else gate["reason"]
        label = "is not the champion" if gate["outcome"] == "promoted" else f"was {gate['outcome']}"
        lines += [f"Version {facts['latest']} {label}. {cause}", f"  To serve it all the same: recsys promote{where}"]
    for batch in facts["quarantined"]:
        lines += [
            f"QUARANTINED: {batch['file']}. {batch['reason']}",
            f"  To load it all the same: recsys run --release {batch['batch']}{where}",
        ]
    return [printable(line) for line in lines]
