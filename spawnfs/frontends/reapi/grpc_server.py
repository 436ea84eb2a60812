"""What our gRPC servers share: their settings, their sockets, and how they refuse a call."""

import contextlib
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc

from spawnfs.base import limits
from spawnfs.base.errors import SpawnfsError
from spawnfs.frontends.reapi.action import status_of

_SETTINGS = {
    "grpc.so_reuseport": 0,
    "grpc.max_receive_message_length": 16 * limits.MIB,
    # A call that waits for a thread holds only what its window lets the client send ahead. Bazel
    # counts on 100 calls for each connection, and an action that runs keeps one open.
    "grpc.max_concurrent_streams": 128,
    "grpc.http2.bdp_probe": 0,
    "grpc.http2.lookahead_bytes": 32 << 10,
    # By default gRPC cancels calls at random once 1,000 wait for Python to accept them, and refuses
    # streams at random as a connection nears its limit.
    "grpc.server.max_pending_requests": 1 << 20,
    "grpc.server.max_pending_requests_hard_limit": 1 << 20,
    "grpc.server_max_unrequested_time_in_server": 3600,
    "grpc.http.overload_protection": 0,
    # Bazel can be told to send keep-alive pings, and gRPC would hang up on it for that.
    "grpc.http2.max_ping_strikes": 0,
}
_CODES = {code.value[0]: code for code in grpc.StatusCode}
_MESSAGE_BYTES = 2000
"""A client drops trailers of over 8 KiB, and in them a byte of a message can take three."""


def new_server(target: str, methods: Any, pool: ThreadPoolExecutor) -> Any:
    """It has its socket, and is yet to be started."""
    server = grpc.server(pool, [methods], options=list(_SETTINGS.items()))
    try:
        server.add_insecure_port(target)
    except RuntimeError:
        raise SpawnfsError(f"cannot listen at {target}: it is in use, or forbidden") from None
    return server


@contextlib.contextmanager
def private_sockets() -> Iterator[None]:
    """gRPC makes a socket, and takes connections from then on, so a `chmod` would be late."""
    before = os.umask(0o177)
    try:
        yield
    finally:
        os.umask(before)


def refuse(context: Any, error: SpawnfsError | OSError) -> None:
    """Ends the call. A long list, such as that of missing blobs, belongs in a response instead."""
    status = status_of(error).status()
    message = status.message.encode()[:_MESSAGE_BYTES].decode(errors="ignore")
    context.abort(_CODES[status.code], message)
