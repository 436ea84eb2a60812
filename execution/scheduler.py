"""Running a batch's tasks in dependency order, several at once."""

import heapq
import os
import queue
import threading
import time
from collections.abc import Callable, Sequence

from spawnfs.base.cancel import Cancel
from spawnfs.base.stalls import TICK_SECONDS, StalledError, StallTimer
from spawnfs.execution.attempt import Attempt
from spawnfs.execution.planning.plan import Task
from spawnfs.execution.planning.ready_queue import ReadyQueue
from spawnfs.execution.runtime import Runtime
from spawnfs.execution.strategies.strategy import Strategy


class Scheduler:
    """Each job is a thread. The thread that calls `run` reports results, and watches the jobs.

    A job that waits too long, on a disk or on a stopped process, is left behind and replaced. Its
    attempt is cancelled, so whenever it wakes it only cleans up.
    """

    def __init__(
        self, runtime: Runtime, tasks: Sequence[Task], chosen: list[Strategy], echo: Sequence[int]
    ) -> None:
        """`chosen` has each task's strategy."""
        self._runtime = runtime
        self._strategies = chosen
        self.cancel = Cancel()
        self.attempts = [Attempt.first(task, Cancel(), echo) for task in tasks]
        self._queue = ReadyQueue(tasks)
        self._running: dict[int, StallTimer] = {}
        self._unreported = set(range(len(tasks)))
        self._backlog = 0
        """Results that wait to be reported. Each may hold much output, so jobs wait for them."""
        self._jobs = 0
        self._failed = False
        self._batch = os.urandom(8).hex()
        self._changed = threading.Condition()
        self._done: queue.SimpleQueue[int | BaseException | None] = queue.SimpleQueue()

    def run(self, on_done: Callable[[Attempt], None]) -> None:
        try:
            for _ in range(min(self._runtime.jobs, len(self.attempts))):
                self._start_job()
            self._watch(on_done)
        except BaseException:
            self.cancel.set()
            self._watch(None)
            raise
        for index in sorted(self._unreported):
            self.attempts[index].result.error = self._why_skipped(index)
            on_done(self.attempts[index])

    def _start_job(self) -> None:
        threading.Thread(target=self._work, name="job", daemon=True).start()

    def _watch(self, on_done: Callable[[Attempt], None] | None) -> None:
        """Until the jobs have ended. Without `on_done`, all that they report is dropped."""
        next_tick = 0.0
        while True:
            if (now := time.monotonic()) >= next_tick:
                next_tick = now + TICK_SECONDS
                self._check_for_stalls()
            with self._changed:
                if not self._jobs and self._done.empty() and self._is_over():
                    return
            try:
                event = self._done.get(timeout=TICK_SECONDS)
            except queue.Empty:
                continue
            if on_done is None or event is None:
                continue
            if isinstance(event, BaseException):
                raise event
            self._unreported.remove(event)
            on_done(self.attempts[event])
            with self._changed:
                self._backlog -= 1
                if self._backlog >= self._runtime.jobs:
                    self._changed.notify_all()

    def _check_for_stalls(self) -> None:
        with self._changed:
            if self.cancel.is_set():
                self._changed.notify_all()
            for index, limit in list(self._running.items()):
                try:
                    limit.tick(cancelled=self.cancel.is_set())
                except StalledError as error:
                    stalled = self.attempts[index]
                    self.attempts[index] = stalled.abandon(error, cancelled=self.cancel.is_set())
                    self._jobs -= 1
                    self._finished(index)
                    self._start_job()

    def _why_skipped(self, index: int) -> str:
        if (need := self._queue.blocker(index)) is not None:
            return f"it needs {self.attempts[need].task.id!r}, which did not succeed"
        return "cancelled" if self.cancel.is_set() else "an earlier spawn failed"

    def _work(self) -> None:
        with self._changed:
            self._jobs += 1
        while (index := self._next()) is not None:
            attempt = self.attempts[index]
            try:
                with self.cancel.calling(attempt.cancel.set):
                    self._strategies[index].make(attempt)
            except BaseException as error:
                attempt.result.status = "error"
                self._done.put(error)
            with self._changed:
                if self.attempts[index] is not attempt:
                    return
                self._finished(index)
        with self._changed:
            self._jobs -= 1
            self._done.put(None)

    def _is_over(self) -> bool:
        """Whether no further task will start."""
        stopping = self._failed and not self._runtime.options.keep_going
        return stopping or self.cancel.is_set() or not (self._queue.ready or self._running)

    def _next(self) -> int | None:
        with self._changed:
            while not self._is_over():
                if self._queue.ready and self._backlog <= self._runtime.jobs:
                    index = heapq.heappop(self._queue.ready)
                    task = self.attempts[index].task
                    task.layout.inputs.batch = self._batch
                    self._running[index] = StallTimer(task.spawn.timeout)
                    self._running[index].adopt()
                    return index
                self._changed.wait()
        return None

    def _finished(self, index: int) -> None:
        del self._running[index]
        if self.attempts[index].result.status == "ok":
            self._queue.succeeded(index)
        else:
            self._failed = True
        self._backlog += 1
        self._done.put(index)
        self._changed.notify_all()
