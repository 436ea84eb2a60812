"""What runs tasks: a runtime, with the strategies that use it."""

import contextlib
from collections.abc import Callable, Sequence
from typing import TypeVar

from spawnfs.base.cancel import Cancel
from spawnfs.base.errors import SpawnfsError, describe
from spawnfs.base.paths import AnyPath
from spawnfs.base.stalls import BackgroundCall, StalledError, StallTimer
from spawnfs.execution.attempt import Attempt
from spawnfs.execution.launcher.transcript import Echo
from spawnfs.execution.planning.plan import Task, batch_timer, plan_here
from spawnfs.execution.runtime import Runtime, log_warning
from spawnfs.execution.spawns.options import Options
from spawnfs.execution.spawns.spawn import Batch, Spawn
from spawnfs.execution.strategies.selection import Strategies
from spawnfs.execution.strategies.strategy import Strategy
from spawnfs.staging.outputs.collect import Collected

_T = TypeVar("_T")
_WARM_LAUNCHERS = 2


class Executor(contextlib.AbstractContextManager["Executor"]):
    """Any number of threads may call `run`. Leaving the `with` block finishes all clean-up."""

    def __init__(self, options: Options, warn: Callable[[str], None] = log_warning) -> None:
        with contextlib.ExitStack() as stack:
            try:
                self.runtime = stack.enter_context(Runtime(options, warn))
            except OSError as error:
                raise SpawnfsError(describe(error)) from error
            self.strategies = stack.enter_context(contextlib.closing(Strategies(self.runtime)))
            self.close = stack.pop_all().close

    def run(
        self,
        tasks: Sequence[Task],
        cancel: Cancel | None = None,
        on_done: Callable[[Attempt], None] = lambda _: None,
        echo: Sequence[int] = (),
        delegate: Callable[[Strategy], Strategy] | None = None,
    ) -> list[Attempt]:
        """One attempt for each task, in order. `on_done` is called on this thread as each ends.

        Strategies are chosen and tried first, so what cannot work is raised before anything runs.
        `delegate` may put another in the place of each.
        """
        from spawnfs.execution.scheduler import Scheduler

        cancel, runtime = cancel or Cancel(), self.runtime
        runtime.launchers.warm_up(min(runtime.jobs, len(tasks), 1 if delegate else _WARM_LAUNCHERS))
        chosen = self._select(tasks, cancel)
        scheduler = Scheduler(
            runtime, tasks, [*map(delegate, chosen)] if delegate else chosen, echo
        )
        with cancel.calling(scheduler.cancel.set):
            scheduler.run(on_done)
        return scheduler.attempts

    def _select(self, tasks: Sequence[Task], cancel: Cancel) -> list[Strategy]:
        limit = batch_timer(task.spawn for task in tasks)
        return _wait_for(
            BackgroundCall(lambda: list(map(self.strategies.select, tasks)), limit), cancel
        )

    def run_one(
        self, spawn: Spawn, execroot: AnyPath, cancel: Cancel, echo: Sequence[int] = ()
    ) -> Attempt:
        """Plans it too, all on one thread: each further one would cost a tenth of a small spawn."""
        timer = batch_timer([spawn])
        return self.run_alone(lambda: plan_here(Batch([spawn]), execroot)[0], timer, cancel, echo)

    def run_alone(
        self, get_task: Callable[[], Task], timer: StallTimer, cancel: Cancel, echo: Echo,
        hand_over: Callable[[Attempt, Collected], None] | None = None,
    ) -> Attempt:  # fmt: skip
        """With no scheduler. The calling thread only watches for a stall."""
        own, begun = Cancel(), list[Attempt]()

        def work() -> Attempt:
            strategy = self.strategies.select(task := get_task())
            begun.append(attempt := Attempt.first(task, own, echo))
            attempt.hand_over = hand_over
            strategy.make(attempt)
            return attempt

        with cancel.calling(own.set):
            try:
                return _wait_for(BackgroundCall(work, timer), own)
            except StalledError as error:
                if not begun:
                    own.set()
                    raise
                return begun[0].abandon(error, cancelled=own.is_set())

    def __exit__(self, *_: object) -> None:
        self.close()


def _wait_for(call: BackgroundCall[_T], cancel: Cancel) -> _T:
    try:
        return call.result(cancel.is_set)
    except BaseException as error:
        if not isinstance(error, Exception):  # A signal. There may be a sandbox to clear away.
            cancel.set()
            with contextlib.suppress(Exception):
                call.result(cancel.is_set)
        raise
