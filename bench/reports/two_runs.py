"""Two stored runs side by side: what changed beyond noise, and whether they can be compared.

Samples of two runs were not taken by turns, so a machine that was slower on one day moves every
time alike. A design's ratio to its run's baseline is free of that, and is judged too.
"""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from spawnfs.bench.lab.designs import LOCAL
from spawnfs.bench.lab.host import LOAD
from spawnfs.bench.reports import caveats
from spawnfs.bench.reports.formatting import imitating, milliseconds, with_interval
from spawnfs.bench.reports.tables import Section, Table
from spawnfs.bench.results import stats
from spawnfs.bench.results.record import Comparison, Estimate, RunRecord, Series

_MACHINE = ("system", "processor", "processors allowed", "memory", "filesystem")
_METHOD = (
    f"A change is beyond noise if its whole 95% interval is over {stats.LEVEL:.0%} away from 1. "
    "A machine's speed drifts between runs, and dividing by a baseline removes much of that."
)


@dataclass(frozen=True)
class Pair:
    """One workload, as each run measured it."""

    old: Comparison
    new: Comparison

    @property
    def title(self) -> str:
        old, new = (each.title + imitating(each.delays) for each in (self.old, self.new))
        return f"{self.new.workload}: {new if old == new else f'before, {old}; now, {new}'}"

    def series(self) -> list[tuple[Series, Series]]:
        """The warm ones, and any cold ones that have enough samples to be judged."""
        found = [(self.old.find(new.design, new.state), new) for new in self.new.series]
        return [
            (old, new)
            for old, new in found
            if old and (new.state == "warm" or change(old, new).interval)
        ]

    def section(self) -> Section:
        lines = [
            f"Only the {age} run has {', '.join(names)}."
            for age, ours, theirs in (("old", self.old, self.new), ("new", self.new, self.old))
            if (names := [s.design for s in ours.in_state("warm") if not theirs.find(s.design)])
        ]
        return Section(self.title, Table([self._row(*each) for each in self.series()], 2), lines)

    def _row(self, old: Series, new: Series) -> dict[str, str]:
        row = {
            "design": new.design,
            "state": new.state,
            "old ms": milliseconds(statistics.median(old.seconds)),
            "new ms": milliseconds(statistics.median(new.seconds)),
            "new over old": judged(change(old, new)),
        }
        baseline = self.new.baseline or LOCAL
        then, now = self.old.find(baseline, old.state), self.new.find(baseline, new.state)
        if then and now and new is not now:
            relative = stats.unpaired_ratio(
                stats.by_round(new.seconds, now.seconds), stats.by_round(old.seconds, then.seconds)
            )
            row[f"the same, each divided by {baseline}"] = judged(relative)
        return row


def change(old: Series, new: Series) -> Estimate:
    return stats.unpaired_ratio(new.seconds, old.seconds)


def judged(ratio: Estimate) -> str:
    if ratio.interval is None:
        verdict = "too few samples"
    elif ratio.interval[0] > 1 + stats.LEVEL:
        verdict = "slower, beyond noise"
    elif ratio.interval[1] < 1 / (1 + stats.LEVEL):
        verdict = "faster, beyond noise"
    else:
        verdict = "within noise"
    return f"{with_interval(ratio)}: {verdict}"


@dataclass(frozen=True)
class TwoRuns:
    names: Sequence[str]
    old: RunRecord
    new: RunRecord

    def pairs(self) -> list[Pair]:
        """By workload; and by delay too, if either run has the workload under several."""
        found = []
        for new in self.new.comparisons:
            olds, news = (
                [each for each in run.comparisons if each.workload == new.workload]
                for run in (self.old, self.new)
            )
            is_lone = len(olds) == len(news) == 1
            found += [Pair(old, new) for old in olds if is_lone or _is_like(old, new)]
        return found

    def warnings(self) -> list[str]:
        machine = [self._difference(key) for key in _MACHINE if self._differs(key)]
        found = [f"The machines differed: {'; '.join(machine)}."] if machine else []
        if self.old.whole_commands != self.new.whole_commands:
            found.append("Only one run timed whole commands, so their times are not of one thing.")
        if self.old.scale != self.new.scale:
            found.append(f"The scale was {self.old.scale:g}, and is {self.new.scale:g}.")
        for name, run in zip(self.names, (self.old, self.new), strict=True):
            found += [f"In {name}: {warning}" for warning in caveats.warnings(run)]
        return found

    def notes(self) -> Iterator[str]:
        pairs = self.pairs()
        for age, name, run in zip(("old", "new"), self.names, (self.old, self.new), strict=True):
            yield f"The {age} run is {name}, from {run.created}: {run.command}"
            paired = {id(getattr(pair, age)) for pair in pairs}
            if alone := [each for each in run.comparisons if id(each) not in paired]:
                names = (each.workload + imitating(each.delays) for each in alone)
                yield f"Only {name} has: {'; '.join(names)}."
        if not any(map(self._differs, _MACHINE)):
            yield "The machines were alike in system, processor, memory and filesystem."
        others = {*self.old.host, *self.new.host} - {*_MACHINE, LOAD}
        if setup := [self._difference(key) for key in sorted(others) if self._differs(key)]:
            yield f"The set-ups differed: {'; '.join(setup)}."
        yield _METHOD if pairs else "The two runs have no workload in common."

    def _differs(self, key: str) -> bool:
        return self.old.host.get(key) != self.new.host.get(key)

    def _difference(self, key: str) -> str:
        old, new = (run.host.get(key, "not recorded") for run in (self.old, self.new))
        return f"{key} was {old}, and is {new}"


def _is_like(old: Comparison, new: Comparison) -> bool:
    """`load` has one comparison of a name for each design."""
    return old.delays == new.delays and any(old.find(each.design) for each in new.series)
