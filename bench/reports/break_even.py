"""The sweep as a map: at how many inputs, for each share read, the lead changes hands."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from spawnfs.bench.results import stats
from spawnfs.bench.results.record import Comparison, Estimate


def is_tie(ratio: Estimate) -> bool:
    return ratio.interval is not None and ratio.interval[0] <= 1 <= ratio.interval[1]


@dataclass(frozen=True)
class BreakEvenMap:
    """How many times faster `design` is than `other`, by share read and then by input count."""

    design: str
    other: str
    counts: list[int]
    rows: dict[float, dict[int, Estimate]]

    def break_even(self, fraction: float) -> str:
        row = self.rows[fraction]
        points = sorted((count, each.value) for count, each in row.items() if not is_tie(each))
        if not points:
            return "too close to call"
        crossings = []
        for (few, before), (many, after) in itertools.pairwise(points):
            if (before >= 1) != (after >= 1):
                count = few * (many / few) ** (math.log(before) / math.log(before / after))
                outcome = "wins" if after >= 1 else "loses"
                crossings.append(f"{outcome} above about {float(f'{count:.2g}'):,.0f} inputs")
        if crossings:
            return "; ".join(crossings)
        outcome = "wins" if points[0][1] >= 1 else "loses"
        if len(points) == len(row):
            return f"{outcome} throughout"
        return f"{outcome} with {' or '.join(f'{count:,}' for count, _ in points)} inputs"


def maps(sweep: Sequence[Comparison]) -> list[BreakEvenMap]:
    """One for each FUSE design against each other stager; failing that, the first against all."""
    names = list(dict.fromkeys(s.design for point in sweep for s in point.in_state("warm")))
    ours = [name for name in names if name.startswith("fuse")]
    if len(ours) in (0, len(names)):
        ours = names[:1]
    found = []
    for design, other in itertools.product(ours, [name for name in names if name not in ours]):
        rows: dict[float, dict[int, Estimate]] = {}
        for point in sweep:
            mine, theirs = point.find(design), point.find(other)
            if mine and theirs and point.inputs and point.fraction_read is not None:
                row = rows.setdefault(point.fraction_read, {})
                row[point.inputs] = stats.ratio(theirs.seconds, mine.seconds)
        counts = sorted({count for row in rows.values() for count in row})
        found.append(BreakEvenMap(design, other, counts, rows))
    return found
