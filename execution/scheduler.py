"""Running a batch's tasks in dependency order, several at once."""

import heapq
import os
import queue
import threading
from collections.abc import Callable, Sequence

from spawnfs.execution.attempt import Attempt
from spawnfs.execution.cancel import Cancel, CancelledError
from spawnfs.execution.plan import Task
from spawnfs.execution.result import Result
from spawnfs.execution.session import Session
from spawnfs.execution.strategies.strategy import Strategy
from spawnfs.vfs.errors import SpawnfsError, describe

_WARM_LAUNCHERS = 2


def run_attempt(strategy: Strategy, attempt: Attempt) -> None:
    """Leaves the outcome in `attempt.result`, whatever it is."""
    result = attempt.result
    try:
        strategy.run(attempt)
    except CancelledError:
        result.status, result.exit_code, result.error = "skipped", None, "cancelled"
    except (SpawnfsError, OSError) as error:
        result.status, result.exit_code, result.error = "error", None, describe(error)


def run_tasks(
    session: Session,
    tasks: Sequence[Task],
    cancel: Cancel | None = None,
    on_done: Callable[[Attempt], None] = lambda _: None,
) -> list[Attempt]:
    """One attempt for each task, in order. `on_done` is called on this thread as each ends.

    Strategies are chosen and tried first, so what cannot work is raised before anything runs.
    """
    session.launchers.warm_up(min(session.jobs, len(tasks), _WARM_LAUNCHERS))
    strategies = [session.strategies.select(task) for task in tasks]
    scheduler = _Scheduler(session, tasks, strategies)
    with (cancel or Cancel()).calling(scheduler.cancel.set):
        scheduler.run(on_done)
    return scheduler.attempts


class _Scheduler:
    def __init__(
        self, session: Session, tasks: Sequence[Task], strategies: Sequence[Strategy]
    ) -> None:
        self._session = session
        self._strategies = strategies
        self.cancel = Cancel()
        self.attempts = [Attempt(task, Result(task.id), self.cancel) for task in tasks]
        self._waiting_on = [len(task.needs) for task in tasks]
        self._needed_by: list[list[int]] = [[] for _ in tasks]
        for index, task in enumerate(tasks):
            self.attempts[index].result.timings["map"] = task.map_seconds
            for need in task.needs:
                self._needed_by[need].append(index)
        self._ready = [index for index, count in enumerate(self._waiting_on) if not count]
        self._running = 0
        self._failed = False
        self._batch = os.urandom(8).hex()
        self._changed = threading.Condition()
        self._done: queue.SimpleQueue[int | BaseException | None] = queue.SimpleQueue()

    def run(self, on_done: Callable[[Attempt], None]) -> None:
        count = min(self._session.jobs, len(self.attempts))
        threads, unreported = [], set(range(len(self.attempts)))
        try:
            for number in range(count):
                threads.append(threading.Thread(target=self._work, name=f"job-{number}"))
                threads[-1].start()
            while count:
                event = self._done.get()
                if isinstance(event, BaseException):
                    raise event
                if event is None:
                    count -= 1
                else:
                    unreported.remove(event)
                    on_done(self.attempts[event])
        except BaseException:
            self.cancel.set()
            raise
        finally:
            for thread in threads:
                if thread.ident is not None:
                    thread.join()
        for index in sorted(unreported):
            self.attempts[index].result.error = self._why_skipped(index)
            on_done(self.attempts[index])

    def _why_skipped(self, index: int) -> str:
        for need in sorted(self.attempts[index].task.needs):
            if self.attempts[need].result.status != "ok":
                return f"it needs {self.attempts[need].task.id!r}, which did not succeed"
        return "cancelled" if self.cancel.is_set() else "an earlier spawn failed"

    def _work(self) -> None:
        try:
            while (index := self._next()) is not None:
                try:
                    run_attempt(self._strategies[index], self.attempts[index])
                finally:
                    self._finished(index)
                self._done.put(index)
        except BaseException as error:
            self._done.put(error)
        self._done.put(None)

    def _next(self) -> int | None:
        with self._changed:
            self._changed.wait_for(lambda: self._ready or not self._running)
            stopping = self._failed and not self._session.options.keep_going
            if not self._ready or stopping or self.cancel.is_set():
                return None
            self._running += 1
            index = heapq.heappop(self._ready)
            self.attempts[index].task.layout.batch = self._batch
            return index

    def _finished(self, index: int) -> None:
        with self._changed:
            self._running -= 1
            if self.attempts[index].task.feeds_a_set:
                self._batch = os.urandom(8).hex()
            if self.attempts[index].result.status != "ok":
                self._failed = True
            else:
                for other in self._needed_by[index]:
                    self._waiting_on[other] -= 1
                    if not self._waiting_on[other]:
                        heapq.heappush(self._ready, other)
            self._changed.notify_all()
