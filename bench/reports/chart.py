"""A standalone SVG of every design's time against one baseline, with its interval."""

import math
import textwrap
from collections.abc import Iterator, Sequence

from spawnfs.base.markup import Markup, tag
from spawnfs.bench.lab.designs import LOCAL, OURS
from spawnfs.bench.reports import caveats
from spawnfs.bench.reports.formatting import with_interval
from spawnfs.bench.reports.tables import reference
from spawnfs.bench.results import stats
from spawnfs.bench.results.record import Comparison, Estimate, RunRecord

_WIDTH, _MARGIN, _LEFT, _RIGHT, _LINE = 760, 16, 230, 610, 18
_INK, _FAINT, _GRID, _BLUE, _ALARM = "#1c2530", "#5b6673", "#dde2e8", "#2b6cb0", "#b3261e"
_TICKS = ((0.8, 0.9, 1, 1.1, 1.25, 1.5), (0.5, 0.75, 1, 1.5, 2, 3, 5))
_FARTHEST = 2
"""How many times beyond its figure an interval may widen the axis. The rest is cut off."""


class _Axis:
    """Logarithmic, with room for all of `ratios`."""

    def __init__(self, ratios: Sequence[Estimate]) -> None:
        ends = [
            min(max(end, each.value / _FARTHEST), each.value * _FARTHEST)
            for each in ratios
            for end in each.interval or (each.value,)
        ]
        self._low, self._high = min(0.9, *ends) / 1.03, max(1.1, *ends) * 1.03

    def x(self, value: float) -> float:
        share = math.log(value / self._low) / math.log(self._high / self._low)
        return round(_LEFT + min(max(share, 0), 1) * (_RIGHT - _LEFT), 1)

    def ticks(self) -> list[float]:
        span = self._high / self._low
        wide = [step * 10.0**power for power in range(-4, 6) for step in (1, 3)[: 1 + (span < 1e3)]]
        marks = _TICKS[0] if span < 2 else _TICKS[1] if span < 10 else wide
        return [mark for mark in marks if self._low <= mark <= self._high]


def chart(record: RunRecord, *, warns: bool = True) -> Markup:
    """`warns` is off for a page that gives the run's warnings itself."""
    compared = [c for c in record.workloads or record.sweep if len(c.in_state("warm")) > 1]
    heading = "Time of each design; left is faster" if compared else "No two designs to compare"
    parts, y = [tag("text", heading, x=_MARGIN, y=26, font_size=15, font_weight=600)], 26
    lines = [("Warm, end to end. Medians with 95% intervals, on logarithmic scales.", _FAINT)]
    for warning in caveats.warnings(record) if warns else ():
        lines += [(line, _ALARM) for line in textwrap.wrap(f"Warning: {warning}", 110)]
    for line, colour in lines:
        parts.append(tag("text", line, x=_MARGIN, y=(y := y + _LINE), fill=colour))
    for comparison in compared:
        parts += _panel(comparison, y + 2 * _LINE)
        y += (len(comparison.in_state("warm")) + 3) * _LINE + 4
    return tag(
        "svg",
        tag("title", heading),
        # Its own background keeps it legible on a dark page.
        tag("rect", width="100%", height="100%", rx=6, fill="#fff"),
        *parts,
        xmlns="http://www.w3.org/2000/svg", width=_WIDTH, height=y + _MARGIN, role="img", fill=_INK,
        viewBox=f"0 0 {_WIDTH} {y + _MARGIN}", font_family="system-ui, sans-serif", font_size=12,
    )  # fmt: skip


def _panel(comparison: Comparison, top: int) -> Iterator[Markup]:
    warm = comparison.in_state("warm")
    baseline = comparison.find(LOCAL) or reference(comparison, warm[0])
    ratios = {s.design: stats.ratio(s.seconds, baseline.seconds) for s in warm}
    ratios[baseline.design] = Estimate(1)
    axis, bottom = _Axis(list(ratios.values())), top + len(warm) * _LINE + 6
    title = textwrap.shorten(f"{comparison.workload}: {comparison.title}", 105)
    yield tag("text", title, x=_MARGIN, y=top, font_weight=600)
    for mark in axis.ticks():
        x, colour = axis.x(mark), _FAINT if mark == 1 else _GRID
        yield tag("line", x1=x, x2=x, y1=top + 6, y2=bottom, stroke=colour)
        yield tag("text", f"{mark:g}x", x=x, y=bottom + 13, text_anchor="middle", fill=_FAINT)
    for row, (design, ratio) in enumerate(sorted(ratios.items(), key=lambda each: each[1].value)):
        y, colour = top + (row + 1) * _LINE, _BLUE if design == OURS else _INK
        name = "local (no sandbox)" if design == LOCAL else design
        figure = "baseline" if design == baseline.design else with_interval(ratio)
        yield tag("text", name, x=_LEFT - 12, y=y, text_anchor="end", fill=colour)
        if ratio.interval:
            low, high = map(axis.x, ratio.interval)
            yield tag("line", x1=low, x2=high, y1=y - 4, y2=y - 4, stroke=colour, stroke_width=2)
        yield tag("circle", cx=axis.x(ratio.value), cy=y - 4, r=4, fill=colour)
        yield tag("text", figure, x=_RIGHT + 12, y=y, fill=colour)
