"""The functions behind `spawnfs.__all__`."""

import contextlib
import functools
import os
import threading
from collections.abc import AsyncIterator, Callable, Iterable
from pathlib import Path

from spawnfs.base.cancel import Cancel
from spawnfs.base.errors import SpawnfsError as SpawnfsError
from spawnfs.base.paths import AnyPath
from spawnfs.daemon.control import create_view as create_view
from spawnfs.daemon.control import daemon_status as daemon_status
from spawnfs.daemon.control import destroy_view as destroy_view
from spawnfs.daemon.control import list_views as list_views
from spawnfs.daemon.control import start_daemon as start_daemon
from spawnfs.daemon.control import stop_daemon as stop_daemon
from spawnfs.daemon.control import view as view
from spawnfs.execution.executor import Executor
from spawnfs.execution.handle import Handle as Handle
from spawnfs.execution.planning.plan import plan
from spawnfs.execution.session import Session as Session
from spawnfs.execution.spawns.options import Options as Options
from spawnfs.execution.spawns.result import Audit as Audit
from spawnfs.execution.spawns.result import Result as Result
from spawnfs.execution.spawns.spawn import Batch as Batch
from spawnfs.execution.spawns.spawn import Inputs
from spawnfs.execution.spawns.spawn import Spawn as Spawn
from spawnfs.execution.spawns.spawn_file import load as load

Spawns = Batch | Spawn | Iterable[Spawn]
OnResult = Callable[[Result], None] | None


def run(
    spawns: Spawns, options: Options | None = None, *, on_result: OnResult = None
) -> list[Result]:
    """Runs the spawns, and returns their results in the same order once all is cleaned up.

    A spawn that fails is a result. Bad input, or a stager or backend that cannot work, raises
    SpawnfsError before anything runs. `on_result` is called as each spawn ends.

    Each call sets up its sandboxes anew, which costs little over a whole batch. A program that
    finds its spawns one at a time can pay that once, with a `Session`.
    """
    return _run(spawns, options, on_result, Cancel())


def _run(
    spawns: Spawns, options: Options | None, on_result: OnResult, cancel: Cancel
) -> list[Result]:
    options = options or Options()
    if not isinstance(spawns, Batch):
        spawns = Batch([spawns] if isinstance(spawns, Spawn | str | os.PathLike) else list(spawns))
    report = on_result or (lambda _: None)
    tasks = plan(spawns, options.execroot)
    with Executor(options) as executor:
        attempts = executor.run(tasks, cancel, lambda attempt: report(attempt.result))
    return [attempt.result for attempt in attempts]


async def run_async(
    spawns: Spawns, options: Options | None = None, *, on_result: OnResult = None
) -> list[Result]:
    """`run` for trio. Cancelling it kills the commands and waits for the clean-up."""
    import trio

    cancel, finished = Cancel(), threading.Event()
    token = trio.lowlevel.current_trio_token()
    first = threading.Lock()

    def report(result: Result) -> None:
        if on_result is not None and not cancel.is_set():
            trio.from_thread.run_sync(on_result, result, trio_token=token)

    def work() -> list[Result]:
        try:
            return _run(spawns, options, report, cancel) if first.acquire(blocking=False) else []
        finally:
            finished.set()

    try:
        return await trio.to_thread.run_sync(work, abandon_on_cancel=True)
    finally:
        cancel.set()
        if not first.acquire(blocking=False) and not finished.is_set():
            with trio.CancelScope(shield=True):
                await trio.to_thread.run_sync(finished.wait)


@contextlib.asynccontextmanager
async def view_async(
    inputs: Inputs, *, execroot: AnyPath = ".", home: AnyPath | None = None
) -> AsyncIterator[Path]:
    """`view` for trio."""
    import trio

    stack = contextlib.ExitStack()
    try:
        enter = functools.partial(stack.enter_context, view(inputs, execroot=execroot, home=home))
        yield await trio.to_thread.run_sync(enter)
    finally:
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(stack.close)
