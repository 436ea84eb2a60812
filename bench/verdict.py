"""What the figures mean, in plain sentences: who wins where, and where the lead changes hands."""

import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from spawnfs.bench import stats
from spawnfs.bench.designs import LOCAL
from spawnfs.bench.figures import OURS, number
from spawnfs.bench.peers import PEERS
from spawnfs.bench.record import Comparison, Estimate, Record, Series


def _time(series: Series) -> float:
    return statistics.median(series.seconds)


def is_tie(ratio: Estimate) -> bool:
    return ratio.interval is not None and ratio.interval[0] <= 1 <= ratio.interval[1]


def verdict(comparison: Comparison) -> str:
    warm = comparison.in_state("warm")
    ranked = sorted((s for s in warm if s.design != LOCAL and s.design not in PEERS), key=_time)
    if not ranked:
        return "No stager ran."
    best, *rest = ranked
    text = f"{best.design} is the only stager that ran."
    if rest:
        lead = stats.ratio(rest[0].seconds, best.seconds)
        if is_tie(lead):
            text = f"{best.design} and {rest[0].design} are too close to call."
        else:
            text = f"{best.design} wins, {number(lead.value)}x faster than {rest[0].design}"
            text += "." if lead.interval else " (too few samples to be sure)."
        if behind := next((s for s in rest[1:] if s.design == OURS), None):
            text += f" {OURS} takes {number(_time(behind) / _time(best))}x as long as the best."
    if local := comparison.find(LOCAL):
        text += (
            f" {best.design} takes {number(_time(best) / _time(local))}x the time of no sandbox."
        )
    return text


@dataclass(frozen=True)
class Map:
    """How many times faster `design` is than `other`, by share read and then by input count."""

    design: str
    other: str
    counts: list[int]
    rows: dict[float, dict[int, Estimate]]

    def break_even(self, fraction: float) -> str:
        points = sorted((count, each.value) for count, each in self.rows[fraction].items())
        if all(is_tie(each) for each in self.rows[fraction].values()):
            return "too close to call"
        crossings = []
        for (few, before), (many, after) in itertools.pairwise(points):
            if (before >= 1) != (after >= 1):
                count = few * (many / few) ** (math.log(before) / math.log(before / after))
                turn = "wins" if after >= 1 else "loses"
                crossings.append(f"{turn} above about {float(f'{count:.2g}'):,.0f} inputs")
        return "; ".join(crossings) or f"{'wins' if points[0][1] >= 1 else 'loses'} throughout"


def maps(sweep: Sequence[Comparison]) -> list[Map]:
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
        found.append(Map(design, other, counts, rows))
    return found


def caveats(record: Record) -> list[str]:
    notes = [f"Skipped {name}: {reason}" for name, reason in record.skipped.items()]
    if record.scale != 1:
        notes.append(f"Sizes were scaled by {record.scale:g}. The targets are set for scale 1.")
    if record.whole_commands:
        notes.append(
            "Each sample is a whole `spawnfs run`, start-up and reading the file included."
        )
    return notes
