"""Bounding waits that have no deadline of their own: on a disk, or on a process that is stopped.

No timeout can be put on `read` or `stat`. So such work runs on a thread that can be left behind,
while another thread ticks its `StallTimer`. Only time in which this process does nothing counts,
so staging a million links is no wait, however short the spawn's timeout.
"""

import contextlib
import contextvars
import math
import threading
import time
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from spawnfs.base.errors import SpawnfsError

_T = TypeVar("_T")
TICK_SECONDS = 0.25
# A busy machine can keep any process waiting for a moment, which is not yet a stall.
_SHORTEST, _HURRIED = 5, 3


class StalledError(SpawnfsError):
    pass


class StallTimer:
    """How much longer one piece of work may wait. Without a timeout, only cancelling ends it."""

    def __init__(self, timeout: float | None = None) -> None:
        self.seconds = max(timeout, _SHORTEST) if timeout else math.inf
        self._hurried = False
        self._spent = 0.0
        self._at = (time.monotonic(), time.process_time())
        self.awaited = "a disk"
        self.extra = 0.0
        self.excuses = 0

    def adopt(self) -> None:
        """Makes this the timer of the calling thread."""
        _current.set(self)

    def renew(self) -> None:
        self._spent = 0

    def tick(self, *, cancelled: bool = False) -> None:
        """Call at least once a tick. Raises StalledError once it has run out."""
        if cancelled and not self._hurried:  # The work has only to clean up.
            self._hurried, self._spent = True, 0
        (wall, cpu), self._at = self._at, (time.monotonic(), time.process_time())
        # A longer gap means that this process was itself stopped, as by Ctrl-Z.
        idle = min(self._at[0] - wall, 2 * TICK_SECONDS) - (self._at[1] - cpu)
        self._spent = 0 if self.excuses else self._spent + max(0, idle)
        limit = _HURRIED if self._hurried else self.seconds + self.extra
        if self._spent > limit:
            raise StalledError(f"gave up after waiting {limit:.0f} s for {self.awaited}")


_current: contextvars.ContextVar[StallTimer | None] = contextvars.ContextVar("timer", default=None)


def current() -> StallTimer:
    """That of the calling thread. If nobody watches this thread, one that never runs out."""
    return _current.get() or StallTimer()


class awaiting:
    """One exchange with another process, which gets the whole timeout, and `extra` seconds more."""

    def __init__(self, whom: str, extra: float = 0) -> None:
        self._timer = timer = current()
        self._before, timer.awaited, timer.extra = timer.awaited, whom, extra

    def __enter__(self) -> None:
        self._timer.renew()

    def __exit__(self, *_: object) -> None:
        self._timer.awaited, self._timer.extra = self._before, 0
        self._timer.renew()


@contextlib.contextmanager
def excused() -> Iterator[None]:
    """A wait that keeps to the timeout, and to cancellation, by itself."""
    timer = current()
    timer.excuses += 1
    timer.renew()
    try:
        yield
    finally:
        timer.excuses -= 1


class BackgroundCall(Generic[_T]):
    """Runs `work` on a thread that can be left behind, and that does not keep the process alive."""

    def __init__(
        self, work: Callable[[], _T], timer: StallTimer, ended: threading.Event | None = None
    ) -> None:
        """`ended` is set at the end. Several calls may share one."""
        self.timer = timer
        self._ended = ended or threading.Event()
        self._results: list[_T] = []
        self._errors: list[BaseException] = []
        threading.Thread(target=self._run, args=[work], daemon=True).start()

    def _run(self, work: Callable[[], _T]) -> None:
        self.timer.adopt()
        try:
            self._results.append(work())
        except BaseException as error:
            self._errors.append(error)
        self._ended.set()

    def is_done(self) -> bool:
        return bool(self._results or self._errors)

    def result(self, cancelled: Callable[[], bool] = lambda: False) -> _T:
        """Or StalledError. Unlike a wait on a disk, this one ends at any signal."""
        while not (self.is_done() or self._ended.wait(TICK_SECONDS)):
            self.timer.tick(cancelled=cancelled())
        if self._errors:
            raise self._errors[0]
        return self._results[0]
