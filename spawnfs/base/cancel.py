"""Stopping work that another thread is doing."""

import contextlib
import threading
from collections.abc import Callable, Iterator


class CancelledError(Exception):
    pass


class Cancel:
    def __init__(self) -> None:
        self._event = threading.Event()
        self._callbacks: list[Callable[[], object]] = []
        self._lock = threading.RLock()

    def set(self) -> None:
        with self._lock:
            if not self._event.is_set():
                self._event.set()
                for callback in list(self._callbacks):
                    callback()

    def is_set(self) -> bool:
        return self._event.is_set()

    def check(self) -> None:
        if self._event.is_set():
            raise CancelledError

    def sleep(self, seconds: float) -> None:
        self._event.wait(seconds)
        self.check()

    @contextlib.contextmanager
    def calling(self, callback: Callable[[], object]) -> Iterator[None]:
        """Calls `callback`, which must not block, on cancellation during the block; never after."""
        with self._lock:
            if self._event.is_set():
                callback()
            self._callbacks.append(callback)
        try:
            yield
        finally:
            with self._lock:
                self._callbacks.remove(callback)
