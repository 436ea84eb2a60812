"""Calls to one server: its address and credentials, deadlines, cancellation and retries."""

import contextlib
import os
import random
import re
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import grpc

import spawnfs
from spawnfs.base import limits, stalls
from spawnfs.base.cancel import Cancel
from spawnfs.base.errors import InputError, describe
from spawnfs.base.paths import AnyPath
from spawnfs.base.protobufs import Message, parse
from spawnfs.base.reapi import messages, pb
from spawnfs.base.reapi.messages import Code, Method, StatusError, seconds_of

_T = TypeVar("_T")
_Covariant = TypeVar("_Covariant", covariant=True)
_M = TypeVar("_M", bound=Message)
_RETRYABLE = {
    Code.UNAVAILABLE, Code.ABORTED, Code.RESOURCE_EXHAUSTED, Code.INTERNAL, Code.UNKNOWN,
    Code.DEADLINE_EXCEEDED,
}  # fmt: skip
_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_ASKED_PAUSE = 0.1, 5, 60
SLOWEST_BYTES_PER_SECOND = 1 << 16
SETTINGS = {
    "grpc.max_receive_message_length": limits.MESSAGE_BYTES,
    # gRPC's own pause before it reconnects would outlast our retries.
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1000,
    "grpc.use_local_subchannel_pool": 1,
}


@dataclass(frozen=True)
class Endpoint:
    url: str
    instance: str = ""
    headers: tuple[tuple[str, str], ...] = ()
    authority: AnyPath | None = None
    certificate: AnyPath | None = None
    key: AnyPath | None = None
    retries: int = 5
    timeout: float = 60

    def target(self) -> tuple[str, bool]:
        """gRPC's name for the server, and whether to use TLS. As in Bazel, TLS is the default."""
        if path := self.socket_path():
            return f"unix:{path}", False
        found = re.fullmatch(
            r"(?:(grpcs?|https?)://)?([\w.-]+|\[[\da-fA-F:.]+\])(:\d+)?/?", self.url
        )
        if found is None:
            raise InputError(
                f"{self.url!r} is not grpc://HOST:PORT, grpcs://HOST:PORT or unix:PATH"
            )
        secure = found[1] not in ("grpc", "http")
        return f"dns:///{found[2]}{found[3] or (':443' if secure else ':80')}", secure

    def socket_path(self) -> str | None:
        found = re.fullmatch("unix:(?://)?(.+)", self.url)
        return os.path.abspath(found[1]) if found else None


class GrpcCall(Protocol[_Covariant]):
    """What gRPC gives for a call in flight."""

    def result(self) -> _Covariant: ...
    def __iter__(self) -> Iterator[_Covariant]: ...
    def cancel(self) -> object: ...


class Channel:
    """Threads share one. It connects at the first call."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        about = pb.RequestMetadata(
            tool_details=pb.Pair(name="spawnfs", value=spawnfs.__version__),
            tool_invocation_id=str(uuid.uuid4()),
        )
        self._metadata = (
            *(_header(*pair) for pair in endpoint.headers),
            (messages.METADATA_HEADER, about.SerializeToString()),
        )
        target, secure = endpoint.target()
        files = (endpoint.authority, endpoint.key, endpoint.certificate)
        if any(files) and not secure:
            raise InputError(f"a TLS certificate or key is given, but {endpoint.url} has no TLS")
        if bool(endpoint.key) != bool(endpoint.certificate):
            raise InputError("a TLS client needs both its certificate and its key")
        if secure:
            credentials = grpc.ssl_channel_credentials(*map(_pem, files))
            self._grpc = grpc.secure_channel(target, credentials, list(SETTINGS.items()))
        else:
            self._grpc = grpc.insecure_channel(target, list(SETTINGS.items()))

    def start(
        self, method: Method[_M], request: Message | Iterator[Message], timeout: float | None
    ) -> "GrpcCall[_M]":
        """A call with one response."""
        shape = "stream_unary" if isinstance(request, Iterator) else "unary_unary"
        return self._begin(self._stub(shape, method).future, request, timeout)

    def stream(self, method: Method[_M], request: Message, timeout: float | None) -> "GrpcCall[_M]":
        """A call with many."""
        return self._begin(self._stub("unary_stream", method), request, timeout)

    def _stub(self, shape: str, method: Method[_M]) -> Any:
        return getattr(self._grpc, shape)(
            f"/{method.service}/{method.name}",
            lambda each: each.SerializeToString(),
            method.response.FromString,
        )

    def _begin(
        self, stub: "Callable[..., GrpcCall[_M]]", request: object, timeout: float | None
    ) -> "GrpcCall[_M]":
        return stub(request, timeout=timeout or None, metadata=self._metadata)

    def close(self) -> None:
        self._grpc.close()


def _header(name: str, value: str) -> tuple[str, str | bytes]:
    name = name.lower()
    if not re.fullmatch(r"[a-z0-9_.-]+", name):
        raise InputError(f"{name!r} cannot be the name of a header")
    if name.endswith("-bin"):
        return name, os.fsencode(value)
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"the value of the header {name!r} is not printable ASCII")
    return name, value


def _pem(path: AnyPath | None) -> bytes | None:
    if not path:
        return None
    try:
        with open(path, "rb") as file:
            data = file.read(limits.MIB)
    except OSError as error:
        raise InputError(f"cannot read the TLS file {describe(error)}") from None
    if b"-----BEGIN " not in data:
        raise InputError(f"the TLS file {path} is not in PEM format")
    return data


@dataclass
class Caller:
    """The calls made for one action."""

    channel: Channel
    cancel: Cancel = field(default_factory=Cancel)
    warn: Callable[[str], None] = lambda _: None
    attempts: list[dict[str, str]] = field(default_factory=list)
    """Each execution, and each other call that failed in a way that may pass."""

    @property
    def instance(self) -> str:
        return self.channel.endpoint.instance

    def call(self, method: Method[_M], request: Message) -> _M:
        return self.retrying(method.name, lambda: self.once(method, request))

    def once(self, method: Method[_M], request: Message, size: int = 0) -> _M:
        self.cancel.check()
        future = self.channel.start(method, request, self.channel.endpoint.timeout)
        with self.watching(future, size=size or request.ByteSize()):
            return future.result()

    @contextlib.contextmanager
    def watching(
        self, call: GrpcCall[object], stop: Callable[[], object] | None = None, *, size: int = 0
    ) -> Iterator[None]:
        """Ends `call` on cancellation or with the block, and turns its errors into ours.

        `size` is the number of bytes that it has to move.
        """
        waiting = stalls.awaiting(self.channel.endpoint.url, size / SLOWEST_BYTES_PER_SECOND)
        try:
            with self.cancel.calling(stop or call.cancel), waiting:
                yield
        except grpc.FutureCancelledError:
            self.cancel.check()
            raise StatusError(Code.CANCELLED, "the call was cancelled") from None
        except grpc.RpcError as error:
            self.cancel.check()
            rich = dict(error.trailing_metadata() or ()).get(messages.DETAILS_HEADER, b"")
            details = parse(pb.Status, rich).details
            raise StatusError(error.code().value[0], error.details() or "", details) from None
        finally:
            call.cancel()

    def retrying(
        self,
        method: str,
        attempt: Callable[[], _T],
        also: Callable[[StatusError], bool] = lambda _: False,
    ) -> _T:
        """`also` picks the errors to retry beyond those that always may pass."""
        endpoint, tries = self.channel.endpoint, 0
        while True:
            try:
                return attempt()
            except FinalError:
                raise
            except StatusError as error:
                tries += 1
                retryable = error.code in _RETRYABLE or also(error)
                if retryable:
                    self.attempts.append(
                        {"call": method, "status": error.code.name, "error": str(error)}
                    )
                said = f"{method} at {endpoint.url} failed with {error.code.name}"
                if not retryable or tries > endpoint.retries:
                    times = f" after {tries} attempts" if tries > 1 else ""
                    raise FinalError(error.code, f"{said}{times}: {error}", error.details) from None
                self.warn(f"{said}; retry {tries} of {endpoint.retries}")
                asked = seconds_of(error.detail(pb.RetryInfo).retry_delay)
            pause = min(_LONGEST_PAUSE, _FIRST_PAUSE * 2 ** min(tries - 1, 10))
            pause = max(pause * random.uniform(1, 1.2), min(asked, _LONGEST_ASKED_PAUSE))
            with stalls.excused():
                self.cancel.sleep(pause)


class FinalError(StatusError):
    """A call's last failure, which the retries of an enclosing call must not multiply."""
