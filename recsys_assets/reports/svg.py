"""Drawing in SVG. Unlike a plotting library it costs no time, and the browser has fonts for every script."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from xml.etree import ElementTree

import numpy as np

from recsys_assets.reports.text import printable

INK, QUIET, FAINT, GREY, BLUE = "#1c2330", "#5c6470", "#e3e6eb", "#a3abb8", "#2457c5"
COLOURS = (BLUE, "#e07b00", "#0f8f6b", "#b8368f", "#7a5cd6", "#8a6a2f", "#1ba3c9")


class Canvas:
    """Texts go in as XML text nodes, so a title stays text."""

    def __init__(self, width: int, height: int, label: str) -> None:
        self.root = ElementTree.Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "aria-label": printable(label)})
        size = {"width": str(width), "height": str(height), "viewBox": f"0 0 {width} {height}"}
        self.root.attrib |= size | {"role": "img", "font-family": "system-ui, sans-serif", "font-size": "12"}
        self.add("rect", width=width, height=height, fill="white")

    def add(self, tag: str, tip: str = "", **attributes: float | str) -> ElementTree.Element:
        """`tip` shows under the pointer."""
        plain = {key.replace("_", "-"): v if isinstance(v, str) else f"{v:.4g}" for key, v in attributes.items()}
        element = ElementTree.SubElement(self.root, tag, plain)
        if tip:
            ElementTree.SubElement(element, "title").text = printable(tip)
        return element

    def text(self, x: float, y: float, text: str, anchor: str = "start", fill: str = INK, **more: float | str) -> None:
        self.add("text", "", x=x, y=y + 4, text_anchor=anchor, fill=fill, **more).text = printable(text)

    def line(self, x1: float, y1: float, x2: float, y2: float, stroke: str = FAINT, **more: float | str) -> None:
        self.add("line", "", x1=x1, y1=y1, x2=x2, y2=y2, stroke=stroke, **more)

    def __str__(self) -> str:
        return ElementTree.tostring(self.root, "unicode")


@dataclass(frozen=True)
class Axis:
    ticks: list[float]
    place: Callable[[float], float]

    @classmethod
    def over(cls, low: float, high: float, start: float, end: float) -> "Axis":
        """Round ticks that span the values, between two pixels."""
        rough = ((high - low) or 1) / 5
        unit = 10 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        first = math.floor(low / step)
        ticks = [round(step * n, 12) for n in range(first, max(math.ceil(high / step), first + 1) + 1)]
        return cls(ticks, lambda value: float(np.interp(value, [ticks[0], ticks[-1]], [start, end])))
