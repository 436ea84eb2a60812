"""The client's end of one launcher. No wait here outlasts a timeout or a cancellation."""

import array
import contextlib
import marshal
import math
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import Any

from spawnfs.base import framing
from spawnfs.base.cancel import Cancel
from spawnfs.base.descriptors import wait_for
from spawnfs.base.errors import SpawnfsError
from spawnfs.base.stalls import TICK_SECONDS
from spawnfs.execution.launcher.protocol import encode
from spawnfs.execution.launcher.starting import start

_KILLING_SECONDS = 2


class NoAnswerError(Exception):
    """The launcher is stuck, most likely on a command that cannot die until a disk answers."""


class LauncherError(SpawnfsError):
    """A fault in the launcher or its Python, which no other stager or backend would escape."""


class LauncherConnection:
    def __init__(self) -> None:
        self.socket, self.process, self.standing = start()
        self.is_guarded = False
        """Once it has run a `guarded` command, it may keep that one's filter for good."""
        self.expect(None, 0, Cancel())

    def expect(self, timeout: float | None, grace: float, cancel: Cancel) -> None:
        """Sets when the launcher's next answer is due."""
        self._due = math.inf if timeout is None else time.monotonic() + timeout
        self._grace, self._cancel = grace, cancel
        self._last_chance = math.inf

    def hurry(self) -> None:
        self._due = self._grace = 0

    def check(self) -> None:
        """Call at least once a tick while waiting. Raises NoAnswerError."""
        if self._cancel.is_set():
            self.hurry()
        if (now := time.monotonic()) >= self._due:
            # The launcher keeps the time itself, unless somebody has stopped it.
            self.process.send_signal(signal.SIGCONT)
            self._last_chance = min(self._last_chance, now + self._grace + _KILLING_SECONDS)
            if now >= self._last_chance:
                raise NoAnswerError

    def _await(self, event: int) -> None:
        while not wait_for(self.socket, seconds=TICK_SECONDS, event=event):
            self.check()

    def send(self, message: tuple[Any, ...], descriptors: Sequence[int] = ()) -> None:
        with contextlib.suppress(ConnectionError):  # `receive` reports a launcher's death.
            data = memoryview(encode(*message))
            rights = array.array("i", descriptors)
            extra = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, rights)] if rights else []
            while data:
                try:
                    sent = self.socket.sendmsg([data], extra, socket.MSG_DONTWAIT)
                    data, extra = data[sent:], []
                except BlockingIOError:
                    self._await(select.POLLOUT)

    def receive(self) -> tuple[Any, ...]:
        self._await(select.POLLIN)
        try:
            message: tuple[Any, ...] = marshal.loads(framing.receive(self.socket))
        except (EOFError, ConnectionError):
            raise self._why_it_ended() from None
        return message

    def _why_it_ended(self) -> SpawnfsError:
        errors, said = self.process.stderr, b""
        if errors and wait_for(errors, seconds=0):
            said = os.read(errors.fileno(), 1 << 16).strip()
        if not said:
            return SpawnfsError("the launcher process that ran the command was killed")
        return LauncherError(
            f"spawnfs's launcher failed under {sys.executable}: "
            + said.splitlines()[-1].decode(errors="replace")
        )

    def is_idle(self) -> bool:
        """Between commands, anything to read means that it has retired or died."""
        return not wait_for(self.socket, seconds=0) and self.process.poll() is None

    def hang_up(self) -> None:
        """Tells the launcher to kill its command, if it has one, and to end."""
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_WR)
        self.process.send_signal(signal.SIGCONT)
        self.hurry()

    def hear_out(self) -> None:
        """After `hang_up`, waits until it is done with all files. Its process may linger."""
        with contextlib.suppress(ConnectionError):
            self._await(select.POLLIN)
            while self.socket.recv(1 << 12):
                self._await(select.POLLIN)

    def close(self) -> None:
        self.hang_up()
        try:
            self.hear_out()
            self.process.wait()
        except NoAnswerError:
            self.process.kill()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(TICK_SECONDS)
        finally:
            self.socket.close()
            if self.process.stderr:
                self.process.stderr.close()
