"""An SVG that grows downwards, and the axis that its plots share."""

import math
from collections.abc import Iterable, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from spawnfs.base.errors import printable
from spawnfs.base.markup import Markup, tag

MARGIN, LINE = 16, 18
INK, FAINT, GRID, BLUE, ALARM = "#1c2530", "#5b6673", "#dde2e8", "#2b6cb0", "#b3261e"
# An SVG neither measures nor wraps its text. This many pixels hold a character of a wide font.
_CHARACTER, _BOLD_CHARACTER = 7, 7.6
_PLOT, _LEAST_LABELS, _LONGEST_LABEL = 530, 230, 56
_TICKS = (
    (2, (1, 1.1, 1.25, 1.5, 1.75, 2, 2.5, 3, 3.5, 4, 5, 6, 7, 8, 9)),
    (10, (1, 1.5, 2, 3, 5, 7.5)),
    (1000, (1, 3)),
    (math.inf, (1,)),
)
"""For an axis that spans less than each factor, the marks within a power of ten."""


class Drawing:
    """It is wide enough for all of `labels`, beside a plot."""

    def __init__(self, heading: str, labels: Iterable[str]) -> None:
        widest = max((cell_len(_shortened(each)) for each in labels), default=0)
        self.label_width = max(_LEAST_LABELS, widest * _CHARACTER + 2 * MARGIN)
        self.width = self.label_width + _PLOT
        self.y = 26
        """The baseline of the last line."""
        self.parts = [
            tag("title", heading),
            # Its own background keeps it legible on a dark page.
            tag("rect", width="100%", height="100%", rx=6, fill="#fff"),
            tag("text", heading, x=MARGIN, y=self.y, font_size=15, font_weight=600),
        ]

    def paragraph(self, text: str, colour: str = INK, *, bold: bool = False) -> None:
        room = (self.width - 2 * MARGIN) / (_BOLD_CHARACTER if bold else _CHARACTER)
        for line in Text(printable(text)).wrap(Console(), int(room)):
            self.y += LINE
            weight = 600 if bold else 400
            self.add("text", line.plain, x=MARGIN, y=self.y, fill=colour, font_weight=weight)

    def title(self, text: str) -> None:
        self.y += LINE
        self.paragraph(text, bold=True)

    def label(self, text: str, **attributes: object) -> None:
        """One that is cut short shows whole under the pointer."""
        short = _shortened(text)
        self.add("text", short, *[tag("title", text)] * (short != text), **attributes)

    def add(self, name: str, /, *children: str, **attributes: object) -> None:
        self.parts.append(tag(name, *children, **attributes))

    def finish(self) -> Markup:
        height = self.y + MARGIN
        return tag(
            "svg", *self.parts,
            xmlns="http://www.w3.org/2000/svg", width=self.width, height=height, role="img",
            viewBox=f"0 0 {self.width} {height}", fill=INK, font_family="system-ui, sans-serif",
            font_size=12,
        )  # fmt: skip


def _shortened(label: str) -> str:
    """A program's path differs from another's at its end, and a stager's name at its start."""
    label, third = printable(label), _LONGEST_LABEL // 3
    return label if len(label) <= _LONGEST_LABEL else f"{label[:third]}…{label[1 - 2 * third :]}"


class LogAxis:
    """Shows all of `values` between the coordinates `start` and `end`."""

    def __init__(self, values: Sequence[float], start: float, end: float) -> None:
        self._low, self._high = min(values) / 1.03, max(values) * 1.03
        self._start, self._end = start, end

    def at(self, value: float) -> float:
        share = math.log(value / self._low) / math.log(self._high / self._low)
        return round(self._start + min(max(share, 0), 1) * (self._end - self._start), 1)

    def ticks(self) -> list[float]:
        """Round values: as many as there is room for."""
        decades = range(math.floor(math.log10(self._low)), math.ceil(math.log10(self._high)))
        span = self._high / self._low
        steps = next(steps for most, steps in _TICKS if span < most)
        marks = (round(step * 10.0**power, 12) for power in decades for step in steps)
        return [mark for mark in marks if self._low <= mark <= self._high]
