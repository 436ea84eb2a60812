"""What the client and a job process say to each other."""

import contextlib
import pickle
import socket
from collections.abc import Sequence
from typing import Any, NamedTuple

from spawnfs.execution.attempt import Span
from spawnfs.execution.spawns.result import Result
from spawnfs.staging.outputs.collect import Collected


class Order(NamedTuple):
    task: int
    """Its index. The job process was forked once all were planned, so it has them."""
    batch: str | None


class Outcome(NamedTuple):
    result: Result
    spans: list[Span]
    caveats: Sequence[str]
    warnings: list[str]
    collected: Collected | None
    """If there is any, the view stands until the client sends None to say that it has landed."""


class Channel:
    """One end of a pair of sockets. Both `send` and `receive` raise EOFError once it is closed."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._reader = connection.makefile("rb")
        self.is_lost = False

    @classmethod
    def pair(cls) -> "tuple[Channel, Channel]":
        first, second = socket.socketpair()
        return cls(first), cls(second)

    def send(self, message: object) -> None:
        try:
            self._connection.sendall(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
        except OSError:
            self.is_lost = True
            raise EOFError from None

    def receive(self) -> Any:
        try:
            return pickle.load(self._reader)
        except (OSError, EOFError, pickle.UnpicklingError):
            self.is_lost = True
            raise EOFError from None

    def hang_up(self) -> None:
        """The other end reads to the end of its input. Any thread may call this."""
        with contextlib.suppress(OSError):
            self._connection.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self._reader.close()
        self._connection.close()
