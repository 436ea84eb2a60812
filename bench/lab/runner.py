"""One design with a home of its own, and the timing of one batch under it."""

import collections
import contextlib
import gc
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from spawnfs import Batch, Options, Result, SpawnfsError, daemon_status, start_daemon
from spawnfs.base import imitation
from spawnfs.base.home import Home
from spawnfs.bench import interrupts, progress
from spawnfs.bench.lab import cpu, outputs, sandboxfs, whole_command
from spawnfs.bench.lab.case import BatchRequest, Case
from spawnfs.bench.lab.designs import Design
from spawnfs.bench.lab.peers import Peer
from spawnfs.bench.lab.sampler import DaemonUsage, Sample
from spawnfs.bench.results.record import PHASES
from spawnfs.bench.scratch import temporary_directory, temporary_home
from spawnfs.execution.backends.backend import DEFAULT_PATH
from spawnfs.execution.executor import Executor
from spawnfs.execution.planning.plan import Task


@contextlib.contextmanager
def new_runner(design: Design, case: Case, base: Options, scratch: Path) -> Iterator["BatchRunner"]:
    """Starts a new daemon if the design needs one. Nothing of the runner outlasts the block."""
    with contextlib.ExitStack() as stack:
        shared = stack.enter_context(temporary_directory(scratch))
        if base.sandbox_base:
            sandboxes = stack.enter_context(temporary_directory(base.sandbox_base))
            base = replace(base, sandbox_base=str(sandboxes))
        home = stack.enter_context(temporary_home(scratch))
        imitation.impose(Home(home), design.imitation(case.delays))
        stack.enter_context(interrupts.current().calling(lambda: imitation.lift(Home(home))))
        writable = [*base.sandbox_writable_path]
        if design.peer or case.keeps_cache:
            writable.append(str(shared))
        options = replace(
            design.options(base), execroot=case.execroot, home=home, jobs=base.jobs or case.jobs,
            sandbox_writable_path=writable, **case.options,
        )  # fmt: skip
        if design.uses_daemon:
            start_daemon(home=home)
        peer = design.peer(case.execroot / case.tree, shared / case.tree) if design.peer else None
        if peer:
            stack.enter_context(peer.for_all_spawns())
        server = None
        if design.program:
            point = Path(Home(home).path("sandboxfs"))  # A sandbox takes views only from its home.
            server = stack.enter_context(sandboxfs.serving(design.program, point))
        yield BatchRunner(design, case, options, shared, peer, server)


@dataclass(frozen=True)
class BatchRunner:
    design: Design
    case: Case
    options: Options
    shared: Path
    """A directory that lasts between spawns: for a peer's tree, or a compiler's cache."""
    peer: Peer | None
    server: sandboxfs.Sandboxfs | None

    def sample(self, round: int, spawns: int, checker: outputs.OutputChecker) -> Sample:
        """Times one batch, then checks the outputs."""
        interrupts.current().check()
        batch = self.case.batch(BatchRequest(round, spawns, str(self.shared)))
        if self.peer:
            env = {"PATH": DEFAULT_PATH, "INPUTS": str(self.shared)}
            batch = Batch([replace(spawn, input_sets=(), env=env) for spawn in batch.spawns])
        spent = dict.fromkeys(PHASES, 0.0)
        before = self._daemon_usage()
        gc.collect()
        if self.case.whole_command:
            cost, results = whole_command.run(batch, self.options, self.shared / "spawns.json")
            tasks = self.case.plan(batch)
        else:
            with cpu.metered(self.options.home, by_role=True) as cost:
                results, tasks = self._in_this_process(batch, spent)
        after = self._daemon_usage()
        self.require_success(results)
        checker.check(self.design, tasks)
        outputs.clear(tasks)

        for result in results:
            for phase, seconds in result.timings.items():
                spent[phase] += seconds
        spent["other"] = max(0.0, cost.wall - sum(spent.values()))
        count = len(results)
        sample = Sample(cost, cost.wall / count, count, {p: spent[p] / count for p in PHASES})
        if count > 1 and not self.peer:
            sample.later_stage_seconds = statistics.median(r.timings["stage"] for r in results[1:])
        if before and after:
            used = (after.cpu_seconds - before.cpu_seconds) / count
            asked = {
                op: (n - before.requests.get(op, 0)) / count for op, n in after.requests.items()
            }
            sample.daemon = DaemonUsage(used, asked, after.memory_bytes)
        return sample

    def run_untimed(self) -> list[Result]:
        """Runs the case's first batch, and leaves no outputs."""
        tasks = self.case.plan(self.case.batch(BatchRequest()))
        outputs.clear(tasks)
        try:
            with self._executor() as executor:
                return self._run(executor, tasks, dict.fromkeys(PHASES, 0.0))
        finally:
            outputs.clear(tasks)

    def require_success(self, results: Sequence[Result]) -> None:
        for result in sorted(results, key=lambda result: result.status == "skipped"):
            if result.status != "ok":
                raise SpawnfsError(
                    f"{self.case.name}: spawn {result.id!r} failed under {self.design.name}: "
                    + why_failed(result)
                )

    def _executor(self) -> Executor:
        executor = Executor(self.options, lambda _: None)
        if self.server:
            stager = sandboxfs.SandboxfsStager(executor.runtime, self.server)
            executor.runtime.prober.substitute(stager)
        return executor

    def _in_this_process(
        self, batch: Batch, spent: dict[str, float]
    ) -> tuple[list[Result], list[Task]]:
        """What `spawnfs run` does once it has read the file."""
        # As in `spawnfs run`, the garbage collector leaves the input trees alone.
        gc.disable()
        try:
            tasks = self.case.plan(batch)
            gc.freeze()
            gc.enable()
            with self._executor() as executor:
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

    def _daemon_usage(self) -> DaemonUsage | None:
        status = daemon_status(home=self.options.home) if self.design.uses_daemon else None
        if status is None:
            return None
        requests = sum(
            map(collections.Counter, status["requests"].values()), collections.Counter[str]()
        )
        return DaemonUsage(status["cpu_seconds"], requests, status["memory_bytes"])


def why_failed(result: Result) -> str:
    """With the end of its standard error; or of its output, where a test runner reports."""
    said = (result.stderr.strip() or result.stdout.strip()).decode(errors="replace")[-4000:]
    return ": ".join(filter(None, [result.error or f"exit code {result.exit_code}", said]))
