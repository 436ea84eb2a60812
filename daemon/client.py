"""The client's side of a connection to the daemon."""

import contextlib
import socket
import struct
import threading
from collections.abc import Iterator, Sequence
from typing import Self

from spawnfs.base import framing, stalls
from spawnfs.base.descriptors import wait_for
from spawnfs.base.errors import InputError, SpawnfsError, UnavailableError
from spawnfs.base.home import Home
from spawnfs.base.services.resources import is_less_limited_than
from spawnfs.base.services.service import Service
from spawnfs.base.stalls import StalledError
from spawnfs.daemon import wire

_REPLY_SECONDS = 300
_GREETING_SECONDS = 30
_PARTING_SECONDS = 1
_SLOWEST_DECODING = 4 << 20
"""Bytes a second."""


class ConnectionLostError(SpawnfsError):
    pass


def daemon_service(home: Home) -> Service:
    return Service(home, "daemon", "spawnfs.daemon")


class DaemonClient(contextlib.AbstractContextManager["DaemonClient"]):
    """One connection, for one thread at a time. Its unnamed views go when it closes."""

    def __init__(self, service: Service, connection: socket.socket) -> None:
        self._service = service
        self.connection = connection
        self.lost = False
        self._unread_replies = self._timeout = 0
        self._seat: DaemonClient | None = None
        """For an extra daemon's client: its connection to the main one, which counts those."""

    @classmethod
    def open(
        cls, home: Home, arguments: Sequence[str] = (), *, companion: bool = False,
        spread: bool = False,
    ) -> Self:  # fmt: skip
        """Starts the daemon if need be, and replaces an idle one that would serve it worse.

        With `spread`, the connection may be to an extra daemon, which has no lasting views.
        """
        service = daemon_service(home)
        for attempts_left in (2, 1, 0):
            client = cls(service, service.connect_or_start(arguments))
            try:
                hello = wire.Hello(wire.VERSION, companion, spread)
                if reply := client._greet(hello, particular=attempts_left == 2 and not companion):
                    return client._moved_to(reply["extra"]) if "extra" in reply else client
            except BaseException as error:
                client.close()
                # A daemon that was just going idle hangs up; the next attempt starts another.
                if not attempts_left or not isinstance(error, ConnectionLostError):
                    raise
        raise SpawnfsError("a daemon of another version keeps starting in this home")

    @classmethod
    def running(cls, home: Home) -> Self | None:
        """A connection that has not said hello, or None if no daemon runs."""
        service = daemon_service(home)
        connection = service.connect()
        return None if connection is None else cls(service, connection)

    def _moved_to(self, part: str) -> Self:
        """If that daemon has just gone idle and ended, the main one serves as well."""
        with contextlib.suppress(ConnectionLostError):
            if other := self.running(Home(self._service.home.root, part)):
                other._exchange(wire.Hello(wire.VERSION), _GREETING_SECONDS)
                other._seat = self
                return other
        return self

    def _greet(self, hello: wire.Hello, *, particular: bool) -> wire.Message | None:
        """None if it has stopped the daemon."""
        reply = self._exchange(hello, _GREETING_SECONDS)
        if (reply.get("version"), reply.get("revision")) == (wire.VERSION, wire.REVISION):
            worse = particular and is_less_limited_than(reply["room"])
            return None if worse and self.stop(if_idle=True) else reply
        with contextlib.suppress(SpawnfsError):
            if self.stop(if_idle=True):
                return None
        raise SpawnfsError(
            f"the daemon (pid {reply.get('pid')}) is another release's, and is in use; run "
            "`spawnfs daemon stop` or set SPAWNFS_HOME"
        )

    def stop(self, *, if_idle: bool = False) -> bool:
        stopping = bool(self.call(wire.Stop(if_idle)).get("stopping"))
        if stopping:
            self.close()
            self._service.wait_until_gone()
        return stopping

    def call(self, request: wire.Request) -> wire.Message:
        reply = self._exchange(request, _REPLY_SECONDS)
        error = reply.get("error")
        if error is None:
            return reply
        if reply.get("kind") == "unavailable":
            raise UnavailableError(error, reply.get("remedy", ""))
        if reply.get("kind") == "input":
            raise InputError(error)
        raise SpawnfsError(error)

    def post(self, request: wire.Request) -> None:
        """Sends a request whose reply is of no interest, and does not wait for it."""
        self._talk(wire.frame(request), _REPLY_SECONDS, wait=False)

    def catch_up(self, seconds: int = _REPLY_SECONDS) -> None:
        """Waits until the daemon has done all that was posted."""
        if self._unread_replies:
            self._talk(b"", seconds)

    def _exchange(self, request: wire.Request, seconds: int) -> wire.Message:
        return wire.unpack(self._talk(wire.frame(request), seconds))

    def _talk(self, data: bytes, seconds: int, *, wait: bool = True) -> bytearray:
        """Sends `data`, if any, and returns the last of the replies that are due."""
        connection, reply = self.connection, bytearray()
        try:
            with stalls.awaiting("the daemon", len(data) / _SLOWEST_DECODING):
                if seconds != self._timeout:
                    # The kernel's own timeouts: `settimeout` would add a `poll` to every call.
                    self._timeout, timeval = seconds, struct.pack("ll", seconds, 0)
                    for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
                        connection.setsockopt(socket.SOL_SOCKET, option, timeval)
                if data:
                    connection.sendall(data)
                    self._unread_replies += 1
                while wait and self._unread_replies:
                    reply = framing.receive(connection)
                    self._unread_replies -= 1
            return reply
        except BaseException as error:
            # Half a message may be in flight, so the stream is of no more use.
            self.close()
            if not isinstance(error, OSError | EOFError):
                raise
            log = f"its log is {self._service.log_path}"
            if isinstance(error, BlockingIOError):
                raise StalledError(f"the daemon does not answer; {log}") from None
            raise ConnectionLostError(f"lost the connection to the daemon; {log}") from None

    def is_open(self) -> bool:
        """Between requests, anything to read is the end of the daemon."""
        with contextlib.suppress(ConnectionLostError):
            self.catch_up()
        if not self.lost and wait_for(self.connection, seconds=0):
            self.close()
        return not self.lost

    def close(self) -> None:
        self.lost = True
        with contextlib.suppress(OSError):  # This wakes a thread that still waits for a reply.
            self.connection.shutdown(socket.SHUT_RDWR)
        self.connection.close()
        if self._seat:
            self._seat.close()

    def __exit__(self, *_: object) -> None:
        self.close()


class ClientPool:
    """Connections made at need. Each view has its own, so that none waits behind another's disk."""

    def __init__(self, home: Home, *, companion: bool = False) -> None:
        self._home = home
        self._companion = companion
        self._idle: list[DaemonClient] = []
        self._taken: set[DaemonClient] = set()
        self._closed = False
        self._lock = threading.Lock()

    def take(self) -> DaemonClient:
        while True:
            with self._lock:
                if not self._idle:
                    break
                self._taken.add(client := self._idle.pop())
            if client.is_open():
                return client
            with self._lock:
                self._taken.discard(client)
        if not self._closed:
            client = DaemonClient.open(self._home, companion=self._companion, spread=True)
            with self._lock:
                if not self._closed:
                    self._taken.add(client)
                    return client
            client.close()
        raise ConnectionLostError("the run has ended")

    def give_back(self, client: DaemonClient) -> None:
        with self._lock:
            self._taken.discard(client)
            self._idle.append(client)

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[DaemonClient]:
        client = self.take()
        try:
            yield client
        finally:
            self.give_back(client)

    def keep(self) -> None:
        """Starts the daemon if need be, and stays connected until `close`."""
        self.give_back(self.take())

    def close(self) -> None:
        with self._lock:
            self._closed = True
            idle, self._idle = self._idle, []
            for client in self._taken:
                client.close()
        for client in idle:
            with client, contextlib.suppress(SpawnfsError):
                client.catch_up(_PARTING_SECONDS)
