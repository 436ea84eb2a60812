"""Accepting connections, serving each on a thread of its own, and shutting down."""

import contextlib
import logging
import signal
import socket
import threading
import time
from collections.abc import Callable
from typing import Self

from spawnfs.base.descriptors import wait_for
from spawnfs.base.errors import describe

_log = logging.getLogger(__name__)
_PAUSE_SECONDS = 0.1


class Server:
    """Serves within a `with` block. A client that is slow, or waits for a disk, stalls only itself.

    At the end each `talk` reads end of input, and has `parting_seconds` to finish.
    """

    def __init__(
        self, listener: socket.socket, talk: Callable[[socket.socket], None], parting_seconds: float
    ) -> None:
        self._listener = listener
        self._talk = talk
        self._parting_seconds = parting_seconds
        self._talks: dict[socket.socket, threading.Thread] = {}
        self._stopped, self._stopper = socket.socketpair()
        self._acceptor = threading.Thread(target=self._accept, name="acceptor", daemon=True)

    def stop(self, *_: object) -> None:
        """Takes no more connections. It can be a signal's handler."""
        self._stopper.close()

    def stop_at_signals(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self.stop)

    def is_over(self, seconds: float, *lifelines: socket.socket) -> bool:
        """Waits for `stop`, or for the other end of a lifeline to close."""
        return bool(wait_for(self._stopped, *lifelines, seconds=seconds))

    def __enter__(self) -> Self:
        self._acceptor.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._acceptor.join()
        talks, deadline = self._talks.copy(), time.monotonic() + self._parting_seconds
        for connection in talks:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RD)
        for thread in talks.values():
            thread.join(max(0, deadline - time.monotonic()))
        self._stopped.close()

    def _accept(self) -> None:
        with self._listener:
            while self._stopped not in wait_for(self._listener, self._stopped):
                try:
                    self._begin(self._listener.accept()[0])
                except (OSError, RuntimeError) as error:  # Out of descriptors, or of threads.
                    _log.warning("cannot take a connection: %s", describe(error))
                    self.is_over(_PAUSE_SECONDS)

    def _begin(self, connection: socket.socket) -> None:
        thread = threading.Thread(target=self._serve, args=[connection], name="talk", daemon=True)
        self._talks[connection] = thread
        try:
            thread.start()
        except RuntimeError:
            del self._talks[connection]
            connection.close()
            raise

    def _serve(self, connection: socket.socket) -> None:
        try:
            with connection, contextlib.suppress(EOFError, OSError):
                self._talk(connection)
        finally:
            del self._talks[connection]
