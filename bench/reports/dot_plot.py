"""Ratios, each as a dot with its interval, on a row of its own."""

from collections.abc import Sequence
from typing import NamedTuple

from spawnfs.bench.reports.drawing import BLUE, FAINT, GRID, INK, LINE, Drawing, LogAxis
from spawnfs.bench.results.record import Estimate

_FIGURES = 170
_FARTHEST = 2
"""How many times beyond its figure an interval may widen the axis. The rest is cut off."""


class Dot(NamedTuple):
    label: str
    ratio: Estimate
    figure: str
    stands_out: bool = False


def plot(drawing: Drawing, title: str, dots: Sequence[Dot]) -> None:
    drawing.title(title)
    ends = [
        min(max(end, dot.ratio.value / _FARTHEST), dot.ratio.value * _FARTHEST)
        for dot in dots
        for end in dot.ratio.interval or (dot.ratio.value,)
    ]
    left, right, top = drawing.label_width, drawing.width - _FIGURES, drawing.y
    axis, bottom = LogAxis([0.9, 1.1, *ends], left, right), top + len(dots) * LINE + 6
    for mark in axis.ticks():
        x, colour = axis.at(mark), FAINT if mark == 1 else GRID
        drawing.add("line", x1=x, x2=x, y1=top + 6, y2=bottom, stroke=colour)
        drawing.add("text", f"{mark:g}x", x=x, y=bottom + 13, text_anchor="middle", fill=FAINT)
    for row, dot in enumerate(dots, 1):
        y, colour = top + row * LINE, BLUE if dot.stands_out else INK
        drawing.label(dot.label, x=left - 12, y=y, text_anchor="end", fill=colour)
        if dot.ratio.interval:
            low, high = map(axis.at, dot.ratio.interval)
            drawing.add("line", x1=low, x2=high, y1=y - 4, y2=y - 4, stroke=colour, stroke_width=2)
        drawing.add("circle", cx=axis.at(dot.ratio.value), cy=y - 4, r=4, fill=colour)
        drawing.add("text", dot.figure, x=right + 12, y=y, fill=colour)
    drawing.y = bottom + 16
