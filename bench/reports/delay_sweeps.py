"""One workload under a range of imitated delays, and the delay at which each pair crosses."""

import functools
import statistics
from dataclasses import dataclass

from spawnfs.bench.reports import crossings
from spawnfs.bench.reports.formatting import imitating, milliseconds, with_interval
from spawnfs.bench.reports.tables import Section, Table
from spawnfs.bench.results import durations, stats
from spawnfs.bench.results.record import Comparison, Delays, Estimate, RunRecord


@dataclass(frozen=True)
class DelaySweep:
    kind: str
    """The field of `Delays` that varies."""
    fixed: Delays
    points: dict[float, Comparison]
    """By delay, the shortest first."""

    @property
    def title(self) -> str:
        first = next(iter(self.points.values()))
        return (
            f"{first.workload}: ms per spawn, by the imitated delay for each {self.kind}"
            f"{imitating(self.fixed)}; {first.title}"
        )

    @functools.cached_property
    def times(self) -> dict[str, dict[float, list[float]]]:
        """Each design's warm samples, by delay."""
        times: dict[str, dict[float, list[float]]] = {}
        for delay, point in self.points.items():
            for series in point.in_state("warm"):
                times.setdefault(series.design, {})[delay] = series.seconds
        return times

    def _leads(self, design: str, other: str) -> dict[float, Estimate]:
        mine, theirs = self.times[design], self.times[other]
        return {at: stats.ratio(theirs[at], mine[at]) for at in mine if at in theirs}

    def crossing(self, design: str, other: str) -> str:
        leads, mine = self._leads(design, other), self.times[design]

        def between(low: float, high: float) -> float:
            """A design's time grows in a straight line with the delay, and so does the gap."""
            before, after = (
                (leads[at].value - 1) * statistics.median(mine[at]) for at in (low, high)
            )
            return low + (high - low) * before / (before - after)

        return crossings.outcome(leads, between, durations.written, f"for each {self.kind}")

    def section(self) -> Section:
        rows = [
            {"design": design}
            | {
                durations.written(delay): with_interval(stats.typical(seconds), "", milliseconds)
                for delay, seconds in times.items()
            }
            for design, times in self.times.items()
        ]
        return Section(self.title, Table(rows), self.sentences())

    def sentences(self, *, only_crossings: bool = False) -> list[str]:
        return [
            f"{design} against {other}: {self.crossing(design, other)}."
            for design, other in crossings.pairs(list(self.times))
            if not only_crossings or crossings.changes_hands(self._leads(design, other))
        ]


def sweeps(record: RunRecord) -> list[DelaySweep]:
    """Where both delays vary, there is a sweep of each for every value of the other."""
    found: dict[tuple[str, str, Delays], DelaySweep] = {}
    for kind in Delays._fields:
        for each in sorted(record.comparisons, key=lambda each: each.delays):
            fixed = each.delays._replace(**{kind: 0})
            sweep = found.setdefault((each.workload, kind, fixed), DelaySweep(kind, fixed, {}))
            sweep.points[getattr(each.delays, kind)] = each
    return [sweep for sweep in found.values() if len(sweep.points) > 1 and sweep.times]


def stands_alone(comparison: Comparison, record: RunRecord) -> bool:
    """Whether a short report gives it a table and a chart of its own, as it is in no sweep."""
    delays = {each.delays for each in record.comparisons if each.workload == comparison.workload}
    return len(delays) == 1 or bool(comparison.steps)
