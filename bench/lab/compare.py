"""One case under several designs, interleaved, so that a drift in the machine hits all alike."""

import contextlib
import itertools
import os
import random
import statistics
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from spawnfs.base.paths import AnyPath
from spawnfs.bench import progress
from spawnfs.bench.lab import outputs, ranking
from spawnfs.bench.lab.case import Case, Turn
from spawnfs.bench.lab.designs import LOCAL, Design
from spawnfs.bench.lab.runner import Rig, Sample, rig
from spawnfs.bench.results.record import PHASES, Comparison, Series, State
from spawnfs.bench.results.stats import FEWEST_SAMPLES, tidy
from spawnfs.execution.backends.linux import VIEW
from spawnfs.execution.spawns.options import Options

MOST_ROUNDS = 1000
# A shorter batch spreads its start-up over fewer spawns. So a design gets one only if it is this
# many times slower than the fastest sandbox, and a whole batch would take this many seconds.
_FAR_BEHIND = 3
_LONG_SAMPLE = 3.0
# A host may reclaim a design's caches while the others take their turns. After this many idle
# seconds, it gets one untimed spawn.
_LONG_WAIT = 5.0
# A design whose shortened batch still takes this many seconds stops at the fewest samples that give
# an interval.
_SLOW_SPAWN = 5.0
# The kernel counts processor time in ticks, which say little about fewer seconds than this.
_LEAST_METERED = 1.0


@dataclass(frozen=True)
class Effort:
    repeats: int | None
    """Exactly this many rounds. With None, until the verdict is firm or `seconds` have passed."""
    seconds: float


def compare(
    cases: Mapping[Design, Case], base: Options, scratch: Path, effort: Effort,
    cold_for: Collection[str] = (),
) -> Comparison:  # fmt: skip
    """Each design's first batch is a cold sample. Those in `cold_for` get several."""
    return _Contest(cases, base, scratch, effort).run(cold_for)


class _Contest:
    def __init__(
        self, cases: Mapping[Design, Case], base: Options, scratch: Path, effort: Effort
    ) -> None:
        self._cases, self._base, self._scratch, self._effort = cases, base, scratch, effort
        self._case, self._designs = next(iter(cases.values())), list(cases)
        holders: list[AnyPath | None] = [scratch, os.path.dirname(VIEW), base.sandbox_base]
        self._referee = outputs.Referee(*(os.path.realpath(each) for each in holders if each))
        self._cold: dict[Design, list[Sample]] = {design: [] for design in cases}
        self._warm: dict[Design, list[Sample]] = {design: [] for design in cases}
        self._began = time.monotonic()
        self._chance = random.Random(0)
        self._spare_rounds = itertools.count((effort.repeats or MOST_ROUNDS) + 1)

    def run(self, cold_for: Collection[str]) -> Comparison:
        case, designs = self._case, self._designs
        for each in self._cases.values() if case.spawns is None else ():
            outputs.clear(each.plan(each.batch(Turn(0, 1, ""))))
        for _ in range(1, self._effort.repeats or FEWEST_SAMPLES):
            for design in self._shuffled([each for each in designs if each.name in cold_for]):
                with contextlib.ExitStack() as stack:
                    self._start(design, stack)
        with contextlib.ExitStack() as stack:
            self._take_turns({design: self._start(design, stack) for design in designs})
        series = [_series(design, "warm", self._warm[design]) for design in designs]
        series += [_series(design, "cold", self._cold[design]) for design in designs]
        return Comparison(
            case.name, case.title, series, self._base.jobs or case.jobs, case.inputs,
            case.fraction_read, self._referee.differences(),
            _busy([sample for samples in self._warm.values() for sample in samples]),
        )  # fmt: skip

    def _start(self, design: Design, stack: contextlib.ExitStack) -> Rig:
        self._announce(design, "cold")
        fresh = stack.enter_context(rig(design, self._cases[design], self._base, self._scratch))
        self._cold[design].append(fresh.sample(0, 1, self._referee))
        return fresh

    def _take_turns(self, rigs: Mapping[Design, Rig]) -> None:
        counts, full, repeats = self._counts(rigs), self._case.spawns, self._effort.repeats
        running, last_ran = self._designs, dict.fromkeys(rigs, self._began)
        for round in range(1, (repeats or MOST_ROUNDS) + 1):
            for design in self._shuffled(running):
                self._announce(design, f"round {round}" + f" of {repeats}" * bool(repeats))
                if design.keeps_state and full and time.monotonic() - last_ran[design] > _LONG_WAIT:
                    rigs[design].sample(next(self._spare_rounds), 1, self._referee)
                self._warm[design].append(rigs[design].sample(round, counts[design], self._referee))
                last_ran[design] = time.monotonic()
            if round < FEWEST_SAMPLES:
                continue
            running = [
                each
                for each in running
                if counts[each] == (full or 1) or self._warm[each][-1].seconds <= _SLOW_SPAWN
            ]
            if not repeats:
                times = {d.name: [s.seconds for s in warm] for d, warm in self._warm.items()}
                wanted = ranking.worth_sampling(times) if self._share() < 1 else ()
                if not (running := [each for each in running if each.name in wanted]):
                    return

    def _counts(self, rigs: Mapping[Design, Rig]) -> dict[Design, int]:
        """How many spawns each design's samples have."""
        full = self._case.spawns or 1
        if self._case.whole_command:  # Start-up is too large a part to spread over fewer spawns.
            return dict.fromkeys(rigs, full)
        pace = {design: _pace(self._cold[design][-1]) for design in rigs}
        # A cold spawn says little about a design that keeps something for the next one.
        round = next(self._spare_rounds)
        for design in rigs:
            if full > 2 and design.keeps_state and len(rigs) > 1:
                pace[design] = _pace(rigs[design].sample(round, 2, self._referee))
        return spawn_counts(full, pace)

    def _shuffled(self, designs: Sequence[Design]) -> list[Design]:
        """In a fixed order, one design would always pay for what another leaves to the kernel."""
        return self._chance.sample(designs, len(designs))

    def _share(self) -> float:
        if repeats := self._effort.repeats:
            return sum(map(len, self._warm.values())) / (repeats * len(self._warm))
        return min(1, (time.monotonic() - self._began) / self._effort.seconds)

    def _announce(self, design: Design, state: str) -> None:
        progress.step(self._case.name, f"{design.name}, {state}", self._share())


def _busy(samples: Sequence[Sample]) -> float | None:
    seconds = sum(sample.cost.wall for sample in samples)
    others = sum(sample.cost.machine - sample.cost.ours for sample in samples)
    share = max(0, others) / seconds / (os.cpu_count() or 1)
    return round(min(1, share), 3) if seconds >= _LEAST_METERED else None


def _pace(sample: Sample) -> float:
    """Roughly what one more spawn would cost, without what a batch pays only once."""
    phases = sample.phases
    if sample.later_stage_seconds is None:
        return sample.seconds - phases["map"] - phases["other"]
    return sample.later_stage_seconds + phases["run"] + phases["collect"] + phases["cleanup"]


def spawn_counts(full: int, pace: dict[Design, float]) -> dict[Design, int]:
    fastest = min((seconds for d, seconds in pace.items() if d.name != LOCAL), default=0)

    def count(seconds: float) -> int:
        if seconds <= _FAR_BEHIND * fastest or seconds * full <= _LONG_SAMPLE:
            return full
        # Only in a batch of two or more can a forest be deleted while the next spawn runs.
        fewest = 2 if seconds < _LONG_SAMPLE else 1
        return min(full, max(fewest, int(_LONG_SAMPLE / 2 / seconds)))

    return {design: count(seconds) for design, seconds in pace.items()}


def _series(design: Design, state: State, samples: Sequence[Sample]) -> Series:
    phases = {p: tidy(statistics.median(sample.phases[p] for sample in samples)) for p in PHASES}
    series = Series(
        design.name, state, samples[0].spawns, [tidy(sample.seconds) for sample in samples], phases,
        [tidy(sample.later_stage_seconds) for sample in samples if sample.later_stage_seconds],
        cpu_seconds=tidy(statistics.fmean(sample.cost.ours / sample.spawns for sample in samples)),
    )  # fmt: skip
    if usages := [sample.usage for sample in samples if sample.usage]:
        series.daemon_cpu_seconds = tidy(statistics.median(u.cpu_seconds for u in usages))
        series.requests = tidy(statistics.median(u.requests for u in usages))
        series.daemon_memory_bytes = max(u.memory_bytes for u in usages)
    return series
