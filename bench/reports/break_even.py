"""The sweep as a map: at how many inputs, for each share read, the lead changes hands."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from spawnfs.bench.reports import crossings
from spawnfs.bench.reports.formatting import imitating
from spawnfs.bench.results import stats
from spawnfs.bench.results.record import Comparison, Delays, Estimate


@dataclass(frozen=True)
class BreakEvenMap:
    """How many times faster `design` is than `other`, by share read and then by input count."""

    design: str
    other: str
    delays: Delays
    counts: list[int]
    rows: dict[float, dict[float, Estimate]]

    @property
    def title(self) -> str:
        return f"times faster that {self.design} is than {self.other}{imitating(self.delays)}"

    def break_even(self, fraction: float) -> str:
        row = self.rows[fraction]

        def between(few: float, many: float) -> float:
            before, after = math.log(row[few].value), math.log(row[many].value)
            return few * math.pow(many / few, before / (before - after))

        return crossings.outcome(row, between, "{:,.0f}".format, "inputs")


def maps(sweep: Sequence[Comparison]) -> Iterator[BreakEvenMap]:
    for delays in sorted({point.delays for point in sweep}):
        points = [point for point in sweep if point.delays == delays]
        names = list(dict.fromkeys(s.design for point in points for s in point.in_state("warm")))
        for design, other in crossings.pairs(names):
            rows: dict[float, dict[float, Estimate]] = {}
            for point in points:
                mine, theirs = point.find(design), point.find(other)
                if mine and theirs and point.inputs and point.fraction_read is not None:
                    row = rows.setdefault(point.fraction_read, {})
                    row[point.inputs] = stats.ratio(theirs.seconds, mine.seconds)
            counts = sorted({int(count) for row in rows.values() for count in row})
            yield BreakEvenMap(design, other, delays, counts, rows)
