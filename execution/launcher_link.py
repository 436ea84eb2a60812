"""The client's end of one launcher. No wait here outlasts a timeout or a cancellation."""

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

from spawnfs.daemon.patience import TICK_SECONDS
from spawnfs.execution.cancel import Cancel
from spawnfs.vfs.errors import SpawnfsError
from spawnfs.vfs.polling import wait_for

_SCRIPT = os.path.join(os.path.dirname(__file__), "launcher.py")
_KILLING_SECONDS = 2


class NoAnswerError(Exception):
    """The launcher is stuck, most likely on a command that cannot die until a disk answers."""


class LauncherLink:
    def __init__(self) -> None:
        self.channel, theirs = socket.socketpair()
        try:
            with theirs:
                self.process = subprocess.Popen(
                    [sys.executable, "-I", "-S", _SCRIPT],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd="/",
                )
        except BaseException:
            self.channel.close()
            raise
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
        while not wait_for(self.channel, seconds=TICK_SECONDS, event=event):
            self.check()

    def send(self, message: tuple[Any, ...], descriptors: Sequence[int] = ()) -> None:
        body = marshal.dumps(message)
        with contextlib.suppress(ConnectionError):  # `receive` reports a launcher's death.
            data = memoryview(len(body).to_bytes(4) + body)
            if descriptors:
                data = data[socket.send_fds(self.channel, [data[:4]], descriptors) :]
            while data:
                try:
                    data = data[self.channel.send(data, socket.MSG_DONTWAIT) :]
                except BlockingIOError:
                    self._await(select.POLLOUT)

    def receive(self) -> tuple[Any, ...]:
        self._await(select.POLLIN)
        try:
            size = int.from_bytes(self.channel.recv(4, socket.MSG_WAITALL))
            message: tuple[Any, ...] = marshal.loads(self.channel.recv(size, socket.MSG_WAITALL))
        except (EOFError, ConnectionError):
            raise SpawnfsError("the launcher process that ran the command was killed") from None
        return message

    def hang_up(self) -> None:
        """Tells the launcher to kill its command, if it has one, and to end."""
        with contextlib.suppress(OSError):
            self.channel.shutdown(socket.SHUT_WR)
        self.process.send_signal(signal.SIGCONT)
        self.hurry()

    def close(self) -> None:
        self.hang_up()
        try:
            with contextlib.suppress(ConnectionError):
                self._await(select.POLLIN)
                while self.channel.recv(1 << 12):
                    self._await(select.POLLIN)
            self.process.wait()
        except NoAnswerError:
            self.process.kill()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(TICK_SECONDS)
        finally:
            self.channel.close()
