"""What runs tasks: a runtime, with the strategies that use it."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Self

from spawnfs.base import patience
from spawnfs.base.cancel import Cancel
from spawnfs.base.errors import SpawnfsError, describe
from spawnfs.execution.attempt import Attempt
from spawnfs.execution.options import Options
from spawnfs.execution.plan import Task, batch_patience
from spawnfs.execution.runtime import Runtime, log_warning
from spawnfs.execution.scheduler import Scheduler
from spawnfs.execution.strategies.selection import Strategies
from spawnfs.execution.strategies.strategy import Strategy

_WARM_LAUNCHERS = 2


class Executor:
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
    ) -> list[Attempt]:
        """One attempt for each task, in order. `on_done` is called on this thread as each ends.

        Strategies are chosen and tried first, so what cannot work is raised before anything runs.
        """
        cancel, runtime = cancel or Cancel(), self.runtime
        runtime.launchers.warm_up(min(runtime.jobs, len(tasks), _WARM_LAUNCHERS))
        scheduler = Scheduler(runtime, tasks, self._select(tasks, cancel), echo)
        with cancel.calling(scheduler.cancel.set):
            scheduler.run(on_done)
        return scheduler.attempts

    def _select(self, tasks: Sequence[Task], cancel: Cancel) -> list[Strategy]:
        limit = batch_patience(task.spawn.timeout for task in tasks)
        selecting = patience.Errand(lambda: list(map(self.strategies.select, tasks)), limit)
        try:
            return selecting.result(cancel.is_set)
        except BaseException as error:
            if not isinstance(error, Exception):  # A signal. The trial has a sandbox to clear away.
                with contextlib.suppress(Exception):
                    selecting.result(lambda: True)
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
