"""One spawn of a session, from the call that gives it until its result, and waiting for that."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator

from spawnfs.base.cancel import Cancel
from spawnfs.base.errors import within
from spawnfs.execution.launcher.transcript import Transcript
from spawnfs.execution.planning.plan import require_spawn, result_id
from spawnfs.execution.spawns.result import Result
from spawnfs.execution.spawns.spawn import Spawn
from spawnfs.execution.spawns.spawn_file import spawn_label, strings
from spawnfs.vfs.manifest import text


class Submission:
    """Any number of threads and trio tasks may wait on one."""

    def __init__(self, spawn: Spawn) -> None:
        """Checks only what a spawn needs to wait for its turn. Planning checks the rest."""
        require_spawn(spawn)
        with within(spawn_label(spawn.id, 0)):
            self.id = None if spawn.id is None else text(spawn.id, "'id'")
            self.after = strings(spawn.after, "after")
            self.input_sets = strings(spawn.input_sets, "input_sets")
        self.name = result_id(self.id, 0)
        self.cancel = Cancel()
        self.transcript = Transcript(self._wake_all)
        self._outcome: Result | BaseException | None = None
        self._has_turn = False
        self._waiters: dict[Callable[[], None], Callable[[], bool]] = {}
        """What wakes each, and the condition that it waits for."""
        self._lock = threading.RLock()

    def give_turn(self) -> None:
        self._has_turn = True
        self._wake_all()

    def wait_for_turn(self) -> bool:
        """False if it ended without one."""
        self.wait(lambda: self._has_turn or self.has_ended())
        return self._has_turn

    def skipped(self, why: str = "cancelled") -> Result:
        return Result(self.name, "skipped", error=why)

    def end(self, outcome: Result | BaseException) -> None:
        """A command that was killed has in its result what it had printed, as readers have."""
        if isinstance(outcome, Result):
            whole = (outcome.stdout, outcome.stderr)
            outcome.stdout, outcome.stderr = self.transcript.finish(whole)
        self._outcome = outcome
        self._wake_all()

    def has_ended(self) -> bool:
        return self._outcome is not None

    def result(self) -> Result:
        """Once it has ended. Raises what kept it from having one."""
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        assert self._outcome is not None
        return self._outcome

    def wait(self, condition: Callable[[], bool], timeout: float | None = None) -> None:
        """Until `condition`, which is asked again at each piece of news, or raises TimeoutError."""
        if condition():
            return
        met = threading.Event()
        with self._calling(met.set, condition):
            if not met.wait(timeout):
                raise TimeoutError(f"spawn {self.name!r} has not ended after {timeout:g} s")

    async def wait_async(self, condition: Callable[[], bool]) -> None:
        """It takes no thread, so trio's limit on those does not bound how many tasks wait."""
        import trio

        met, token = trio.Event(), trio.lowlevel.current_trio_token()
        with self._calling(functools.partial(token.run_sync_soon, met.set), condition):
            await met.wait()

    @contextlib.contextmanager
    def _calling(self, wake: Callable[[], None], condition: Callable[[], bool]) -> Iterator[None]:
        """Calls `wake` once, if `condition` comes true during the block; never after."""
        try:
            with self._lock:
                if condition():
                    wake()
                else:
                    self._waiters[wake] = condition
            yield
        finally:
            with self._lock:
                self._waiters.pop(wake, None)

    def _wake_all(self) -> None:
        with self._lock:
            for wake, condition in self._waiters.copy().items():
                if condition():
                    del self._waiters[wake]
                    wake()
