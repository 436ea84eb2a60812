"""Starting a command under Landlock or seccomp, while the launcher itself stays free.

Both hold for one thread and what it starts, so each such command has a thread for its parent.
"""

from __future__ import annotations

import _thread
import os
import select
import time

from spawnfs.execution.launcher.program import landlock, processes, seccomp
from spawnfs.execution.launcher.protocol import StepError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from spawnfs.execution.launcher.protocol import Run

_MOMENT, _GLANCE = 1e-5, 1e-3


def _held() -> _thread.LockType:
    lock = _thread.allocate_lock()
    lock.acquire()
    return lock


class _Thread:
    def __init__(self, work: Callable[[], None]) -> None:
        self._id, self._done = 0, _held()
        _thread.start_new_thread(self._live, (work,))

    def _live(self, work: Callable[[], None]) -> None:
        self._id = _thread.get_native_id()
        try:
            work()
        finally:
            self._done.release()

    def join(self) -> None:
        """Until the kernel has done with it too: only a lone thread can change namespaces."""
        self._done.acquire()
        try:
            while os.getpgid(self._id) >= 0:
                time.sleep(_MOMENT)
        except ProcessLookupError:
            pass


class RestrictedThread:
    """For one command. Its parent lasts until `release`, since it may ask to die with that."""

    def __init__(self, run: Run, kinds: int) -> None:
        """`kinds` of call are held up on `listener`."""
        self._run = run
        self._kinds = kinds
        self.listener = -1
        self._started, self._released = _held(), _held()
        self._outcome: int | BaseException = 0
        self._parent: _Thread | None = None

    def start(self, descriptors: list[int], answer: Callable[[int], None]) -> int:
        """As `processes.start`. The `execve` that starts it may itself need an `answer`."""
        self._parent = _Thread(lambda: self._be_parent(descriptors))
        while not self._started.acquire(timeout=_GLANCE):
            if self.listener >= 0 and select.select([self.listener], [], [], 0)[0]:
                answer(self.listener)
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        return self._outcome

    def _be_parent(self, descriptors: list[int]) -> None:
        try:
            self._restrict(descriptors)
            self._outcome = processes.start(self._run, descriptors)
        except BaseException as error:
            self._outcome = error
        self._started.release()
        self._released.acquire()

    def _restrict(self, descriptors: list[int]) -> None:
        step = "landlock"
        try:
            if rules := self._run["rules"]:
                landlock.restrict(rules, descriptors[1:])
            step = "seccomp"
            local, network = self._run["local_sockets"], self._run["network_sockets"]
            if not (local and network):
                seccomp.limit_sockets(local=local, network=network)
            step = "listen"
            if self._kinds:
                self.listener = seccomp.hold_up(self._kinds)
        except OSError as error:
            raise StepError(step, error.errno) from None

    def release(self) -> None:
        """Call once the command and all that it started have gone."""
        self._released.release()
        if self._parent:
            self._parent.join()
        if self.listener >= 0:
            os.close(self.listener)
