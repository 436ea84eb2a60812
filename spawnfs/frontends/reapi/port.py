"""A TCP port that lets in only the server's owner, and those who hold its token.

An engine always listens at a private Unix socket. gRPC does not give a server its connections, so
they are accepted here, where the kernel can say whose each is, and relayed. The owner's go straight
to the engine. All others go to a proxy that asks each call for the token.
"""

import contextlib
import errno
import functools
import hmac
import os
import re
import secrets
import socket
import tempfile
import threading
from collections.abc import Iterator

from spawnfs.base.errors import SpawnfsError, describe
from spawnfs.base.home import Home, not_ours, open_private
from spawnfs.base.reapi.messages import Code, StatusError
from spawnfs.base.services.server import Server
from spawnfs.frontends.reapi import peers
from spawnfs.frontends.reapi.address import Address, private_address
from spawnfs.frontends.reapi.proxy import ProxiedCall, proxy

TOKEN = "serve.token"
"""In the home's state."""
_CHUNK = 256 << 10
_PARTING_SECONDS = 1


@contextlib.contextmanager
def guarded(port: tuple[str, int], engine: Address, home: Home) -> Iterator[None]:
    """Listens at `port` within the block."""
    expected = f"Bearer {_token(home)}".encode()

    def admit(call: ProxiedCall) -> Iterator[bytes]:
        given = dict(call.headers).get("authorization", "")
        if not hmac.compare_digest(os.fsencode(given), expected):
            raise StatusError(
                Code.UNAUTHENTICATED,
                "this server is another user's, or on another host; send the token in its home's "
                f"state/{TOKEN} with --remote_header='authorization=Bearer TOKEN'",
            )
        return call.forward(call.requests)

    with contextlib.ExitStack() as stack:
        gate = stack.enter_context(private_address(home))
        stack.enter_context(proxy(gate, engine, admit))
        for listener in _listeners(*port, stack):
            relay = functools.partial(_relay, engine, gate)
            stack.enter_context(Server(listener, relay, _PARTING_SECONDS))
        yield


def _token(home: Home) -> str:
    """It outlasts the server, so that clients need not be told again."""
    path = home.path(TOKEN)
    with tempfile.NamedTemporaryFile("w", dir=home.state) as new:
        print(secrets.token_hex(32), file=new, flush=True)
        with contextlib.suppress(FileExistsError):
            os.link(new.name, path)
    with open(path, errors="replace", opener=open_private) as file:
        status, token = os.fstat(file.fileno()), file.read(100).strip()
    if not re.fullmatch("[0-9a-f]{64}", token):
        raise not_ours(path)
    if status.st_mode & 0o077 or status.st_uid != os.geteuid():
        raise SpawnfsError(f"other users may know the token in {path}; remove it, to get a new one")
    return token


def _listeners(host: str, port: int, stack: contextlib.ExitStack) -> list[socket.socket]:
    """One for each of the name's addresses that this host has, as `localhost` may have two."""
    listeners, absent = [], None
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        for family, where in dict.fromkeys((each[0], each[4]) for each in found):
            try:
                made = socket.create_server(
                    where, family=family, backlog=1024, dualstack_ipv6=_takes_ipv4(str(where[0]))
                )
                listeners.append(stack.enter_context(made))
            except OSError as error:
                if error.errno not in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):
                    raise
                absent = error
        if absent and not listeners:
            raise absent
    except (OSError, ValueError) as error:
        why = describe(error) if isinstance(error, OSError) else error
        raise SpawnfsError(f"cannot listen at {host}:{port}: {why}") from None
    return listeners


def _takes_ipv4(address: str) -> bool:
    return address == "::" or address.startswith("::ffff:")


def _relay(engine: Address, gate: Address, client: socket.socket) -> None:
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with socket.socket(socket.AF_UNIX) as server:
        server.connect((engine if peers.is_ours(client) else gate).where)
        replies = threading.Thread(target=_copy, args=[server, client], name="relay", daemon=True)
        replies.start()
        _copy(client, server)
        replies.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    """When either end goes, so does the other: that is how a server hears that a client hung up."""
    buffer = memoryview(bytearray(_CHUNK))
    with contextlib.suppress(OSError):
        while size := source.recv_into(buffer):
            sink.sendall(buffer[:size])
    for each in (source, sink):
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
