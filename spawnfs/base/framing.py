"""Messages on a socket: a 4-byte big-endian length, then that many bytes.

The launcher and the runner import this as they start, so it imports next to nothing.
"""

from __future__ import annotations

from spawnfs.base import limits
from spawnfs.base.errors import InputError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _socket import socket

HEADER_BYTES = 4


def frame(body: bytes) -> bytes:
    return _checked(len(body)).to_bytes(HEADER_BYTES) + body


def receive(connection: socket, start: bytes = b"") -> bytearray:
    """One body. `start` is what was read of its header. Raises EOFError if the peer has gone."""
    header = start + _exactly(connection, HEADER_BYTES - len(start))
    return _exactly(connection, _checked(int.from_bytes(header)))


def _checked(size: int) -> int:
    if size > limits.MESSAGE_BYTES:
        raise InputError(f"a message of {size:,} bytes is over the limit, {limits.MESSAGE_BYTES:,}")
    return size


def _exactly(connection: socket, size: int) -> bytearray:
    """Grows as the bytes arrive, so a size that is only claimed costs nothing."""
    data = bytearray()
    while len(data) < size:
        chunk = connection.recv(min(size - len(data), limits.MIB))
        if not chunk:
            raise EOFError
        data += chunk
    return data
