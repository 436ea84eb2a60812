"""What the figures mean, in plain sentences: who wins where, and where the lead changes hands."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from spawnfs.bench.lab import ranking
from spawnfs.bench.lab.designs import LOCAL
from spawnfs.bench.reports.tables import OURS, number, with_interval
from spawnfs.bench.results import stats
from spawnfs.bench.results.record import Comparison, Estimate, Record

_FAR_AHEAD = 1.5


def is_tie(ratio: Estimate) -> bool:
    return ratio.interval is not None and ratio.interval[0] <= 1 <= ratio.interval[1]


def verdict(comparison: Comparison) -> str:
    times = {series.design: series.seconds for series in comparison.in_state("warm")}
    ranked = ranking.ranked(times)
    if not ranked:
        return "No stager ran."
    best = ranked[0]

    def against(design: str, other: str) -> str:
        return with_interval(stats.ratio(times[design], times[other]))

    text = f"{best} is the only stager that ran." if len(ranked) == 1 else _lead(times, ranked)
    contenders = ranking.contenders(times)
    if len(contenders) > 1 and (beaten := ranked[len(contenders) :]):
        text += f" Beaten: {', '.join(beaten)}."
    if OURS in ranked[2:]:
        text += f" {OURS} takes {against(OURS, best)} the time of {best}."
    if LOCAL in times:
        for design in dict.fromkeys([best, OURS if OURS in ranked else best]):
            text += f" {design} takes {against(design, LOCAL)} the time of no sandbox."
    return text


def _lead(times: ranking.Times, ranked: Sequence[str]) -> str:
    best, second = ranked[:2]
    contenders, lead = ranking.contenders(times), stats.ratio(times[second], times[best])
    faster = f"{number(lead.value)}x faster than {second}"
    if len(contenders) == 1:
        return f"{best} wins, {faster}."
    if lead.interval is None or lead.value >= _FAR_AHEAD:
        return f"{best} is ahead, {faster}, with too few samples to be sure."
    names = f"{', '.join(contenders[:-1])} and {contenders[-1]}"
    if ranking.are_level(times, contenders):
        return f"{names} are level, within {stats.LEVEL:.0%}."
    return f"{names} are too close to call."


@dataclass(frozen=True)
class Map:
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
                turn = "wins" if after >= 1 else "loses"
                crossings.append(f"{turn} above about {float(f'{count:.2g}'):,.0f} inputs")
        if crossings:
            return "; ".join(crossings)
        outcome = "wins" if points[0][1] >= 1 else "loses"
        if len(points) == len(row):
            return f"{outcome} throughout"
        return f"{outcome} with {' or '.join(f'{count:,}' for count, _ in points)} inputs"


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
