"""Taking samples of several designs by turns, so that a drift in the machine hits all alike."""

import itertools
import os
import random
import statistics
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from spawnfs.bench import interrupts, progress
from spawnfs.bench.lab import cpu, ranking
from spawnfs.bench.results.record import Series, State
from spawnfs.bench.results.stats import FEWEST_SAMPLES, tidy

MOST_ROUNDS = 1000
_ENOUGH_ROUNDS = 21
# The kernel counts processor time in ticks, which say little about fewer seconds than this.
_LEAST_METERED = 1.0


class DaemonUsage(NamedTuple):
    cpu_seconds: float
    requests: Mapping[str, float]
    """By operation."""
    memory_bytes: int


@dataclass
class Sample:
    """`cost` is of the whole sample. Other times and counts are per spawn, as in a `Series`."""

    cost: cpu.Cost
    seconds: float
    spawns: int = 1
    phases: Mapping[str, float] = field(default_factory=dict)
    later_stage_seconds: float | None = None
    """The median staging time of all spawns but the first, which makes the sets known."""
    daemon: DaemonUsage | None = None
    metrics: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class StopRule:
    rounds: int | None
    """Exactly this many. With None, until the verdict is firm or `seconds` have passed."""
    seconds: float = 0
    seeks_a_winner: bool = True
    """If not, every pair matters. So beaten designs go on, until there are enough rounds."""
    began: float = field(default_factory=time.monotonic)

    def share_spent(self, rounds_done: float) -> float:
        if self.rounds is not None:
            return rounds_done / self.rounds
        spent = (time.monotonic() - self.began) / self.seconds
        if not self.seeks_a_winner:
            spent = max(spent, rounds_done / _ENOUGH_ROUNDS)
        return min(1, spent, rounds_done / FEWEST_SAMPLES)


def interleave(
    subject: str, designs: Collection[str], take: Callable[[str, int], Sample], stop: StopRule,
    *, prelude: str = "", before_round: Callable[[], None] = lambda: None,
    is_too_slow: Callable[[Sample], bool] = lambda _: False,
) -> dict[str, list[Sample]]:  # fmt: skip
    """In each round, numbered from 1, calls `take` with each design and the round.

    A design whose sample `is_too_slow` stops at the fewest samples that give an interval.
    `prelude` names rounds that come before the main ones, and do not count as progress.
    """
    samples: dict[str, list[Sample]] = {design: [] for design in designs}
    running, chance = list(designs), random.Random(0)
    for round in range(1, (MOST_ROUNDS if stop.rounds is None else stop.rounds) + 1):
        before_round()
        doing = prelude or f"round {round}" + f" of {stop.rounds}" * bool(stop.rounds)
        # In a fixed order, one design would always pay for what another leaves to the kernel.
        for done, design in enumerate(chance.sample(running, len(running))):
            interrupts.current().check()
            share = None if prelude else stop.share_spent(round - 1 + done / len(running))
            progress.step(subject, f"{design}, {doing}", share)
            samples[design].append(take(design, round))
        if round < FEWEST_SAMPLES:
            continue
        running = [design for design in running if not is_too_slow(samples[design][-1])]
        if stop.rounds is None:
            times = {design: [s.seconds for s in taken] for design, taken in samples.items()}
            wanted = ranking.worth_sampling(times) if stop.seeks_a_winner else running
            running = [design for design in running if design in wanted]
            if not running or stop.share_spent(round) >= 1:
                break
    return samples


def busy_share(samples: Mapping[str, Sequence[Sample]]) -> float | None:
    """The share of the machine's processors that other work took during the samples."""
    costs = [sample.cost for taken in samples.values() for sample in taken]
    seconds, others = sum(c.wall for c in costs), sum(c.machine - c.ours for c in costs)
    share = max(0, others) / seconds / (os.cpu_count() or 1)
    return round(min(1, share), 3) if seconds >= _LEAST_METERED else None


def to_series(design: str, state: State, samples: Sequence[Sample]) -> Series:
    first = samples[0]
    series = Series(
        design, state, first.spawns, [tidy(sample.seconds) for sample in samples],
        {p: tidy(statistics.median(sample.phases[p] for sample in samples)) for p in first.phases},
        [tidy(sample.later_stage_seconds) for sample in samples if sample.later_stage_seconds],
        cpu_seconds=tidy(statistics.fmean(sample.cost.ours / sample.spawns for sample in samples)),
        metrics={name: [tidy(each.metrics[name]) for each in samples] for name in first.metrics},
    )  # fmt: skip
    if usages := [sample.daemon for sample in samples if sample.daemon]:
        series.daemon_cpu_seconds = tidy(statistics.median(u.cpu_seconds for u in usages))
        series.requests = tidy(statistics.median(sum(u.requests.values()) for u in usages))
        series.requests_by_operation = _median_requests(usages)
        series.daemon_memory_bytes = max(u.memory_bytes for u in usages)
    costs = [sample.cost for sample in samples]
    if all(cost.by_role for cost in costs):
        roles = dict.fromkeys(role for cost in costs for role in cost.by_role)
        series.process_shares = {role: _median_shares(role, costs) for role in roles}
        series.busiest_shares = [tidy(max(map(max, c.by_role.values())) / c.ours) for c in costs]
        series.saturating_jobs = tidy(1 / statistics.median(series.busiest_shares))
    return series


def _median_requests(usages: Sequence[DaemonUsage]) -> dict[str, float]:
    medians = {
        operation: tidy(statistics.median(usage.requests.get(operation, 0) for usage in usages))
        for operation in sorted({operation for usage in usages for operation in usage.requests})
    }
    return {op: n for op, n in sorted(medians.items(), key=lambda each: -each[1]) if n}


def _median_shares(role: str, costs: Sequence[cpu.Cost]) -> list[float]:
    """Each sample has new launchers, so a role's processes are matched by rank, and not by id."""
    ranked = [sorted((s / c.ours for s in c.by_role.get(role, ())), reverse=True) for c in costs]
    return [tidy(statistics.median(rank)) for rank in itertools.zip_longest(*ranked, fillvalue=0)]
