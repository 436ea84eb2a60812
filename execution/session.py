"""`spawnfs.Session`: running spawns one at a time, as a build tool finds them ready."""

import contextlib
import dataclasses
import os
import threading
from collections.abc import Mapping
from typing import Any, Self

from spawnfs.base.stalls import StalledError
from spawnfs.base.umask import current_umask
from spawnfs.execution.executor import Executor
from spawnfs.execution.handle import Handle
from spawnfs.execution.planning.defined_sets import DefinedSets
from spawnfs.execution.planning.plan import Task, batch_timer, plan_here
from spawnfs.execution.spawns.options import Options
from spawnfs.execution.spawns.result import Result
from spawnfs.execution.spawns.spawn import Batch, Inputs, Spawn
from spawnfs.execution.submission import Submission
from spawnfs.execution.turns import Turns
from spawnfs.staging.arrange import named_sets


class Session(contextlib.AbstractContextManager["Session"]):
    """Keeps its probes, launchers, connections and input sets from one spawn to the next.

    Any number of threads and trio tasks may share one. All of their spawns run at once, unless the
    options give `jobs`. A session does not look for dependencies in paths: a spawn waits only for
    the ids in its `after`, each of which means the latest earlier spawn with that id. If the daemon
    is stopped or killed between two spawns, the next one starts another.

    Leaving the `with` or `async with` block waits for the spawns that have not ended. If an
    exception ends the block, they are cancelled first.
    """

    def __init__(self, options: Options | None = None) -> None:
        options = options or Options()
        self._execroot = os.path.abspath(options.execroot)
        self._executor = Executor(options)
        self._turns = Turns(options.jobs)
        self._sets = DefinedSets(self._executor.runtime.area.off_limits)

    def define_input_set(self, name: str, inputs: Inputs) -> None:
        """Lets later spawns have `name` in their `input_sets`. A name can be defined only once.

        The declaration is fixed, but the files may change: each spawn sees them as they are when
        it begins. Nothing is read of them until a spawn names the set.
        """
        self._sets.define(name, inputs, os.path.realpath(self._execroot))

    def run(self, spawn: Spawn) -> Result:
        """Returns once the outputs have landed. It is `start` and `result`, less one thread."""
        submission = Submission(spawn)
        try:
            self._turns.add(submission, submission.give_turn)
            if submission.wait_for_turn():
                self._perform(spawn, submission)
        except BaseException as error:  # Ctrl-C, most likely. The spawn must give up its place.
            self._turns.end(submission, error)
            raise
        return submission.result()

    async def run_async(self, spawn: Spawn) -> Result:
        """`run` for trio. Cancelling it cancels the spawn, and waits for the clean-up."""
        import trio

        await trio.lowlevel.checkpoint_if_cancelled()
        handle = self.start(spawn)
        try:
            return await handle.result_async()
        except BaseException:
            handle.cancel()
            with trio.CancelScope(shield=True), contextlib.suppress(Exception):
                await handle.result_async()
            raise

    def start(self, spawn: Spawn) -> Handle:
        """Returns at once, so trio code may call it too.

        An unknown name in `after` or `input_sets` raises here. The rest is checked at the spawn's
        turn, and what is wrong with that is raised by the handle's `result`.
        """
        submission = Submission(spawn)
        named_sets(self._sets.by_name, submission.input_sets)
        # The caller may change its lists, or its umask, before the spawn's turn comes.
        own = Spawn(
            **{each.name: _copy(getattr(spawn, each.name)) for each in dataclasses.fields(Spawn)}
        )
        work = (own, submission, current_umask())
        thread = threading.Thread(target=self._perform, args=work, name="spawn", daemon=True)
        self._turns.add(submission, thread.start)
        return Handle(submission, self._turns)

    def _perform(self, spawn: Spawn, submission: Submission, umask: int | None = None) -> None:
        def get_task() -> Task:
            alone = dataclasses.replace(spawn, after=()) if spawn.after else spawn
            (task,) = plan_here(Batch([alone]), self._execroot, self._sets)
            if umask is not None:
                task.layout.umask = umask
            return task

        outcome: Result | BaseException
        try:
            outcome = self._executor.run_alone(
                get_task, batch_timer([spawn]), submission.cancel, submission.transcript
            ).result
            self._executor.runtime.area.landings.ledger.let_time_pass()
        except StalledError as error:  # Planning waits for a disk, and has been left behind.
            outcome = submission.skipped() if submission.cancel.is_set() else error
        except BaseException as error:
            outcome = error
        self._turns.end(submission, outcome)

    def close(self) -> None:
        """Waits for the spawns that have not ended, and finishes all clean-up."""
        try:
            self._wait()
        except BaseException:  # Ctrl-C, most likely.
            self._turns.cancel_all()
            self._wait()
            raise
        finally:
            self._sets.close()
            self._executor.close()

    def _wait(self) -> None:
        for submission in self._turns.close():
            submission.wait(submission.has_ended)

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is not None:
            self._turns.cancel_all()
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, *_: object) -> None:
        import trio

        try:
            for submission in self._turns.close() if kind is None else ():
                await submission.wait_async(submission.has_ended)
        finally:
            self._turns.cancel_all()
            with trio.CancelScope(shield=True):
                await trio.to_thread.run_sync(self.close)


def _copy(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    return value.copy() if isinstance(value, list) else value
