"""A job process: it runs the tasks that the client names, as far as their collected outputs."""

import contextlib
import signal
import threading
from collections.abc import Sequence

from spawnfs.base import stalls
from spawnfs.base.cancel import Cancel
from spawnfs.base.errors import SpawnfsError, describe
from spawnfs.execution.attempt import Attempt
from spawnfs.execution.executor import Executor
from spawnfs.execution.jobs.channel import Channel, Order, Outcome
from spawnfs.execution.launcher.time_report import TimeReport
from spawnfs.execution.planning.plan import Task, batch_timer
from spawnfs.execution.spawns.options import Options
from spawnfs.execution.spawns.result import Result
from spawnfs.staging.outputs.collect import Collected


def serve(
    options: Options, tasks: Sequence[Task], control: Channel, jobs: Sequence[Channel]
) -> None:
    """The end of `control` cancels all. It returns once each of `jobs` has ended too."""
    # The client decides what Ctrl-C means.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    warnings: list[str] = []
    try:
        with Executor(options, warnings.append) as executor:
            _work_until_told(executor, tasks, control, jobs)
    except SpawnfsError as error:
        warnings.append(f"a job process could not start: {error}")
    TimeReport("job process").write()
    with contextlib.suppress(EOFError):
        control.send(warnings)


def _work_until_told(
    executor: Executor, tasks: Sequence[Task], control: Channel, jobs: Sequence[Channel]
) -> None:
    cancel = Cancel()
    threads = [threading.Thread(target=_work, args=[executor, tasks, j, cancel]) for j in jobs]
    for thread in threads:
        thread.start()
    with contextlib.suppress(EOFError):
        control.receive()
    cancel.set()
    for thread in threads:
        thread.join()


def _work(executor: Executor, tasks: Sequence[Task], job: Channel, cancel: Cancel) -> None:
    with contextlib.closing(job), contextlib.suppress(EOFError):
        while True:
            order: Order = job.receive()
            tasks[order.task].layout.inputs.batch = order.batch
            _run(executor, tasks[order.task], job, cancel)


def _run(executor: Executor, task: Task, job: Channel, cancel: Cancel) -> None:
    unanswered = threading.Lock()

    def answer(attempt: Attempt, collected: Collected | None = None) -> None:
        """Only once. A thread that was left behind may wake at any time, and must keep quiet."""
        if unanswered.acquire(blocking=False):
            warnings = executor.runtime.warnings()
            outcome = Outcome(attempt.result, attempt.spans, attempt.caveats, warnings, collected)
            with stalls.excused(), contextlib.suppress(EOFError):
                job.send(outcome)
                if collected is not None:
                    job.receive()

    try:
        attempt = executor.run_alone(lambda: task, batch_timer([task.spawn]), cancel, (), answer)
    except (SpawnfsError, OSError) as error:
        attempt = Attempt(task, Result(task.id, "error", error=describe(error)))
    answer(attempt)
