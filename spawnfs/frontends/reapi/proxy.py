"""A gRPC server that passes calls on to another, whatever their service, as a rule directs."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeAlias

import grpc

from spawnfs.base import limits
from spawnfs.base.errors import SpawnfsError
from spawnfs.execution.remote.channel import SETTINGS
from spawnfs.frontends.reapi.address import Address
from spawnfs.frontends.reapi.grpc_server import new_server, private_sockets, refuse

_THREADS = 4096
_CONNECTIONS = 8
"""A server takes only so many calls on each, and an action that waits keeps one open."""
_STOP_SECONDS = 10


class ProxiedCall(NamedTuple):
    """Messages stay unparsed. None is read from the client until `requests` is iterated."""

    method: str
    """Without its service."""
    headers: Sequence[tuple[str, str | bytes]]
    requests: Iterator[bytes]
    forward: Callable[[Iterator[bytes]], Iterator[bytes]]
    """Sends these requests on, and gives the responses."""


Rule: TypeAlias = Callable[[ProxiedCall], Iterator[bytes]]
"""Gives a call's responses."""


class _Forwarder(grpc.GenericRpcHandler):  # type: ignore[misc]
    def __init__(self, channels: Sequence[Any], rule: Rule) -> None:
        self._channels = itertools.cycle(channels)
        self._rule = rule

    def service(self, details: Any) -> Any:
        def serve(requests: Iterator[bytes], context: Any) -> Iterator[bytes]:
            headers = context.invocation_metadata()

            def forward(passed: Iterator[bytes]) -> Iterator[bytes]:
                stub = next(self._channels).stream_stream(details.method)
                call = stub(passed, metadata=[h for h in headers if h.key != "authorization"])
                if not context.add_callback(call.cancel):
                    call.cancel()
                try:
                    yield from call
                except grpc.RpcError as error:
                    context.set_trailing_metadata(error.trailing_metadata() or ())
                    context.abort(error.code(), error.details() or "")

            try:
                name = details.method.rpartition("/")[2]
                yield from self._rule(ProxiedCall(name, headers, requests, forward))
            except (SpawnfsError, OSError) as error:
                refuse(context, error)

        # On the wire, a call with one request or one response is a stream like any other.
        return grpc.stream_stream_rpc_method_handler(serve)


@contextlib.contextmanager
def proxy(address: Address, upstream: Address, rule: Rule) -> Iterator[None]:
    """Listens at the Unix socket `address` within the block."""
    settings = [*SETTINGS.items(), ("grpc.max_metadata_size", limits.MIB)]
    with contextlib.ExitStack() as stack:
        channels = [
            stack.enter_context(grpc.insecure_channel(str(upstream), settings))
            for _ in range(_CONNECTIONS)
        ]
        pool = ThreadPoolExecutor(_THREADS, "proxy")
        stack.callback(pool.shutdown, wait=False, cancel_futures=True)
        stack.callback(address.withdraw)
        with private_sockets():
            server = new_server(str(address), _Forwarder(channels, rule), pool)
        server.start()
        stack.callback(lambda: server.stop(0).wait(_STOP_SECONDS))
        yield
