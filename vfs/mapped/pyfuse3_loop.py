"""Lets pyfuse3 take a stream of requests without a turn of trio's scheduler for each.

Those turns cost more than most requests do, and buy nothing: one task serves the mount, on a thread
of its own. pyfuse3 reaches trio through a module attribute, which its own asyncio support replaces
in the same way.
"""

import contextlib
import types
from typing import Any

import pyfuse3
import trio

from spawnfs.vfs.waiting import RequestWaiter

_LINGER_MS = 20


class _Except(types.SimpleNamespace):
    """A module, but for the attributes given."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self.module, name)


def serve_without_yielding(device: int) -> None:
    """trio gets a turn, and so can end the loop, whenever the mount has been quiet for a moment."""
    waiter = RequestWaiter(device)

    async def wait_readable(descriptor: int) -> None:
        if not waiter.wait(_LINGER_MS):
            await trio.lowlevel.wait_readable(descriptor)

    lowlevel = _Except(module=trio.lowlevel, wait_readable=wait_readable)
    vars(pyfuse3)["trio"] = _Except(module=trio, lowlevel=lowlevel, Lock=contextlib.nullcontext)
