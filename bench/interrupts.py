"""Holding Ctrl-C back until a safe point.

A run starts and stops dozens of daemons and mounts. An exception raised wherever a signal happens
to land could cut one of those clean-ups short, or be lost in a finaliser.
"""

import contextlib
import signal
import threading
from collections.abc import Iterator

from spawnfs.base.cancel import Cancel

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# Global, as signal handlers are.
_cancel = Cancel()


def current() -> Cancel:
    """Set once a signal is waiting."""
    return _cancel


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """The first signal sets `current()`, and is delivered after the block. A second is not held."""
    global _cancel
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handlers = {n: h for n in _SIGNALS if (h := signal.getsignal(n)) not in (None, signal.SIG_IGN)}
    caught = []

    def restore() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def hold(number: int, _frame: object) -> None:
        caught.append(number)
        restore()
        # On a thread, since the interrupted code may hold the lock that this takes.
        threading.Thread(target=_cancel.set).start()

    for number in handlers:
        signal.signal(number, hold)
    try:
        yield
    finally:
        restore()
        if caught:
            _cancel = Cancel()
            signal.raise_signal(caught[0])
