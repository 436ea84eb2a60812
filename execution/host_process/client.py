"""A run's side of one connection to the host process."""

import contextlib
import socket
from typing import Self

from spawnfs.base import stalls
from spawnfs.base.cancel import Cancel
from spawnfs.base.errors import SpawnfsError
from spawnfs.base.services.service import Service
from spawnfs.daemon.client import ConnectionLostError
from spawnfs.execution.host_process import messages
from spawnfs.execution.host_process.messages import Heartbeat, HostMessage, M, Refusal

_WHOM = "the process that hosts the workers"


class HostClient:
    """Connected within a `with` block."""

    def __init__(self, host: Service, cancel: Cancel) -> None:
        self._host = host
        self._cancel = cancel

    def __enter__(self) -> Self:
        self._connection = self._host.connect_or_start()
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def hang_up(self) -> None:
        """Cancels the request. `exchange` then raises, once the host process has let go."""
        with contextlib.suppress(OSError):
            self._connection.shutdown(socket.SHUT_WR)

    def exchange(self, message: HostMessage, reply: type[M]) -> M:
        kinds: list[type[HostMessage]] = [reply, Heartbeat, Refusal]
        heard: HostMessage = Heartbeat()
        try:
            with stalls.awaiting(_WHOM), contextlib.suppress(BrokenPipeError):
                messages.send(self._connection, message)
            while not isinstance(heard, reply):
                with stalls.awaiting(_WHOM):
                    heard = messages.typed(messages.receive(self._connection), kinds)
                if isinstance(heard, Refusal):
                    raise SpawnfsError(heard.cause)
        except (OSError, EOFError):
            self._cancel.check()
            raise ConnectionLostError(f"lost {_WHOM}; its log is {self._host.log_path}") from None
        return heard
