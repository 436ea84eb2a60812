"""A sweep of delays: a line for each design, so that a reader sees where two cross."""

import itertools
import statistics
from collections.abc import Mapping

from spawnfs.bench.reports.delay_sweeps import DelaySweep
from spawnfs.bench.reports.drawing import BLUE, FAINT, GRID, LINE, MARGIN, Drawing, LogAxis
from spawnfs.bench.results import durations

_LEFT, _HEIGHT, _TICK_ROOM, _PIECES = 76, 240, 46, 12
# Each is dark enough to be read as text. Past these, the lines are dashed.
_COLOURS = (BLUE, "#b35900", "#1f7a45", "#8e44ad", "#b3261e", "#00798c", "#5b6673")
_DASHES = ("none", "6 3", "2 3")


def plot(drawing: Drawing, sweep: DelaySweep) -> None:
    drawing.title(sweep.title)
    lines = {
        design: {delay: 1000 * statistics.median(seconds) for delay, seconds in times.items()}
        for design, times in sweep.times.items()
    }
    top, right = drawing.y + LINE, drawing.width - drawing.label_width
    bottom = top + max(_HEIGHT, len(lines) * LINE)
    times = LogAxis([ms for line in lines.values() for ms in line.values()], bottom, top)
    # The shortest delay is added to each, so that 0 has a place on a logarithmic axis.
    shift = min(filter(None, sweep.points))
    delays = LogAxis([delay + shift for delay in sweep.points], _LEFT, right)

    def point(delay: float, ms: float) -> tuple[float, float]:
        return delays.at(delay + shift), times.at(ms)

    for mark in times.ticks():
        y = times.at(mark)
        drawing.add("line", x1=_LEFT, x2=right, y1=y, y2=y, stroke=GRID)
        drawing.add("text", f"{mark:,g} ms", x=_LEFT - 6, y=y + 4, text_anchor="end", fill=FAINT)
    labelled = 0.0
    for delay in sweep.points:
        x = delays.at(delay + shift)
        drawing.add("line", x1=x, x2=x, y1=top, y2=bottom, stroke=GRID)
        if x - labelled >= _TICK_ROOM:
            labelled, text = x, durations.written(delay)
            drawing.add("text", text, x=x, y=bottom + 15, text_anchor="middle", fill=FAINT)

    ends = {design: times.at(line[max(line)]) for design, line in lines.items()}
    label_at = _spread(ends, bottom)
    styles = itertools.cycle(itertools.product(_DASHES, _COLOURS))
    for (design, line), (dashes, colour) in zip(lines.items(), styles, strict=False):
        path = " ".join("{},{}".format(*point(*each)) for each in _interpolated(line))
        drawing.add(
            "polyline", points=path, fill="none", stroke=colour, stroke_width=2,
            stroke_dasharray=dashes,
        )  # fmt: skip
        for x, y in itertools.starmap(point, line.items()):
            drawing.add("circle", cx=x, cy=y, r=3, fill=colour)
        y = label_at[design]
        drawing.add("line", x1=right, x2=right + MARGIN - 3, y1=ends[design], y2=y, stroke=colour)
        drawing.label(design, x=right + MARGIN, y=y + 4, fill=colour)
    drawing.y = bottom + LINE
    for sentence in sweep.sentences(only_crossings=True):
        drawing.paragraph(sentence)


def _interpolated(line: Mapping[float, float]) -> list[tuple[float, float]]:
    """Time grows in a straight line with the delay, which is a curve on these axes."""
    return [
        (low + (high - low) * piece / _PIECES, before + (after - before) * piece / _PIECES)
        for (low, before), (high, after) in itertools.pairwise(line.items())
        for piece in range(_PIECES + 1)
    ]


def _spread(wanted: Mapping[str, float], bottom: float) -> dict[str, float]:
    """Each label as near to its line's end as the others allow."""
    ordered, places, last = sorted(wanted, key=wanted.__getitem__), {}, 0.0
    for rank, design in enumerate(ordered):
        lowest = bottom - (len(ordered) - 1 - rank) * (LINE - 3)
        places[design] = last = min(max(wanted[design], last + LINE - 3), lowest)
    return places
