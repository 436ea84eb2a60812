"""A run's launchers: one for each command running at once."""

import contextlib
import functools
import os
import signal
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from spawnfs.base.cancel import Cancel
from spawnfs.base.descriptors import owning, pipe
from spawnfs.execution.launcher.command import Command, Exit
from spawnfs.execution.launcher.connection import LauncherConnection, NoAnswerError
from spawnfs.execution.launcher.process import Process, capture
from spawnfs.execution.launcher.standing import Standing
from spawnfs.execution.launcher.start_errors import cannot_run, setup_error
from spawnfs.execution.launcher.transcript import Echo

if TYPE_CHECKING:
    from spawnfs.execution.launcher.protocol import Run

# A launcher cannot leave its namespaces, so those of another policy can only wait, or end.
_KEPT_FOR_OTHERS = 8
_RACES = 3


class LauncherPool:
    def __init__(self, grace: float = 5) -> None:
        self._grace = grace
        self._closed = False
        self._warmed = 0
        self._idle: list[LauncherConnection] = []
        self._lock = threading.Lock()

    def warm_up(self, count: int) -> None:
        """Starts launchers ahead of need, so that they load while this process works."""
        with self._lock, contextlib.suppress(OSError):  # The spawn that needs one will say so.
            while self._warmed < count:
                self._idle.insert(0, LauncherConnection())
                self._warmed += 1

    def stand_ready(self, *standings: Standing | None) -> None:
        """Has idle launchers build these sandboxes now, side by side, and not at first use."""
        with self._lock:
            unused = [each for each in self._idle if not (each.standing or each.is_guarded)]
            for launcher, standing in zip(unused, filter(None, standings), strict=False):
                launcher.standing = standing
                launcher.send(("stand", standing.message()))

    def _take(self, standing: Standing | None, guarded: bool) -> LauncherConnection:
        while True:
            with self._lock:
                fit = [each for each in self._idle if each.standing is None]
                fit += [each for each in self._idle if standing and each.standing == standing]
                fit = [each for each in fit if guarded or not each.is_guarded]
                if not fit and len(self._idle) < _KEPT_FOR_OTHERS:
                    break
                launcher = fit[-1] if fit else self._idle[0]
                self._idle.remove(launcher)
            if fit and launcher.is_idle():
                return launcher
            launcher.close()
            if not fit:
                break
        return LauncherConnection()

    def _give_back(self, launcher: LauncherConnection) -> None:
        with self._lock:
            self._idle.append(launcher)
        if self._closed:  # This job was left behind.
            self.close()

    def start(
        self, command: Command, descriptors: Sequence[int], timeout: float | None = None,
        cancel: Cancel | None = None,
    ) -> Process | Exit:  # fmt: skip
        """An Exit if it cannot start. `descriptors` become 0, 1 and 2."""
        cancel, run, races = cancel or Cancel(), self._message(command, timeout), 0
        while True:
            launcher = self._take(command.standing, command.guarded)
            launcher.standing, launcher.is_guarded = command.standing, command.guarded
            try:
                launcher.expect(timeout, 0, cancel)
                launcher.send(("run", run), descriptors)
                word, *reply = launcher.receive()
            except BaseException as error:
                launcher.close()
                if isinstance(error, NoAnswerError):
                    return Exit(128 + signal.SIGKILL, timed_out=True)
                raise
            if word == "started":
                launcher.expect(timeout, self._grace, cancel)
                give_back = functools.partial(self._give_back, launcher)
                return Process(reply[0], reply[1], launcher, give_back)
            # In neither case has the command begun, so another launcher cannot run it twice.
            if word == "retired" or (any(reply[3:]) and (races := races + 1) < _RACES):
                launcher.close()
                continue
            self._give_back(launcher)
            return _failure(command, *reply[:3])

    def _message(self, command: Command, timeout: float | None) -> "Run":
        standing = command.standing
        return {
            "argv": list(command.argv),
            "env": dict(command.env),
            "cwd": command.cwd,
            "wrapper": list(command.wrapper),
            "standing": standing and standing.message(),
            "mounts": [each[:3] for each in command.mounts],
            "view_from": command.view_from,
            "rules": command.rules,
            "guarded": command.guarded,
            "relinks": command.relinks,
            "traced": list(command.traced),
            "local_sockets": command.local_sockets,
            "network_sockets": command.network_sockets,
            "new_session": command.new_session,
            "umask": command.umask,
            "timeout": timeout,
            "grace": self._grace,
        }

    def run(
        self, command: Command, cancel: Cancel, timeout: float | None = None,
        echo: Echo = (),
    ) -> Exit:  # fmt: skip
        """Runs to the end, with no standard input. Nothing that it started or mounted is left."""
        cancel.check()
        with contextlib.ExitStack() as ours:
            with contextlib.ExitStack() as theirs:
                nothing = theirs.enter_context(owning(os.open(os.devnull, os.O_RDONLY)))
                readers, writers = zip(pipe(ours, theirs), pipe(ours, theirs), strict=True)
                process = self.start(command, [nothing, *writers], timeout, cancel)
            if isinstance(process, Exit):
                cancel.check()
                return process
            try:
                with cancel.calling(process.kill):
                    streams = capture(readers, process, cancel, echo)
            except BaseException:
                process.kill()
                raise
            finally:
                ended = process.wait()
        cancel.check()
        ended.stdout, ended.stderr = streams
        return ended

    def dismiss(self) -> None:
        """Ends the idle ones. Their processes go in the background, and `close` waits for that."""
        with self._lock:
            self._closed, launchers = True, self._idle.copy()
        for launcher in launchers:
            launcher.hang_up()
        for launcher in launchers:
            with contextlib.suppress(NoAnswerError):
                launcher.hear_out()

    def close(self) -> None:
        self.dismiss()
        with self._lock:
            launchers, self._idle = self._idle, []
        for launcher in launchers:
            launcher.close()


def _failure(command: Command, step: str, code: int, detail: Any) -> Exit:
    if step == "exec":
        return cannot_run(command, code, detail)
    raise setup_error(command, step, code, detail)
