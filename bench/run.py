"""A whole benchmark run: which workloads under which designs, and the record of it."""

import dataclasses
import datetime
import difflib
import os
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from spawnfs.base.errors import InputError, SpawnfsError, UnavailableError, quote
from spawnfs.bench import interrupts, progress
from spawnfs.bench.lab import audit, designs, execroots
from spawnfs.bench.lab.case import Case, Ground
from spawnfs.bench.lab.compare import Effort, compare
from spawnfs.bench.lab.designs import Design
from spawnfs.bench.lab.host import describe_host
from spawnfs.bench.lab.outputs import Referee
from spawnfs.bench.lab.peers import PEERS
from spawnfs.bench.lab.runner import rig
from spawnfs.bench.registry import DEFAULT, WORKLOADS
from spawnfs.bench.results import targets
from spawnfs.bench.results.record import FORMAT, VERSION, Comparison, Record, printable
from spawnfs.bench.scratch import temporary_directory
from spawnfs.bench.workloads import bundling, spawn_file
from spawnfs.bench.workloads.ninja_commands import NinjaBuild
from spawnfs.execution.spawns.options import Options
from spawnfs.execution.spawns.spawn import Batch, Spawn
from spawnfs.staging.layout import Place

BUILT_IN_SECONDS, FOREIGN_SECONDS = 30, 300
_ONE_PATH = "one path for every design"


@dataclass(frozen=True, kw_only=True)
class Experiment:
    workloads: Sequence[str] = ()
    """Built-in names, spawn files or Ninja manifests. Empty for the default choice."""
    designs: Sequence[str] = ()
    """Empty for all that can run here."""
    targets_only: bool = False
    whole_commands: bool = False
    repeats: int | None = None
    """None to sample until the verdict is firm, or the budget is spent."""
    budget: float | None = None
    """Seconds for each workload."""
    scale: float = 1
    scratch: str | None = None
    options: Options = field(default_factory=Options)
    """What all designs share. `execroot` is for spawn files."""
    command: str = ""


def run(experiment: Experiment) -> Record:
    """What was named outright must work. Whatever else cannot run here is noted as skipped."""
    started = time.monotonic()
    names = list(dict.fromkeys(experiment.workloads)) or list(
        targets.workloads(whole=experiment.whole_commands) if experiment.targets_only else DEFAULT
    )
    for design in experiment.designs:
        _design(design)
    execroot = os.fspath(experiment.options.execroot)
    files = {name: _read(name, execroot) for name in names if name not in WORKLOADS}
    with (
        interrupts.deferred(),
        temporary_directory(experiment.scratch, "spawnfs-bench-") as scratch,
    ):
        lab = _Lab(experiment, scratch, files)
        for index, name in enumerate(names):
            with progress.part(index, len(names)):
                lab.measure(name)
        progress.step("cleaning up", "", 1)
    record = lab.record
    record.targets = [
        outcome
        for outcome in targets.judge(record.comparisons, whole=experiment.whole_commands)
        if outcome.measured or not experiment.designs
    ]
    record.seconds = round(time.monotonic() - started, 1)
    return record


def _design(name: str) -> Design:
    return bundling.DESIGNS.get(name) or designs.parse(name)


def _read(name: str, execroot: str) -> Batch | NinjaBuild:
    if name != "-" and not os.path.exists(name):
        near = difflib.get_close_matches(name, WORKLOADS, n=1)
        hint = f"did you mean {near[0]!r}?" if near else f"known: {', '.join(WORKLOADS)}"
        raise InputError(f"{quote(name)} is neither a workload nor a file ({hint})")
    return NinjaBuild(name) if name.endswith(".ninja") else spawn_file.read(name, execroot)


class _Lab:
    def __init__(
        self, experiment: Experiment, scratch: Path, files: dict[str, Batch | NinjaBuild]
    ) -> None:
        self._experiment = experiment
        self._scratch = scratch
        self._files = files
        # A short name is a forest's best case: ext4 keeps a link of under 60 bytes in its inode.
        self._ground = Ground(scratch / "x", experiment.scale)
        self._works: dict[str, bool] = {}
        now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        self.record = Record(
            FORMAT, VERSION, now, printable(experiment.command), describe_host(scratch),
            experiment.scale, whole_commands=experiment.whole_commands,
        )  # fmt: skip

    def measure(self, name: str) -> None:
        experiment = self._experiment
        progress.step(printable(name), "preparing", 0)
        try:
            cases = list(self._cases(name))
        except UnavailableError as error:
            if len(experiment.workloads) == 1:
                raise UnavailableError(f"{name} cannot run: {error.reason}", error.remedy) from None
            self.record.skipped[name] = printable(str(error))
            return
        budget = experiment.budget or (BUILT_IN_SECONDS if name in WORKLOADS else FOREIGN_SECONDS)
        effort = Effort(experiment.repeats, budget / len(cases))
        for index, case in enumerate(cases):
            if experiment.whole_commands:
                case = dataclasses.replace(case, whole_command=True, peers=(), repeats_cold=False)
            with progress.part(index, len(cases)):
                self.record.comparisons.append(self._compare(name, case, effort))

    def _compare(self, name: str, case: Case, effort: Effort) -> Comparison:
        experiment, options, scratch = self._experiment, self._experiment.options, self._scratch
        chosen = [d for d in self._designs(name, case) if self._can_run(d)]
        if not chosen:
            raise InputError(f"{name}: none of the designs can run it")
        cold_for = [design.name for design in chosen if not design.peer]
        if experiment.targets_only or not experiment.workloads:
            cold_for = targets.designs_for(name, ["cold"], whole=False)
        unread = audit.unread(case, options, scratch) if case.foreign else None
        one_path = case.foreign and self._allows_one_path()
        with execroots.apart(case, chosen, scratch, one_path=one_path) as cases:
            if experiment.scale >= 1:
                os.sync()  # Or writing back the new files would slow whichever design ran first.
            found = compare(cases, options, scratch, effort, cold_for if case.repeats_cold else ())
        found.unread = unread
        return found

    def _cases(self, name: str) -> Iterator[Case]:
        if name in WORKLOADS:
            yield from WORKLOADS[name].cases(self._ground)
            return
        copy, given = self._scratch / f"copy-{list(self._files).index(name)}", self._files[name]
        if isinstance(given, Batch):
            yield spawn_file.replay(given, copy, self._experiment.options)
        elif self._experiment.whole_commands:
            raise InputError(
                "--whole_commands takes no Ninja build; use `python -m spawnfs.bench.suites.ninja`"
            )
        else:
            yield given.case(copy, self._experiment.options)

    def _designs(self, workload: str, case: Case) -> list[Design]:
        experiment = self._experiment
        names = (
            experiment.designs
            or (experiment.targets_only and targets.designs_for(workload, whole=case.whole_command))
            or (workload in WORKLOADS and WORKLOADS[workload].designs)
            or [*designs.every_design(), *case.peers]
        )
        return [_design(n) for n in dict.fromkeys(names) if n not in PEERS or n in case.peers]

    def _can_run(self, design: Design) -> bool:
        if design.name not in self._works:
            try:
                self._try(design)
            except (UnavailableError, InputError) as error:
                if self._experiment.designs:
                    raise
                self.record.skipped[design.name] = printable(str(error))
            self._works[design.name] = design.name not in self.record.skipped
        return self._works[design.name]

    def _try(self, design: Design) -> None:
        """This also loads the design's code, which would otherwise count against its cold spawn."""
        if design.peer:
            design.peer.program()
        strategy = self._trial(dataclasses.replace(design, peer=None))
        if design.strategy == "sandboxed":
            self.record.host["backend"] = strategy

    def _allows_one_path(self) -> bool:
        """Whether a command's directory can be shown at another path, with no sandbox too."""
        why = None
        if self._experiment.whole_commands:
            why = "`spawnfs run` chooses the path under --whole_commands"
        elif sys.platform != "linux":
            why = "it takes Linux's mount namespaces"
        else:
            try:
                self._trial(_design(designs.LOCAL), [Place("", str(self._ground.execroot))])
            except SpawnfsError:
                interrupts.current().check()
                why = "this host allows no mount namespace, as `spawnfs doctor` explains"
        if why:
            self.record.skipped[_ONE_PATH] = why
        return why is None

    def _trial(self, design: Design, places: Sequence[Place] = ()) -> str:
        """Returns the strategy that ran a command."""
        batch = Batch([Spawn(["true"])])
        trial = Case("trial", "", self._ground.execroot, lambda _: batch, 1, places=places)
        with rig(design, trial, self._experiment.options, self._scratch) as fresh:
            (strategy,) = fresh.sample(0, 1, Referee()).strategies
        return strategy
