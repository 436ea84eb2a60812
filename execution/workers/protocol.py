"""Bazel's worker protocol in both encodings: requests to bytes, bytes to responses. No I/O."""

import abc
import base64
import functools
import json
import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from spawnfs.execution.workers.varint import delimited, next_message
from spawnfs.vfs import limits


class Request(NamedTuple):
    arguments: Sequence[str] = ()
    inputs: Sequence[tuple[str, bytes]] = ()
    """Each view path, with its digest."""
    request_id: int = 0
    cancel: bool = False
    sandbox_dir: str = ""


class Response(NamedTuple):
    exit_code: int = 0
    output: bytes = b""
    request_id: int = 0
    was_cancelled: bool = False


class NoiseError(Exception):
    """The worker's fault: its standard output holds something other than responses."""


class Codec(abc.ABC):
    def __init__(self) -> None:
        self.unread = bytearray()
        """The caller adds to this what the worker writes. After a NoiseError it holds the noise."""

    @abc.abstractmethod
    def encode(self, request: Request) -> bytes: ...

    @abc.abstractmethod
    def next_response(self) -> Response | None:
        """Takes one from `unread`, if all of it is there."""


@functools.cache
def messages() -> Any:
    from spawnfs.daemon.protobufs import declare

    # Bazel's strings are declared as bytes, which are the same on the wire and need not be UTF-8.
    return declare(
        "worker",
        {
            "Input": {1: "bytes path", 2: "bytes digest"},
            "WorkRequest": {
                1: "repeated bytes arguments",
                2: "repeated Input inputs",
                3: "int32 request_id",
                4: "bool cancel",
                6: "string sandbox_dir",
            },
            "WorkResponse": {
                1: "int32 exit_code",
                2: "bytes output",
                3: "int32 request_id",
                4: "bool was_cancelled",
            },
        },
    )


class ProtoCodec(Codec):
    # Any character passes for a length, and much text for unknown fields. Without this check on the
    # first field, a short line of noise would wait for ever, and a long one could read as success.
    _FIRST_FIELD = re.compile(rb"[\x08\x12\x18]|\x20(?:[\x00\x01]|\Z)|\Z")

    def encode(self, request: Request) -> bytes:
        message = messages().WorkRequest(
            arguments=map(os.fsencode, request.arguments),
            request_id=request.request_id,
            cancel=request.cancel,
            sandbox_dir=request.sandbox_dir,
        )
        for path, digest in request.inputs:
            message.inputs.add(path=os.fsencode(path), digest=digest)
        return delimited(message.SerializeToString())

    def next_response(self) -> Response | None:
        from google.protobuf.message import DecodeError

        try:
            span = next_message(self.unread, 0, limits.CAPTURED_BYTES)
        except ValueError as error:
            raise NoiseError(str(error)) from None
        if span is None:
            return None
        start, end = span
        if not self._FIRST_FIELD.match(self.unread[start : min(end, start + 2)]):
            raise NoiseError("it does not start as a WorkResponse does")
        if end > len(self.unread):
            return None
        try:
            found = messages().WorkResponse.FromString(bytes(self.unread[start:end]))
        except DecodeError:
            raise NoiseError("it is not a valid WorkResponse") from None
        del self.unread[:end]
        return Response(found.exit_code, found.output, found.request_id, found.was_cancelled)


class JsonCodec(Codec):
    """Objects may follow each other with or without white space, and may span lines."""

    _OUTSIDE_STRING = re.compile(rb'[{}"]')
    _STRING_BODY = re.compile(rb'(?:[^"\\]++|\\.)*+', re.DOTALL)
    _FIELDS = (
        ("exitCode", "exit_code", int),
        ("output", "output", str),
        ("requestId", "request_id", int),
        ("wasCancelled", "was_cancelled", bool),
    )

    def __init__(self) -> None:
        super().__init__()
        self._scanned = self._depth = 0
        self._in_string = False

    def encode(self, request: Request) -> bytes:
        fields = {
            "arguments": request.arguments,
            "inputs": [
                {"path": path, "digest": base64.b64encode(digest).decode()}
                for path, digest in request.inputs
            ],
            "requestId": request.request_id,
            "cancel": request.cancel,
            "sandboxDir": request.sandbox_dir,
        }
        given = {name: value for name, value in fields.items() if value}
        return json.dumps(given, separators=(",", ":")).encode() + b"\n"

    def next_response(self) -> Response | None:
        if not self._scanned:
            self.unread[:] = self.unread.lstrip()
            if self.unread and not self.unread.startswith(b"{"):
                raise NoiseError("it is not a JSON object")
        if not self._scan():
            if len(self.unread) > limits.CAPTURED_BYTES:
                raise NoiseError(f"it is over {limits.CAPTURED_BYTES:,} bytes long")
            return None
        response = self._decode(self.unread[: self._scanned])
        del self.unread[: self._scanned]
        self._scanned = 0
        return response

    def _scan(self) -> bool:
        """Whether the object has ended. Looks at each byte once, however the stream is cut."""
        data = self.unread
        while True:
            if self._in_string:
                body = self._STRING_BODY.match(data, self._scanned)
                self._scanned = body.end() if body else self._scanned
                if data[self._scanned : self._scanned + 1] != b'"':
                    return False
                self._scanned, self._in_string = self._scanned + 1, False
            mark = self._OUTSIDE_STRING.search(data, self._scanned)
            self._scanned = mark.end() if mark else len(data)
            if mark is None:
                return False
            self._in_string = mark[0] == b'"'
            self._depth += (mark[0] == b"{") - (mark[0] == b"}")
            if not self._depth:
                return True

    def _decode(self, data: bytearray) -> Response:
        values: list[Any] = []
        try:
            found = json.loads(data.decode(errors="replace"), strict=False)
            for name, alias, kind in self._FIELDS:
                value = found.get(name, found.get(alias))
                values.append(None if value is None else msgspec.convert(value, kind, strict=False))
        except (ValueError, RecursionError, msgspec.ValidationError) as error:
            raise NoiseError(f"it is not a valid WorkResponse: {str(error)[:100]}") from None
        # Unknown fields are allowed, but a line of a JSON log must not pass for success.
        if found and not any(name in found or alias in found for name, alias, _ in self._FIELDS):
            raise NoiseError("it has none of a WorkResponse's fields")
        code, output, request_id, cancelled = values
        text = (output or "").encode(errors="replace")
        return Response(code or 0, text, request_id or 0, bool(cancelled))


CODECS: dict[str, type[Codec]] = {"proto": ProtoCodec, "json": JsonCodec}
