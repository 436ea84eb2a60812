"""`spawnfs.Session`: running spawns one at a time, as a build tool finds them ready."""

import contextlib
import os
import threading

from spawnfs.base.cancel import Cancel
from spawnfs.base.errors import SpawnfsError
from spawnfs.execution.executor import Executor
from spawnfs.execution.spawns.options import Options
from spawnfs.execution.spawns.result import Result
from spawnfs.execution.spawns.spawn import Spawn


class Session(contextlib.AbstractContextManager["Session"]):
    """Keeps its probes, launchers and connections from one spawn to the next.

    Leaving the `with` block waits for the spawns that still run. If an exception ends the block,
    they are killed first.
    """

    def __init__(self, options: Options | None = None) -> None:
        options = options or Options()
        self._execroot = os.path.abspath(options.execroot)
        self._jobs = options.jobs
        self._executor = Executor(options)
        self._cancel = Cancel()
        self._running = 0
        self._closed = False
        self._changed = threading.Condition()

    def run(self, spawn: Spawn) -> Result:
        """Returns once the outputs have landed. Any number of threads may call it.

        With `jobs` in the options, only that many spawns run at once, and other callers wait.
        """
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._running != self._jobs)
            if self._closed:
                raise SpawnfsError("the session is closed")
            self._running += 1
        try:
            result = self._executor.run_one(spawn, self._execroot, self._cancel).result
            self._executor.runtime.area.landings.ledger.let_time_pass()
            return result
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()

    def close(self) -> None:
        """Waits for the spawns that still run, and finishes all clean-up."""
        try:
            self._wait()
        except BaseException:  # Ctrl-C, most likely.
            self._cancel.set()
            self._wait()
            raise
        finally:
            self._executor.close()

    def _wait(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._running)

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is not None:
            self._cancel.set()
        self.close()
