"""Tables and lists for a terminal or for Markdown. Users' text stays text in both."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from recsys_assets.recommender.answers import Recommended

SIMULATED = "This home holds a SIMULATED app store. Its figures say nothing about quality on real data."


def printable(text: str) -> str:
    """Without line breaks, control codes that a terminal would obey, or what XML forbids."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]+", " ", text)


def escaped(text: object) -> str:
    """For Markdown."""
    return re.sub(r"([\\`*_\[\]<>|&~:@])", r"\\\1", printable(str(text)))


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def list_lines(items: Sequence["Recommended"]) -> list[str]:
    return [
        printable(f"{rank:4}. {item.title or item.item_id}  [{item.item_id}]  {item.score:.2f}  {item.reason}")
        + printable(f"  ({item.interest})")
        for rank, item in enumerate(items, 1)
    ]


def moment(seconds: int) -> str:
    return str(np.datetime64(seconds // 60, "m")).replace("T", " ")
