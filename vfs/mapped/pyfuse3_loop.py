"""Runs pyfuse3's loop on `ServingThreads`, in place of trio.

A turn of trio's scheduler costs more than most requests do, and a handler that waits for a disk
would stop all its tasks. So each thread drives one pyfuse3 task itself. pyfuse3 is not safe for
threads: it crashes if one request starts while another's handler is on the stack. It does allow
tasks to interleave wherever they `await`. So one thread at a time runs pyfuse3's code, and all that
can block is awaited with `outside`, which runs it on the same thread while the task is suspended.

pyfuse3 reaches trio through a module attribute, which its own asyncio support replaces too. What
it uses of trio is no promise of its, so pyproject.toml allows only the series that we have run.
"""

import contextlib
import functools
import threading
import types
from collections.abc import Awaitable, Callable, Generator
from typing import Any, Self, TypeVar

import pyfuse3

from spawnfs.vfs.serving_threads import Wait

_T = TypeVar("_T")
# pyfuse3 ends a task that sees more than this many others waiting, but ending one is up to us.
_IDLE_TASKS = 1 << 30
_inside = threading.Lock()
_this_thread = threading.local()


@types.coroutine
def outside(call: Callable[[], _T]) -> Generator[Callable[[], _T], _T, _T]:
    return (yield call)


class _DismissedError(Exception):
    pass


async def _wait_readable(_descriptor: int) -> None:
    if not await outside(_this_thread.wait):
        raise _DismissedError


class _NurseryOfOne:
    async def __aenter__(self) -> Self:
        return self

    def start_soon(self, task: Callable[..., Awaitable[None]], *arguments: Any, name: str) -> None:
        """Only the first is ever run."""
        self._task = functools.partial(task, *arguments)

    async def __aexit__(self, *_: object) -> None:
        await self._task()


_TRIO = types.SimpleNamespace(
    open_nursery=_NurseryOfOne,
    Lock=contextlib.nullcontext,
    ClosedResourceError=_DismissedError,
    lowlevel=types.SimpleNamespace(
        wait_readable=_wait_readable,
        current_trio_token=lambda: None,
        current_task=threading.current_thread,
    ),
)


def serve(wait: Wait) -> None:
    """Answers requests on this thread for as long as `wait` says."""
    _this_thread.wait = wait
    vars(pyfuse3)["trio"] = _TRIO
    while True:
        # The request was withdrawn, or another thread took it.
        with contextlib.suppress(BlockingIOError, FileNotFoundError):
            return _drive(pyfuse3.main(_IDLE_TASKS, 1))


def _drive(task: Any) -> None:
    resume, value = task.send, None
    while True:
        with _inside:
            try:
                call = resume(value)
            except StopIteration:
                return
        try:
            resume, value = task.send, call()
        except Exception as error:
            resume, value = task.throw, error
