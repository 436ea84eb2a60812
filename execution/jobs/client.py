"""Starting job processes, and giving them spawns."""

import collections
import contextlib
import os
import signal
import traceback
from collections.abc import Callable, Iterator, Sequence

from spawnfs.base import stalls
from spawnfs.base.errors import SpawnfsError
from spawnfs.execution.attempt import Attempt
from spawnfs.execution.jobs import process
from spawnfs.execution.jobs.channel import Channel, Order, Outcome
from spawnfs.execution.planning.plan import Task
from spawnfs.execution.spawns.options import Options, job_count
from spawnfs.execution.strategies.sandboxed import Sandboxed
from spawnfs.execution.strategies.strategy import Strategy
from spawnfs.staging.outputs.landing import Landing


class JobProcesses(contextlib.AbstractContextManager["JobProcesses"]):
    """Make it while this process has no other thread at work, as it forks."""

    def __init__(
        self, count: int, options: Options, tasks: Sequence[Task], warn: Callable[[str], None]
    ) -> None:
        self._indexes = {task: index for index, task in enumerate(tasks)}
        self._warn = warn
        self._controls: dict[int, Channel] = {}
        """By process id."""
        self._jobs: list[Channel] = []
        with contextlib.suppress(OSError):  # A job that has no process runs in this one.
            for number in range(count):
                self._start(options, tasks, len(range(number, job_count(options), count)))
        self._idle = collections.deque(self._jobs)

    def _start(self, options: Options, tasks: Sequence[Task], jobs: int) -> None:
        ours, theirs = zip(*(Channel.pair() for _ in range(jobs + 1)), strict=True)
        if not (pid := os.fork()):
            try:
                for channel in (*self._controls.values(), *self._jobs, *ours):
                    channel.close()
                process.serve(options, tasks, theirs[0], theirs[1:])
            except Exception:
                traceback.print_exc()
            finally:
                os._exit(0)
        for channel in theirs:
            channel.close()
        self._controls[pid] = ours[0]
        self._jobs += ours[1:]

    def delegate(self, strategy: Strategy) -> Strategy:
        """What to use in place of `strategy`."""
        return _InAJobProcess(strategy, self) if isinstance(strategy, Sandboxed) else strategy

    @contextlib.contextmanager
    def order(self, task: Task) -> Iterator[Channel | None]:
        """The job that has been told to run `task`. None if all are lost, or stuck on a disk."""
        try:
            job = self._idle.popleft()
        except IndexError:
            yield None
            return
        try:
            job.send(Order(self._indexes[task], task.layout.inputs.batch))
            yield job
        finally:
            if not job.is_lost:
                self._idle.append(job)

    def cancel(self) -> None:
        for pid, control in self._controls.items():
            control.hang_up()
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)  # One that is stopped could not clean up.

    def __exit__(self, error: object, *_: object) -> None:
        self.cancel()
        for job in self._jobs:
            job.hang_up()
        for pid, control in self._controls.items():
            with contextlib.closing(control), contextlib.suppress(EOFError):
                # Options that are refused stop each process, and are named once.
                for warning in control.receive() if error is None else ():
                    self._warn(warning)
            with contextlib.suppress(ChildProcessError):  # We were started with SIGCHLD ignored.
                os.waitpid(pid, 0)


class _InAJobProcess(Strategy):
    def __init__(self, strategy: Strategy, processes: JobProcesses) -> None:
        super().__init__(strategy.name, strategy.runtime, strategy.other)
        self._strategy = strategy
        self._processes = processes

    def run(self, attempt: Attempt) -> None:
        task = attempt.task
        landing = Landing(self.runtime.area.landings, task.execroot, task.layout)
        try:
            with self._processes.order(task) as job:
                if job is None:
                    self._strategy.run(attempt)
                else:
                    self._finish(attempt, landing, job)
        except EOFError:
            raise SpawnfsError("the job process that was to run it has died") from None

    def _finish(self, attempt: Attempt, landing: Landing, job: Channel) -> None:
        # The job process keeps to the timeout. Only a whole batch is ever cancelled.
        with stalls.excused(), attempt.cancel.calling(self._processes.cancel):
            outcome: Outcome = job.receive()
        vars(attempt.result).update(vars(outcome.result))
        attempt.spans, attempt.caveats = outcome.spans, outcome.caveats
        for warning in outcome.warnings:
            self.runtime.warn(warning)
        if outcome.collected is not None:
            try:
                with attempt.phase("collect"):
                    attempt.land(landing, outcome.collected)
            finally:
                with contextlib.suppress(EOFError):
                    job.send(None)
