"""The report's three kinds of chart, as SVG."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recsys_assets.reports.svg import BLUE, GREY, INK, QUIET, Axis, Canvas

_WIDTH, _HEIGHT, _ROW = 480, 270, 27
_MOST_LABELS = 10


@dataclass(frozen=True)
class Bar:
    label: str
    value: float
    margin: float = 0.0
    colour: str = BLUE


@dataclass(frozen=True)
class Series:
    name: str
    colour: str
    values: Sequence[float]
    margins: Sequence[float] = ()


@dataclass(frozen=True)
class Dot:
    tip: str
    colour: str
    radius: float = 4
    label: str = ""


def bars(rows: Sequence[Bar], title: str, form: str = ".3f", origin: float = 0) -> str:
    """Lying bars from `origin`, with their intervals."""
    bottom = _ROW * len(rows) + 6
    canvas = Canvas(_WIDTH, bottom + 42, title)
    ends = [origin, *(row.value + side * row.margin for row in rows for side in (-1, 1))]
    axis = Axis.over(min(ends), max(ends), 140, _WIDTH - 62)
    for tick in axis.ticks:
        canvas.line(axis.place(tick), 0, axis.place(tick), bottom)
        canvas.text(axis.place(tick), bottom + 10, f"{tick:g}", "middle", QUIET)
    canvas.line(axis.place(origin), 0, axis.place(origin), bottom, QUIET)
    canvas.text(_WIDTH / 2 + 30, bottom + 30, title, "middle", QUIET)
    for number, row in enumerate(rows):
        y, (left, right) = _ROW * number + 16, sorted([axis.place(origin), axis.place(row.value)])
        canvas.text(132, y, row.label, "end")
        canvas.add("rect", x=left, y=y - 9, width=right - left, height=18, fill=row.colour)
        canvas.line(axis.place(row.value - row.margin), y, axis.place(row.value + row.margin), y, INK)
        canvas.text(_WIDTH - 4, y, format(row.value, form), "end")
    return str(canvas)


def lines(labels: Sequence[str], series: Sequence[Series], x_title: str, y_title: str, top: float = 0) -> str:
    """One value of each series over each label, on an axis from 0 to at least `top`."""
    canvas, bottom = Canvas(_WIDTH, _HEIGHT, f"{y_title} by {x_title}"), _HEIGHT - 44
    highs = [np.add(each.values, each.margins or 0).max() for each in series]
    axis = Axis.over(min(0, *(min(each.values) for each in series)), max(top, *highs), bottom, 30)
    xs = 48 + (np.arange(len(labels)) + 0.5) * (_WIDTH - 56) / len(labels)
    for tick in axis.ticks:
        canvas.line(48, axis.place(tick), _WIDTH - 8, axis.place(tick))
        canvas.text(42, axis.place(tick), f"{tick:g}", "end", QUIET)
    step = -(-len(labels) * max(6, *map(len, labels)) // (6 * _MOST_LABELS))
    for x, label in zip(xs[::step], labels[::step], strict=True):
        canvas.text(x, bottom + 12, label, "middle", QUIET)
    canvas.text(_WIDTH / 2 + 20, bottom + 32, x_title, "middle", QUIET)
    canvas.text(4, 10, y_title, fill=QUIET)
    for number, each in enumerate(series):
        own_xs = xs + 4 * (number - (len(series) - 1) / 2) * bool(each.margins)  # or intervals would hide each other
        points = [(x, axis.place(value)) for x, value in zip(own_xs, each.values, strict=True)]
        canvas.add("polyline", points=" ".join(f"{x:.1f},{y:.1f}" for x, y in points), fill="none", stroke=each.colour)
        for x, value, margin in zip(own_xs, each.values, each.margins, strict=False):
            canvas.line(x, axis.place(value - margin), x, axis.place(value + margin), each.colour, opacity=0.5)
        for (x, y), label, value in zip(points, labels, each.values, strict=True):
            canvas.add("circle", f"{label}: {value:.3f}", cx=x, cy=y, r=3.5, fill=each.colour)
        if each.name:
            canvas.text(_WIDTH - 8 - 130 * (len(series) - 1 - number), 10, f"● {each.name}", "end", each.colour)
    return str(canvas)


def scatter(
    places: np.ndarray, dots: Sequence[Dot], title: str, edges: Sequence[tuple[int, int]] = (), height: int = 340
) -> str:
    """[dots, 2] places on no scale. Earlier dots lie on top."""
    canvas = Canvas(_WIDTH, height, title)
    fractions = (places - places.min(axis=0)) / np.ptp(places, axis=0).clip(1e-9)
    points = (24 + fractions * [_WIDTH - 48, height - 48]).tolist()
    for one, other in edges:
        (x1, y1), (x2, y2) = points[one], points[other]
        canvas.line(x1, y1, x2, y2, GREY, opacity=0.5)
    for (x, y), dot in reversed(list(zip(points, dots, strict=True))):
        canvas.add("circle", dot.tip, cx=x, cy=y, r=dot.radius, fill=dot.colour, stroke="white", stroke_width=0.7)
        if dot.label:
            canvas.text(x, y, dot.label, "middle", "white", font_size=11, font_weight="bold", pointer_events="none")
    return str(canvas)
