"""One case under several designs, interleaved, so that a drift in the machine hits all alike."""

import contextlib
import statistics
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from spawnfs.bench import outputs
from spawnfs.bench.designs import LOCAL, Design
from spawnfs.bench.record import PHASES, Comparison, Series, State
from spawnfs.bench.rig import Sample, rig
from spawnfs.bench.stats import FEWEST_SAMPLES, tidy
from spawnfs.bench.workloads.case import Case, Turn
from spawnfs.execution.options import Options
from spawnfs.execution.plan import plan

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

Step = Callable[[str, float], None]
"""Told what is about to run, and the share of the work that is done."""


def compare(
    case: Case, designs: Sequence[Design], base: Options, scratch: Path, repeats: int, step: Step,
    *, cold_for: Collection[str] = (),
) -> Comparison:  # fmt: skip
    """Each design's first batch is a cold sample. Those in `cold_for` get `repeats` of them."""
    referee = outputs.Referee(case.name)
    if case.spawns is None:
        outputs.clear(plan(case.batch(Turn(0, 1, "")), case.execroot))
    cold: dict[Design, list[Sample]] = {design: [] for design in designs}
    warm: dict[Design, list[Sample]] = {design: [] for design in designs}
    again = [design for design in designs if design.name in cold_for]
    steps, done = len(designs) * (1 + repeats) + len(again) * (repeats - 1), 0

    def announce(design: Design, state: str) -> None:
        nonlocal done
        step(f"{case.name}: {design.name}, {state}", done / steps)
        done += 1

    for round in range(1, repeats):
        for design in _rotated(again, round):
            announce(design, "cold")
            with rig(design, case, base, scratch) as fresh:
                cold[design].append(fresh.sample(0, 1, referee))
    with contextlib.ExitStack() as stack:
        rigs, began = {}, time.monotonic()
        for design in designs:
            announce(design, "cold")
            rigs[design] = stack.enter_context(rig(design, case, base, scratch))
            cold[design].append(rigs[design].sample(0, 1, referee))
        # A cold spawn says little about a design that keeps something for the next one.
        pace = {design: _pace(cold[design][-1]) for design in designs}
        for design in designs:
            if (case.spawns or 0) > 2 and design.keeps_state and len(designs) > 1:
                pace[design] = _pace(rigs[design].sample(repeats + 1, 2, referee))
        counts = spawn_counts(case.spawns or 1, pace)
        if case.whole_command:  # Start-up is too large a part to spread over fewer spawns.
            counts = dict.fromkeys(designs, case.spawns or 1)
        last_ran = dict.fromkeys(designs, began)
        for round in range(1, repeats + 1):
            for design in _rotated(designs, round):
                announce(design, f"warm {round}/{repeats}")
                cut_short = counts[design] < (case.spawns or 1)
                if round > FEWEST_SAMPLES and cut_short and warm[design][-1].seconds > _SLOW_SPAWN:
                    continue
                waited = time.monotonic() - last_ran[design]
                if design.keeps_state and case.spawns and waited > _LONG_WAIT:
                    rigs[design].sample(repeats + 1 + round, 1, referee)
                warm[design].append(rigs[design].sample(round, counts[design], referee))
                last_ran[design] = time.monotonic()
    series = [_series(design, "warm", warm[design]) for design in designs]
    series += [_series(design, "cold", cold[design]) for design in designs]
    jobs = base.jobs or case.jobs
    return Comparison(case.name, case.title, series, jobs, case.inputs, case.fraction_read)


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


def _rotated(designs: Sequence[Design], by: int) -> list[Design]:
    at = by % len(designs) if designs else 0
    return [*designs[at:], *designs[:at]]


def _series(design: Design, state: State, samples: Sequence[Sample]) -> Series:
    phases = {p: tidy(statistics.median(sample.phases[p] for sample in samples)) for p in PHASES}
    series = Series(
        design.name, state, samples[0].spawns, [tidy(sample.seconds) for sample in samples], phases,
        [tidy(sample.later_stage_seconds) for sample in samples if sample.later_stage_seconds],
    )  # fmt: skip
    if usages := [sample.usage for sample in samples if sample.usage]:
        series.daemon_cpu_seconds = tidy(statistics.median(u.cpu_seconds for u in usages))
        series.requests = tidy(statistics.median(u.requests for u in usages))
        series.daemon_memory_bytes = max(u.memory_bytes for u in usages)
    return series
