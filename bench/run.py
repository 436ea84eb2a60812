"""A whole benchmark run: which workloads under which designs, and the record of it."""

import datetime
import os
import sys
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from spawnfs import Batch
from spawnfs.base.errors import InputError, UnavailableError, printable
from spawnfs.bench import choice, interrupts, progress
from spawnfs.bench.lab import designs, execroots, trials
from spawnfs.bench.lab.case import Case
from spawnfs.bench.lab.compare import compare
from spawnfs.bench.lab.designs import Design
from spawnfs.bench.lab.experiment import Experiment
from spawnfs.bench.lab.host import describe_host, our_variables
from spawnfs.bench.lab.sampler import StopRule
from spawnfs.bench.lab.suite import SuiteRun
from spawnfs.bench.registry import (
    HISTORY,
    WORKLOADS,
    Suite,
    history_of,
)
from spawnfs.bench.results import targets
from spawnfs.bench.results.record import FORMAT, VERSION, Comparison, RunRecord
from spawnfs.bench.scratch import temporary_directory
from spawnfs.bench.workloads import spawn_file
from spawnfs.bench.workloads.fixtures import Fixtures
from spawnfs.bench.workloads.ninja_commands import NinjaCommands


def run(experiment: Experiment) -> RunRecord:
    """What was named outright must work. Whatever else cannot run here is noted as skipped."""
    started, whole = time.monotonic(), experiment.whole_commands
    names = choice.workloads(experiment)
    for design in experiment.designs:
        choice.check(designs.parse(design), experiment)
    given = {name: choice.look_up(name, experiment) for name in names}
    with (
        interrupts.deferred(),
        temporary_directory(experiment.scratch, "spawnfs-bench-") as scratch,
    ):
        now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        record = RunRecord(
            FORMAT, VERSION, now, printable(experiment.command),
            describe_host(scratch, experiment.options.sandbox_base), experiment.scale,
            whole_commands=whole, environment=our_variables(),
        )  # fmt: skip
        # A short name is a forest's best case: ext4 keeps a link of under 60 bytes in its inode.
        lab = _Lab(experiment, record, scratch, Fixtures(scratch / "x", experiment.scale))
        for index, name in enumerate(names):
            with progress.part(index, len(names)):
                progress.step(name, "preparing")
                lab.measure(name, given[name])
        progress.step("cleaning up", "", 1)
    judged = targets.judge(record.comparisons, whole=whole)
    record.targets += [each for each in judged if each.measured or not experiment.designs]
    record.seconds = round(time.monotonic() - started, 1)
    return record


@dataclass
class _Lab:
    experiment: Experiment
    record: RunRecord
    scratch: Path
    fixtures: Fixtures
    _tried: set[str] = field(default_factory=set)

    def measure(self, name: str, given: Suite | Batch | NinjaCommands | None) -> None:
        experiment = self.experiment
        with temporary_directory(self.scratch) as own:
            try:
                if isinstance(given, Suite):
                    if sys.platform != "linux":
                        raise UnavailableError("it needs Linux")
                    parts = given.parts * max(1, len(experiment.designs))
                    given.measure(SuiteRun(experiment, self.record, own, name, parts))
                    return
                cases = self._cases(history_of(name) or name, given, own)
            except UnavailableError as error:
                if len(experiment.workloads) == 1:
                    reason = f"{name} cannot run: {error.reason}"
                    raise UnavailableError(reason, error.remedy) from None
                self.record.skipped[printable(name)] = printable(str(error))
                return
            budget = choice.budget(name, experiment)
            measure = self._compare if history_of(name) is None else self._history
            cases = [replace(case, delays=each) for case in cases for each in experiment.delays]
            for index, case in enumerate(cases):
                if experiment.whole_commands:
                    case = replace(case, whole_command=True, peers=(), repeats_cold=False)
                with progress.part(index, len(cases)):
                    self.record.comparisons.append(measure(name, case, budget / len(cases)))

    def _cases(self, name: str, given: Batch | NinjaCommands | None, copy: Path) -> list[Case]:
        if given is None:
            return list(WORKLOADS[name].cases(self.fixtures))
        if isinstance(given, Batch):
            return [spawn_file.case(given, copy, self.experiment.options)]
        return [given.case(copy, self.experiment.options)]

    def _history(self, name: str, case: Case, budget: float) -> Comparison:
        case = replace(case, name=f"{HISTORY}:{case.name}", repeats_cold=False, fraction_read=None)
        found = self._compare(name, case, budget)
        ran = (series.design for series in found.in_state("warm"))
        found.steps = {design: designs.HISTORY.get(design, design) for design in ran}
        return found

    def _compare(self, name: str, case: Case, budget: float) -> Comparison:
        experiment, options, scratch = self.experiment, self.experiment.options, self.scratch
        chosen = [
            design for design in choice.designs_for(name, case, experiment) if self._can_run(design)
        ]
        if not chosen:
            raise InputError(f"{name}: none of the designs can run it")
        # One cold sample is enough for a design that is the same when warm, as `process` is.
        cold = [d.name for d in chosen if case.repeats_cold and not d.peer and d.name != "process"]
        if experiment.targets_only or not experiment.workloads:
            cold = [d for d in cold if d in targets.designs_for(name, ["cold"], whole=False)]
        unread = trials.unread_share(case, options, scratch) if case.from_user else None
        one_path = case.from_user and self._allows_one_path()
        with execroots.cases_by_design(case, chosen, scratch, one_path=one_path) as cases:
            if experiment.scale >= 1:
                os.sync()  # Or writing back the new files would slow whichever design ran first.
            seeks_a_winner = history_of(name) is None and len(experiment.delays) == 1
            stop = StopRule(experiment.repeats, budget, seeks_a_winner)
            found = compare(cases, options, scratch, stop, cold)
        found.unread = unread
        return found

    def _can_run(self, design: Design) -> bool:
        if design.name not in self._tried:
            self._tried.add(design.name)
            try:
                choice.check(design, self.experiment)
                strategy = trials.try_design(design, self.experiment.options, self.scratch)
                if design.strategy == "sandboxed":
                    self.record.host["backend"] = strategy
            except (UnavailableError, InputError) as error:
                if design.name in self.experiment.designs:
                    raise
                self.record.skipped[design.name] = printable(str(error))
        return design.name not in self.record.skipped

    def _allows_one_path(self) -> bool:
        why: str | None = "`spawnfs run` chooses the path under --whole_commands"
        if not self.experiment.whole_commands:
            why = trials.why_no_common_path(self.experiment.options, self.scratch)
        if why:
            self.record.skipped["one path for every design"] = why
        return why is None
