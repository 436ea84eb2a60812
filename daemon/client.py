"""The client's side of a connection to the daemon."""

import contextlib
import socket
import threading
from collections.abc import Sequence
from typing import Self

from spawnfs.daemon import wire
from spawnfs.daemon.home import Home
from spawnfs.daemon.service import Service
from spawnfs.vfs.errors import InputError, SpawnfsError, UnavailableError

_PATIENCE = 300
_GREETING_PATIENCE = 30


class ConnectionLostError(SpawnfsError):
    pass


def daemon_service(home: Home) -> Service:
    return Service(home, "daemon", "spawnfs.daemon")


def receive(connection: socket.socket) -> wire.Message:
    """One framed message. Raises EOFError if the peer has gone."""
    return wire.unpack(_exactly(connection, wire.body_size(_exactly(connection, wire.HEADER.size))))


def _exactly(connection: socket.socket, size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        chunk = connection.recv(min(size - len(data), 1 << 20))
        if not chunk:
            raise EOFError
        data += chunk
    return data


class Client:
    """One connection, which threads may share. Its unnamed views go when it closes."""

    def __init__(self, service: Service, connection: socket.socket) -> None:
        self._service = service
        self.connection = connection
        self._lock = threading.Lock()
        self.lost = False

    @classmethod
    def open(cls, home: Home, arguments: Sequence[str] = (), *, companion: bool = False) -> Self:
        """Starts the daemon if need be, and replaces an idle one of another version."""
        service = daemon_service(home)
        for attempts_left in (2, 1, 0):
            client = cls(service, service.connect_or_start(arguments))
            try:
                if client._greet(companion):
                    return client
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

    def _greet(self, companion: bool) -> bool:
        reply = self._exchange(wire.Hello(wire.VERSION, companion), _GREETING_PATIENCE)
        if reply.get("version") == wire.VERSION:
            return True
        with contextlib.suppress(SpawnfsError):
            if self.stop(if_idle=True):
                return False
        raise SpawnfsError(
            f"the daemon (pid {reply.get('pid')}) speaks protocol version {reply.get('version')}, "
            f"not {wire.VERSION}, and is in use; run `spawnfs daemon stop` or set SPAWNFS_HOME"
        )

    def stop(self, *, if_idle: bool = False) -> bool:
        stopping = bool(self.call(wire.Stop(if_idle)).get("stopping"))
        if stopping:
            self.close()
            self._service.wait_until_gone()
        return stopping

    def call(self, request: wire.Request) -> wire.Message:
        reply = self._exchange(request, _PATIENCE)
        error = reply.get("error")
        if error is None:
            return reply
        if reply.get("kind") == "unavailable":
            raise UnavailableError(error, reply.get("remedy", ""))
        raise (InputError if reply.get("kind") == "input" else SpawnfsError)(error)

    def _exchange(self, request: wire.Request, patience: float) -> wire.Message:
        data = wire.frame(request)
        with self._lock:
            try:
                self.connection.settimeout(patience)
                self.connection.sendall(data)
                return receive(self.connection)
            except BaseException as error:
                # Half a message may be in flight, so the stream is of no more use.
                self.close()
                if not isinstance(error, OSError | EOFError):
                    raise
                log = f"its log is {self._service.log_path}"
                if isinstance(error, TimeoutError):
                    raise SpawnfsError(f"the daemon does not answer; {log}") from None
                raise ConnectionLostError(f"lost the connection to the daemon; {log}") from None

    def close(self) -> None:
        self.lost = True
        self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class SharedClient:
    """A connection made at first use, and again after the daemon has gone."""

    def __init__(self, home: Home, *, companion: bool = False) -> None:
        self._home = home
        self._companion = companion
        self._client: Client | None = None
        self._lock = threading.Lock()

    def get(self) -> Client:
        with self._lock:
            if self._client is None or self._client.lost:
                self._client = Client.open(self._home, companion=self._companion)
            return self._client

    def close(self) -> None:
        if self._client is not None:
            self._client.close()
