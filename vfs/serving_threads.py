"""The threads that serve one mount: one at a time, and another whenever that one is stuck.

Handing each request to a pool would keep a slow disk from delaying everybody, but the hand-over
costs more than most requests do. So one thread is on duty, and does its own disk reads. If it stays
in one request while others wait, it is relieved: it finishes that request when the disk answers,
and then ends. Two requests overlap only from a relief to that answer.
"""

import contextlib
import os
import select
import threading
import time
from collections.abc import Callable
from typing import Protocol

from spawnfs.base.descriptors import wait_for

STALL_SECONDS = 0.05
"""A request that has taken this long counts as stuck."""
_SPIN_NS = 200_000
_IN_A_BURST = 0.7


class Wait(Protocol):
    def __call__(self, *, poll: bool = True) -> bool:
        """True once there is a request for this thread to read, or False if it must end.

        Without `poll` it does not wait, for a caller that would rather try a read first.
        """


class ServingThreads:
    """Each thread calls `serve`, which answers requests for as long as its `Wait` gives True."""

    def __init__(self, device: int, serve: Callable[[Wait], None]) -> None:
        self._device = device
        self._serve = serve
        self._members: list[_ServingThread] = []
        self.dismissed = False
        self._woken, self._wake = os.pipe()
        self._lock = threading.Lock()

    def watch(self) -> select.poll:
        """Wakes for a request, for the end of the mount, and for `dismiss`."""
        waiting = select.poll()
        for descriptor in (self._device, self._woken):
            waiting.register(descriptor, select.POLLIN)
        return waiting

    def run(self) -> None:
        """Serves until the mount ends or `dismiss` is called, and until every thread is done."""
        poll, request = self.watch().poll, [(self._device, select.POLLIN)]
        try:
            member = self._relieve()
            while poll() == request:
                serving = member.serving
                if wait_for(self._woken, seconds=STALL_SECONDS):
                    break
                if serving and member.serving == serving and poll(0) == request:
                    with contextlib.suppress(RuntimeError):  # No thread can be started.
                        member = self._relieve()
        finally:
            self.dismiss()
            for member in self._members:
                member.thread.join()
            os.close(self._woken)

    def _relieve(self) -> "_ServingThread":
        member = _ServingThread(self, self._serve)
        member.thread.start()
        for each in self._members:
            each.relieved = True
        self._members = [each for each in (*self._members, member) if each.thread.is_alive()]
        return member

    def dismiss(self) -> None:
        with self._lock:
            if not self.dismissed:
                self.dismissed = True
                os.close(self._wake)


class _ServingThread:
    def __init__(self, threads: ServingThreads, serve: Callable[[Wait], None]) -> None:
        self._threads = threads
        self._poll = threads.watch().poll
        self._promptness = 0.0
        """Of the last dozen requests or so, the share that came just after a reply."""
        self.relieved = False
        self.serving = 0
        """When this thread turned to the request that it is in, or 0 between requests."""
        self.thread = threading.Thread(target=self._work, args=[serve], name="fuse", daemon=True)

    def _work(self, serve: Callable[[Wait], None]) -> None:
        try:
            serve(self._wait)
        finally:
            if not self.relieved:
                self._threads.dismiss()

    def _wait(self, *, poll: bool = True) -> bool:
        self.serving = 0
        if self.relieved:
            return False
        self.serving = self._await_request() if poll else time.monotonic_ns()
        return not self._threads.dismissed

    def _await_request(self) -> int:
        # A command that reads cold files sends each request just after the last reply. Sleeping in
        # between lets the processor go idle, and waking it takes longer than most requests do.
        poll, until = self._poll, time.monotonic_ns() + _SPIN_NS
        while self._promptness > _IN_A_BURST and (now := time.monotonic_ns()) < until:
            if poll(0):
                break
            os.sched_yield()  # Never at the cost of a process that has work to do.
        else:
            poll()
            now = time.monotonic_ns()
        self._promptness += ((now < until) - self._promptness) / 12
        return now
