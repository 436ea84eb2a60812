"""Runs pyfuse3's loop on the threads of a crew, without a turn of trio's scheduler per request.

Those turns cost more than most requests do, and buy nothing: each thread has one task. pyfuse3
reaches trio through a module attribute, which its own asyncio support replaces in the same way.
"""

import contextlib
import threading
import types
from typing import Any

import pyfuse3
import trio

from spawnfs.vfs.crew import Wait

# pyfuse3 ends a task that sees more than this many others waiting, and a crew's spare threads wait.
_IDLE_TASKS = 1 << 30
_this_thread = threading.local()


class _Except(types.SimpleNamespace):
    """A module, but for the attributes given."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self.module, name)


async def _wait_readable(_descriptor: int) -> None:
    if not _this_thread.wait():
        raise trio.ClosedResourceError


def serve(wait: Wait) -> None:
    """Answers requests on this thread for as long as `wait` says."""
    _this_thread.wait = wait
    lowlevel = _Except(module=trio.lowlevel, wait_readable=_wait_readable)
    vars(pyfuse3)["trio"] = _Except(module=trio, lowlevel=lowlevel, Lock=contextlib.nullcontext)
    again = True
    while again:
        again = False
        try:
            trio.run(pyfuse3.main, _IDLE_TASKS, 1)
        except* (BlockingIOError, FileNotFoundError):
            again = True  # The request was withdrawn, or another thread took it.
