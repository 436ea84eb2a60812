"""A whole benchmark run: which workloads under which designs, and the record of it."""

import datetime
import os
import sys
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from spawnfs import Batch
from spawnfs.base.errors import InputError, UnavailableError, printable, quote, suggestion
from spawnfs.bench import interrupts, progress
from spawnfs.bench.lab import designs, execroots, trials
from spawnfs.bench.lab.case import Case
from spawnfs.bench.lab.compare import compare
from spawnfs.bench.lab.designs import Design
from spawnfs.bench.lab.experiment import Experiment
from spawnfs.bench.lab.host import describe_host
from spawnfs.bench.lab.peers import PEERS
from spawnfs.bench.lab.sampler import StopRule
from spawnfs.bench.lab.suite import SuiteRun
from spawnfs.bench.registry import DEFAULT, SUITES, WORKLOADS, Suite, suite_named
from spawnfs.bench.results import targets
from spawnfs.bench.results.record import FORMAT, VERSION, Comparison, RunRecord
from spawnfs.bench.scratch import temporary_directory
from spawnfs.bench.workloads import spawn_file
from spawnfs.bench.workloads.fixtures import Fixtures
from spawnfs.bench.workloads.ninja_commands import NinjaCommands

_BUILT_IN_BUDGET, _FILE_BUDGET = 30, 300


def run(experiment: Experiment) -> RunRecord:
    """What was named outright must work. Whatever else cannot run here is noted as skipped."""
    started, whole = time.monotonic(), experiment.whole_commands
    names = list(dict.fromkeys(experiment.workloads)) or list(
        targets.workloads(whole=whole) if experiment.targets_only else DEFAULT
    )
    for design in experiment.designs:
        designs.parse(design)
    others = {name: _look_up(name, experiment) for name in names if name not in WORKLOADS}
    with (
        interrupts.deferred(),
        temporary_directory(experiment.scratch, "spawnfs-bench-") as scratch,
    ):
        now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        record = RunRecord(
            FORMAT, VERSION, now, printable(experiment.command), describe_host(scratch),
            experiment.scale, whole_commands=whole,
        )  # fmt: skip
        # A short name is a forest's best case: ext4 keeps a link of under 60 bytes in its inode.
        lab = _Lab(experiment, record, scratch, Fixtures(scratch / "x", experiment.scale))
        for index, name in enumerate(names):
            with progress.part(index, len(names)):
                progress.step(printable(name), "preparing", 0)
                lab.measure(name, others.get(name))
        progress.step("cleaning up", "", 1)
    judged = targets.judge(record.comparisons, whole=whole)
    record.targets += [each for each in judged if each.measured or not experiment.designs]
    record.seconds = round(time.monotonic() - started, 1)
    return record


def _look_up(name: str, experiment: Experiment) -> Suite | Batch | NinjaCommands:
    """Finds the faults in a suite's name or in a user's file, before anything is measured."""
    if suite := suite_named(name):
        if experiment.whole_commands or (experiment.designs and not suite.takes_designs):
            option = "--whole_commands" if experiment.whole_commands else "-d"
            raise InputError(f"{quote(name)} has designs of its own, so it takes no {option}")
        if ":" in name and not os.path.isdir(os.path.expanduser(name.partition(":")[2])):
            raise InputError(f"{quote(name)} names no directory")
        return suite
    if name != "-" and not os.path.exists(name):
        hint = suggestion(name, [*WORKLOADS, *SUITES])
        raise InputError(f"{quote(name)} is neither a workload nor a file ({hint})")
    if not name.endswith(".ninja"):
        return spawn_file.read(name, os.fspath(experiment.options.execroot))
    if experiment.whole_commands:
        raise InputError("--whole_commands takes no Ninja build; use `spawnfs bench ninja:DIR`")
    return NinjaCommands(name)


@dataclass
class _Lab:
    experiment: Experiment
    record: RunRecord
    scratch: Path
    fixtures: Fixtures
    _tried: set[str] = field(default_factory=set)

    def measure(self, name: str, given: Suite | Batch | NinjaCommands | None) -> None:
        """`given` is None for one of WORKLOADS."""
        experiment = self.experiment
        with temporary_directory(self.scratch) as own:
            try:
                if isinstance(given, Suite):
                    if sys.platform != "linux":
                        raise UnavailableError("it needs Linux")
                    given.measure(SuiteRun(experiment, self.record, own, name))
                    return
                cases = self._cases(name, given, own)
            except UnavailableError as error:
                if len(experiment.workloads) == 1:
                    reason = f"{name} cannot run: {error.reason}"
                    raise UnavailableError(reason, error.remedy) from None
                self.record.skipped[printable(name)] = printable(str(error))
                return
            budget = experiment.budget or (_BUILT_IN_BUDGET if given is None else _FILE_BUDGET)
            for index, case in enumerate(cases):
                if experiment.whole_commands:
                    case = replace(case, whole_command=True, peers=(), repeats_cold=False)
                with progress.part(index, len(cases)):
                    self.record.comparisons.append(self._compare(name, case, budget / len(cases)))

    def _cases(self, name: str, given: Batch | NinjaCommands | None, copy: Path) -> list[Case]:
        if given is None:
            return list(WORKLOADS[name].cases(self.fixtures))
        if isinstance(given, Batch):
            return [spawn_file.case(given, copy, self.experiment.options)]
        return [given.case(copy, self.experiment.options)]

    def _compare(self, name: str, case: Case, budget: float) -> Comparison:
        experiment, options, scratch = self.experiment, self.experiment.options, self.scratch
        chosen = [design for design in self._designs(name, case) if self._can_run(design)]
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
            found = compare(cases, options, scratch, StopRule(experiment.repeats, budget), cold)
        found.unread = unread
        return found

    def _designs(self, workload: str, case: Case) -> list[Design]:
        experiment = self.experiment
        names = (
            experiment.designs
            or (experiment.targets_only and targets.designs_for(workload, whole=case.whole_command))
            or (workload in WORKLOADS and WORKLOADS[workload].designs)
            or [*designs.every_design(), *case.peers]
        )
        return [designs.parse(n) for n in dict.fromkeys(names) if n not in PEERS or n in case.peers]

    def _can_run(self, design: Design) -> bool:
        if design.name not in self._tried:
            self._tried.add(design.name)
            try:
                strategy = trials.try_design(design, self.experiment.options, self.scratch)
                if design.strategy == "sandboxed":
                    self.record.host["backend"] = strategy
            except (UnavailableError, InputError) as error:
                if self.experiment.designs:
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
