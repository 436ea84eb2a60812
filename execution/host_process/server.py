"""The host process's side of one connection."""

import contextlib
import logging
import queue
import socket
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from spawnfs.base.cancel import Cancel, CancelledError
from spawnfs.base.descriptors import wait_for
from spawnfs.base.errors import SpawnfsError, describe
from spawnfs.base.services.server import Server
from spawnfs.base.stalls import StallTimer
from spawnfs.execution.host_process import messages
from spawnfs.execution.host_process.messages import Heartbeat, HostMessage, M, Refusal

_log = logging.getLogger(__name__)
_BEAT_SECONDS = 1
_PARTING_SECONDS = 5
Handlers: TypeAlias = Mapping[type[HostMessage], Callable[[Any, "HostConnection"], None]]
"""By the type of a job's first message, what does that job."""


def host_server(listener: socket.socket, handlers: Handlers) -> Server:
    """Leaving its block cancels the jobs that still run."""
    return Server(listener, lambda each: HostConnection(each).hold(handlers), _PARTING_SECONDS)


class HostConnection:
    def __init__(self, connection: socket.socket) -> None:
        self.cancel = Cancel()
        """Set once the client hangs up."""
        self._connection = connection
        self._inbox = queue.SimpleQueue[dict[str, object] | SpawnfsError | None]()
        self._timer = StallTimer()
        self._cpu = time.process_time()
        self._ended = threading.Event()
        self._speaking = threading.Lock()

    def hold(self, handlers: Handlers) -> None:
        self._timer.adopt()
        listener = threading.Thread(target=self._listen, daemon=True)
        listener.start()
        try:
            first = self.hear(*handlers)
            handlers[type(first)](first, self)
        except CancelledError:
            pass
        except (SpawnfsError, OSError) as error:
            self.say(Refusal(describe(error)))
        except Exception as error:
            _log.exception("a job failed")
            self.say(Refusal(f"the host failed: {error!a}"))
        finally:
            with contextlib.suppress(OSError):
                self._connection.shutdown(socket.SHUT_RDWR)
            self._ended.set()
            listener.join()

    def hear(self, *kinds: type[M]) -> M:
        heard = self._inbox.get()
        if not isinstance(heard, dict):
            raise heard or CancelledError
        return messages.typed(heard, kinds)

    def say(self, message: HostMessage) -> None:
        with self._speaking, contextlib.suppress(OSError):  # `_listen` sees the client go.
            messages.send(self._connection, message)

    def _listen(self) -> None:
        try:
            while True:
                while not wait_for(self._connection, seconds=_BEAT_SECONDS):
                    self._beat()
                self._inbox.put(messages.receive(self._connection))
        except (EOFError, OSError, SpawnfsError) as error:
            self._inbox.put(error if isinstance(error, SpawnfsError) else None)
        self.cancel.set()
        # The client has hung up, and may wait for the job to let go of its outputs.
        while not self._ended.wait(_BEAT_SECONDS):
            self._beat()

    def _beat(self) -> None:
        """Silent while this process only waits for a disk, so that the client can give up."""
        before, self._cpu = self._cpu, time.process_time()
        if self._timer.excuses or self._cpu - before > _BEAT_SECONDS / 4:
            self.say(Heartbeat())
