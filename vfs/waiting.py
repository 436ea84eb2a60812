"""Waiting for the kernel's next request."""

import os
import select
import time

_SPIN_NS = 200_000


class RequestWaiter:
    """Stays awake for a moment while requests come close together.

    A command that reads cold files sends each request just after the last reply. Sleeping in
    between lets the processor go idle, and waking it takes longer than most requests do.
    """

    def __init__(self, device: int) -> None:
        self._waiting = select.poll()
        self._waiting.register(device, select.POLLIN)
        self._in_a_burst = False

    def wait(self, milliseconds: int | None = None) -> bool:
        """Whether a request came, or the mount ended, in that time."""
        poll, until = self._waiting.poll, time.monotonic_ns() + _SPIN_NS
        while self._in_a_burst and time.monotonic_ns() < until:
            if poll(0):
                return True
            os.sched_yield()  # Never at the cost of a process that has work to do.
        ready = poll(milliseconds)
        self._in_a_burst = time.monotonic_ns() < until + _SPIN_NS
        return bool(ready)
