"""A small standalone SVG of the headline ratios: wins to the right, losses to the left."""

import math
import textwrap
from collections.abc import Iterator

from spawnfs.bench import stats
from spawnfs.bench.figures import OURS, number, reference
from spawnfs.bench.markup import Markup, tag
from spawnfs.bench.record import Comparison, Estimate, Record

_RIVALS = {"symlink": "#d9822b", "symlink-reuse": "#2b6cb0", "local": "#8a94a0"}
_OTHER = "#2f855a"
_WIDTH, _LEFT, _RIGHT, _TOP = 760, 400, 690, 58
_BAR, _GAP = 16, 12
_INK, _FAINT = "#1c2530", "#5b6673"

_Row = tuple[str, list[tuple[str, Estimate]]]


def _rows(comparisons: list[Comparison], ours: str) -> Iterator[_Row]:
    for comparison in comparisons:
        warm = comparison.in_state("warm")
        if mine := comparison.find(ours):
            others = [series for series in warm if series is not mine]
            others = [s for name in _RIVALS for s in others if s.design == name] or others
            if others:
                yield (
                    f"{comparison.workload}: {comparison.title}",
                    [(s.design, stats.ratio(s.seconds, mine.seconds)) for s in others],
                )


def chart(record: Record) -> Markup:
    comparisons = record.workloads or record.sweep
    everything = [series for each in comparisons for series in each.in_state("warm")]
    ours = reference(everything).design if everything else OURS
    rows = list(_rows(comparisons, ours))
    values = [ratio.value for _, bars in rows for _, ratio in bars]
    low, high = math.log(min([0.5, *values])), math.log(max([2, *values]))

    def x(value: float) -> float:
        return round(_LEFT + (math.log(value) - low) / (high - low) * (_RIGHT - _LEFT), 1)

    parts, y = [], _TOP
    for title, bars in rows:
        lines = textwrap.wrap(title, 42, max_lines=3)
        for index, line in enumerate(lines):
            parts.append(tag("text", line, x=16, y=y + 12 + index * _BAR))
        for index, (rival, ratio) in enumerate(bars):
            top, (start, end) = y + index * _BAR, sorted((x(1), x(ratio.value)))
            width, colour = max(1, round(end - start, 1)), _RIVALS.get(rival, _OTHER)
            parts += [
                tag("text", rival, x=_LEFT - 10, y=top + 12, text_anchor="end", fill=_FAINT),
                tag("rect", x=start, y=top + 2, width=width, height=_BAR - 3, fill=colour),
                tag("text", f"{number(ratio.value)}x", x=end + 5, y=top + 12, font_weight=600),
            ]
        y += max(len(lines), len(bars)) * _BAR + _GAP
    heading = f"How many times faster {ours} is" if rows else "No two designs to compare"
    return tag(
        "svg",
        tag("title", heading),
        # Its own background keeps it legible on a dark page.
        tag("rect", width="100%", height="100%", rx=6, fill="#fff"),
        tag("text", heading, x=16, y=24, font_size=15, font_weight=600),
        tag("text", "Per spawn, end to end, warm; log scale. Below 1x it is slower.",
            x=16, y=42, fill=_FAINT),
        *parts,
        tag("line", x1=x(1), x2=x(1), y1=_TOP - 4, y2=y - _GAP + 4, stroke=_INK),
        tag("text", "1x", x=x(1), y=_TOP - 9, text_anchor="middle", fill=_FAINT),
        xmlns="http://www.w3.org/2000/svg", width=_WIDTH, height=y + 4, role="img", fill=_INK,
        viewBox=f"0 0 {_WIDTH} {y + 4}", font_family="system-ui, sans-serif", font_size=12,
    )  # fmt: skip
