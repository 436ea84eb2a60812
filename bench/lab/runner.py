"""One design with a home of its own, and the timing of one batch under it."""

import contextlib
import dataclasses
import gc
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from spawnfs.base.errors import SpawnfsError
from spawnfs.bench import interrupts, progress
from spawnfs.bench.lab import cpu, outputs, whole_command
from spawnfs.bench.lab.case import Case, Turn
from spawnfs.bench.lab.designs import Design
from spawnfs.bench.lab.failures import why_failed
from spawnfs.bench.lab.peers import Peer
from spawnfs.bench.results.record import PHASES
from spawnfs.bench.scratch import temporary_directory
from spawnfs.daemon.control import daemon_status, start_daemon, stop_daemon
from spawnfs.execution.backends.backend import DEFAULT_PATH
from spawnfs.execution.executor import Executor
from spawnfs.execution.planning.plan import Task
from spawnfs.execution.spawns.options import Options
from spawnfs.execution.spawns.result import Result
from spawnfs.execution.spawns.spawn import Batch


@dataclass(frozen=True)
class Usage:
    """The daemon's."""

    cpu_seconds: float
    requests: float
    memory_bytes: int


@dataclass(frozen=True)
class Sample:
    """Times and counts are per spawn."""

    spawns: int
    seconds: float
    phases: dict[str, float]
    later_stage_seconds: float | None
    """The median staging time of all spawns but the first, which makes the sets known."""
    usage: Usage | None
    strategies: frozenset[str]
    cost: cpu.Spent
    """Of the whole batch."""


@contextlib.contextmanager
def rig(design: Design, case: Case, base: Options, scratch: Path) -> Iterator["Rig"]:
    """Starts a new daemon if the design needs one. Nothing of the rig outlasts the block."""
    with contextlib.ExitStack() as stack:
        place = stack.enter_context(temporary_directory(scratch))
        home, shared = place / "home", place / "shared"
        shared.mkdir()
        writable = [*base.sandbox_writable_path]
        if design.peer or case.keeps_cache:
            writable.append(str(shared))
        options = dataclasses.replace(
            design.options(base), execroot=case.execroot, home=home, jobs=base.jobs or case.jobs,
            sandbox_writable_path=writable, **case.options,
        )  # fmt: skip
        if base.sandbox_base:
            sandboxes = stack.enter_context(temporary_directory(base.sandbox_base))
            options = dataclasses.replace(options, sandbox_base=str(sandboxes))
        stack.callback(stop_daemon, home=home)
        if design.uses_daemon:
            start_daemon(home=home)
        peer = design.peer(case.execroot / case.tree, shared / case.tree) if design.peer else None
        if peer:
            stack.enter_context(peer.lasting())
        yield Rig(design, case, options, shared, peer)


@dataclass(frozen=True)
class Rig:
    design: Design
    case: Case
    options: Options
    shared: Path
    peer: Peer | None

    def sample(self, round: int, spawns: int, referee: outputs.Referee) -> Sample:
        """Times one batch, then checks the outputs."""
        interrupts.current().check()
        batch = self.case.batch(Turn(round, spawns, str(self.shared)))
        if self.peer:
            env = {"PATH": DEFAULT_PATH, "INPUTS": str(self.shared)}
            batch = Batch([dataclasses.replace(s, input_sets=(), env=env) for s in batch.spawns])
        spent = dict.fromkeys(PHASES, 0.0)
        before = self._usage()
        gc.collect()
        if self.case.whole_command:
            cost, results = whole_command.run(batch, self.options, self.shared.with_name("s.json"))
            tasks = self.case.plan(batch)
        else:
            with cpu.metered(self.options.home) as cost:
                results, tasks = self._in_this_process(batch, spent)
        after = self._usage()
        self._require_success(results)
        referee.check(self.design, tasks)
        outputs.clear(tasks)

        count, total = len(results), cost.wall
        for result in results:
            for phase, seconds in result.timings.items():
                spent[phase] += seconds
        spent["other"] = max(0.0, total - sum(spent.values()))
        later = [result.timings["stage"] for result in results[1:]]
        usage = None
        if before and after:
            used, asked = after.cpu_seconds - before.cpu_seconds, after.requests - before.requests
            usage = Usage(used / count, asked / count, after.memory_bytes)
        return Sample(
            count, total / count, {phase: seconds / count for phase, seconds in spent.items()},
            statistics.median(later) if later and not self.peer else None, usage,
            frozenset(result.strategy or "" for result in results), cost,
        )  # fmt: skip

    def _in_this_process(
        self, batch: Batch, spent: dict[str, float]
    ) -> tuple[list[Result], list[Task]]:
        """What `spawnfs run` does once it has read the file."""
        # As in `spawnfs run`, the collector leaves the input trees alone.
        gc.disable()
        try:
            tasks = self.case.plan(batch)
            gc.freeze()
            gc.enable()
            with Executor(self.options, lambda _: None) as executor:
                results = self._run(executor, tasks, spent)
                closing = time.perf_counter()
            ended = time.perf_counter()
        finally:
            gc.enable()
            gc.unfreeze()
        spent["drain"] = ended - closing
        return results, tasks

    def _run(
        self, executor: Executor, tasks: Sequence[Task], spent: dict[str, float]
    ) -> list[Result]:
        cancel = interrupts.current()
        if self.peer is None:
            attempts = executor.run(tasks, cancel, progress.counter(len(tasks)))
            return [attempt.result for attempt in attempts]
        results = []
        for task in tasks:
            cancel.check()
            started = time.perf_counter()
            with self.peer.for_spawn():
                spent["stage"] += time.perf_counter() - started
                results.append(executor.run([task], cancel)[0].result)
                ran = time.perf_counter()
            spent["cleanup"] += time.perf_counter() - ran
        return results

    def _usage(self) -> Usage | None:
        status = daemon_status(home=self.options.home) if self.design.uses_daemon else None
        if status is None:
            return None
        requests = sum(sum(counts.values()) for counts in status["requests"].values())
        return Usage(status["cpu_seconds"], requests, status["memory_bytes"])

    def _require_success(self, results: Sequence[Result]) -> None:
        for result in sorted(results, key=lambda result: result.status == "skipped"):
            if result.status != "ok":
                raise SpawnfsError(
                    f"{self.case.name}: spawn {result.id!r} failed under {self.design.name}: "
                    + why_failed(result)
                )
