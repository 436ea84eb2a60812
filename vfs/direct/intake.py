"""Reading a mount's requests, and knowing when a command's last writes have been answered.

A `write` waits for its answer. But stores through a shared mapping are sent when it is unmapped,
and on older kernels the process does not wait for those. So a linker can exit, and its spawn be
checked, while the end of its output is still in the kernel's queue.
"""

import contextlib
import os
import select
import threading
import time
from collections.abc import Callable, Iterator
from typing import cast

from spawnfs.vfs.direct import codec

# The queue is first in, first out, and holds one request for each waiting thread and 64 more.
_LONGEST_QUEUE = 4096
_PAUSE_SECONDS = 0.0001


class Intake:
    def __init__(self, device: int) -> None:
        self._device = device
        self._taken = 0
        self._last_write_back = 0
        """The value of `_taken` at that request."""
        self._writing_back: set[int] = set()
        """The threads that have taken such a request, and have yet to answer it."""
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def reader(self) -> Iterator[Callable[[], bytes]]:
        """For one thread, which answers each request before it reads the next."""
        buffer, thread = bytearray(codec.REQUEST_BUFFER), threading.get_ident()
        buffers, view = [buffer], cast("bytes", memoryview(buffer))

        def read() -> bytes:
            with self._lock:
                self._writing_back.discard(thread)
                size = os.readv(self._device, buffers)
                self._taken += 1
                if codec.is_write_back(buffer):
                    self._writing_back.add(thread)
                    self._last_write_back = self._taken
            return view[:size]

        try:
            yield read
        finally:
            self._writing_back.discard(thread)

    def drain(self) -> None:
        """Returns once every write that the kernel had queued has been answered."""
        waiting, began = select.poll(), self._taken
        waiting.register(self._device, select.POLLIN)
        while True:
            with self._lock:
                is_empty = waiting.poll(0) != [(self._device, select.POLLIN)]
                has_moved_on = self._taken - max(began, self._last_write_back) > _LONGEST_QUEUE
                if not self._writing_back and (is_empty or has_moved_on):
                    return
            time.sleep(_PAUSE_SECONDS)
