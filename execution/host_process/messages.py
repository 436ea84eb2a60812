"""What all requests to the host process have in common, and where it listens."""

import socket
from collections.abc import Iterable
from typing import TypeVar

import msgspec

from spawnfs.base import framing
from spawnfs.base.errors import SpawnfsError
from spawnfs.base.home import Home
from spawnfs.base.services.service import Service
from spawnfs.execution.host_process import codec


class HostMessage(msgspec.Struct, tag=True):
    """On the wire, the field `type` has the name of its class."""


class Heartbeat(HostMessage):
    """Sent every so often while a request is worked on, so that its client can tell a stall."""


class Refusal(HostMessage):
    """In place of any reply."""

    cause: str


M = TypeVar("M", bound=HostMessage)


def host_service(home: Home) -> Service:
    return Service(home, codec.NAME, "spawnfs.host_process")


def send(connection: socket.socket, message: HostMessage) -> None:
    connection.sendall(codec.encode(msgspec.to_builtins(message, builtin_types=(bytes,))))


def receive(connection: socket.socket) -> dict[str, object]:
    return codec.decode(framing.receive(connection))


def typed(fields: dict[str, object], kinds: Iterable[type[M]]) -> M:
    for kind in kinds:
        if fields.get("type") == kind.__name__:
            return msgspec.convert(fields, kind, builtin_types=(bytes,))
    raise SpawnfsError(f"the host and its client are out of step, at {fields.get('type')!r}")
