"""What the lab gives a suite: its sampler and its record, for timing something that is no batch."""

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from spawnfs.base.errors import printable
from spawnfs.bench import progress
from spawnfs.bench.lab import cpu
from spawnfs.bench.lab.experiment import Experiment
from spawnfs.bench.lab.sampler import Sample, StopRule, busy_share, interleave, to_series
from spawnfs.bench.results.record import Comparison, Estimate, RunRecord, TargetResult
from spawnfs.bench.results.targets import Target


def timed(work: Callable[[], object], home: Path | None = None) -> Sample:
    """The sample's processor time includes that of the daemon of `home`."""
    with cpu.metered(home) as cost:
        work()
    return Sample(cost, cost.wall)


def peak_megabytes(pid: int) -> float:
    """The largest resident size that a process has had."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


@dataclass(frozen=True)
class SuiteRun:
    experiment: Experiment
    record: RunRecord
    scratch: Path
    """An empty directory."""
    name: str
    """As it was given, such as `ninja:build`."""
    parts: int
    """How many times it will call `compare`, for the time that is left."""
    _done: list[Comparison] = field(default_factory=list)

    @property
    def directory(self) -> Path:
        return Path(os.path.expanduser(self.name.partition(":")[2]))

    def scaled(self, count: int, least: int = 1) -> int:
        return max(least, round(count * self.experiment.scale))

    def compare(
        self, name: str, title: str, designs: Collection[str], take: Callable[[str], Sample],
        *, rounds: int, warm_ups: int = 0, at_most: float | None = None,
        before_round: Callable[[], None] = lambda: None,
    ) -> Comparison:  # fmt: skip
        """Samples the designs by turns, and records them. The first is the baseline.

        `rounds` and `warm_ups` are defaults. `at_most` is a target for the last design's time,
        as a multiple of the baseline's.
        """
        asked, names, name = self.experiment, list(designs), printable(name)

        def sample(stop: StopRule, prelude: str = "") -> dict[str, list[Sample]]:
            return interleave(
                name, names, lambda design, _: take(design), stop, prelude=prelude,
                before_round=before_round,
            )  # fmt: skip

        with progress.part(len(self._done), self.parts):
            sample(StopRule(warm_ups if asked.warm_ups is None else asked.warm_ups), "warming up")
            samples = sample(
                StopRule(None, asked.budget) if asked.budget else StopRule(asked.repeats or rounds)
            )
        series = [to_series(design, "warm", samples[design]) for design in names]
        found = Comparison(name, title, series, busy=busy_share(samples), baseline=names[0])
        self.record.comparisons.append(found)
        self._done.append(found)
        if at_most:
            target = Target(name, names[-1], "the time of", names[0], at_most)
            self.record.targets.append(target.judge(found))
        return found

    def expect(
        self, name: str, claim: str, measured: Estimate, at_most: float, unit: str = "x"
    ) -> None:
        """Records a target that is not a ratio of two designs' times."""
        result = TargetResult(printable(name), claim, "at most", at_most, measured, unit)
        self.record.targets.append(result)
