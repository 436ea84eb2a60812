"""One case under several designs: first their cold samples, and then their warm ones.

A cold sample is the first spawn in a new home, or the first batch if that cannot be cut short. The
daemon has started but has mounted nothing, and the backing files are in the page cache.
"""

import contextlib
import itertools
import os
import time
from collections.abc import Collection, Mapping
from pathlib import Path

from spawnfs import Options
from spawnfs.base.paths import AnyPath
from spawnfs.bench import progress
from spawnfs.bench.lab import outputs, sampler
from spawnfs.bench.lab.case import BatchRequest, Case
from spawnfs.bench.lab.designs import LOCAL, Design
from spawnfs.bench.lab.runner import BatchRunner, new_runner
from spawnfs.bench.lab.sampler import Sample, StopRule, interleave
from spawnfs.bench.results.record import Comparison
from spawnfs.bench.results.stats import FEWEST_SAMPLES
from spawnfs.execution.backends.linux import VIEW

# A shorter batch spreads its start-up over fewer spawns. So a design gets one only if it is this
# many times slower than the fastest sandbox, and a whole batch would take this many seconds.
_FAR_BEHIND = 3
_LONG_SAMPLE = 3.0
# A host may reclaim a design's caches while the others take their turns. After this many idle
# seconds, it gets one untimed spawn.
_LONG_WAIT = 5.0
# A design whose shortened batch still takes this many seconds a spawn stops early.
_SLOW_SPAWN = 5.0


def compare(
    cases: Mapping[Design, Case], base: Options, scratch: Path, stop: StopRule,
    repeat_cold: Collection[str] = (),
) -> Comparison:  # fmt: skip
    """Each design's first batch is a cold sample. Those in `repeat_cold` give several."""
    case, designs = next(iter(cases.values())), {design.name: design for design in cases}
    holders: list[AnyPath | None] = [scratch, os.path.dirname(VIEW), base.sandbox_base]
    checker = outputs.OutputChecker(*(os.path.realpath(each) for each in holders if each))
    for each in cases.values() if case.spawns is None else ():
        outputs.clear(each.plan(each.batch(BatchRequest())))

    def in_a_new_home(name: str, _round: int) -> Sample:
        with new_runner(designs[name], cases[designs[name]], base, scratch) as runner:
            return runner.sample(0, case.cold_spawns, checker)

    more = StopRule((stop.rounds or FEWEST_SAMPLES) - 1)
    cold = interleave(case.subject, repeat_cold, in_a_new_home, more, prelude="cold")
    with contextlib.ExitStack() as stack:
        runners = {}
        for name, design in designs.items():
            progress.step(case.subject, f"{name}, cold")
            runners[name] = stack.enter_context(new_runner(design, cases[design], base, scratch))
            cold.setdefault(name, []).append(runners[name].sample(0, case.cold_spawns, checker))
        pace = {name: _seconds_per_extra_spawn(cold[name][-1]) for name in designs}
        warm = _warm_samples(case, runners, pace, checker, stop)
    series = [sampler.to_series(name, "warm", warm[name]) for name in designs]
    series += [sampler.to_series(name, "cold", cold[name]) for name in designs]
    return Comparison(
        case.name, case.title, series, base.jobs or case.jobs, case.inputs, case.fraction_read,
        checker.differences(), sampler.busy_share(warm),
        entry_latency=case.delays.entry, request_latency=case.delays.request,
    )  # fmt: skip


def _warm_samples(
    case: Case, runners: Mapping[str, BatchRunner], pace: dict[str, float],
    checker: outputs.OutputChecker, stop: StopRule,
) -> dict[str, list[Sample]]:  # fmt: skip
    """`pace` is what one more spawn costs each design, to judge by its cold sample."""
    full, last_ran = case.spawns or 1, dict.fromkeys(runners, stop.began)
    untimed_rounds = itertools.count((stop.rounds or sampler.MOST_ROUNDS) + 1)
    # A whole command's start-up is too large a part to spread over fewer spawns.
    counts = dict.fromkeys(runners, full)
    if not case.whole_command:
        # A cold spawn says little about a design that keeps something for the next one.
        round = next(untimed_rounds)
        for name, runner in runners.items():
            if runner.design.keeps_state and (case.reads_differ or (full > 2 and len(runners) > 1)):
                sample = runner.sample(round, full if case.reads_differ else 2, checker)
                pace[name] = _seconds_per_extra_spawn(sample)
        counts = spawn_counts(full, pace)

    def take(name: str, round: int) -> Sample:
        runner, waited = runners[name], time.monotonic() - last_ran[name]
        if runner.design.keeps_state and case.spawns and waited > _LONG_WAIT:
            runner.sample(next(untimed_rounds), 1, checker)
        sample = runner.sample(round, counts[name], checker)
        last_ran[name] = time.monotonic()
        return sample

    def is_too_slow(sample: Sample) -> bool:
        return sample.spawns < full and sample.seconds > _SLOW_SPAWN

    return interleave(case.subject, runners, take, stop, is_too_slow=is_too_slow)


def _seconds_per_extra_spawn(sample: Sample) -> float:
    """Roughly, and without what a batch pays only once."""
    phases = sample.phases
    if sample.later_stage_seconds is None:
        return sample.seconds - phases["map"] - phases["other"]
    return sample.later_stage_seconds + phases["run"] + phases["collect"] + phases["cleanup"]


def spawn_counts(full: int, pace: Mapping[str, float]) -> dict[str, int]:
    """How many spawns each design's samples have."""
    fastest = min((seconds for name, seconds in pace.items() if name != LOCAL), default=0)

    def count(seconds: float) -> int:
        if seconds <= _FAR_BEHIND * fastest or seconds * full <= _LONG_SAMPLE:
            return full
        # Only in a batch of two or more can a forest be deleted while the next spawn runs.
        fewest = 2 if seconds < _LONG_SAMPLE else 1
        return min(full, max(fewest, int(_LONG_SAMPLE / 2 / seconds)))

    return {name: count(seconds) for name, seconds in pace.items()}
