"""Bazel's worker protocol in both encodings: requests to bytes, bytes to responses. No I/O."""

import abc
import base64
import json
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from spawnfs.base import limits
from spawnfs.base.errors import InputError
from spawnfs.base.json_stream import Splitter, StreamError
from spawnfs.base.protobufs import parse
from spawnfs.base.varint import delimited, next_message
from spawnfs.execution.workers import pb


class WorkerRequest(NamedTuple):
    arguments: Sequence[str] = ()
    inputs: Sequence[tuple[str, bytes]] = ()
    """Each view path, with its digest."""
    request_id: int = 0
    cancel: bool = False
    sandbox_dir: str = ""


class WorkerResponse(NamedTuple):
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
    def encode(self, request: WorkerRequest) -> bytes: ...

    @abc.abstractmethod
    def next_response(self) -> WorkerResponse | None:
        """Takes one from `unread`, if all of it is there."""


class ProtoCodec(Codec):
    # Any character passes for a length, and much text for unknown fields. Without this check on the
    # first field, a short line of noise would wait for ever, and a long one could read as success.
    _FIRST_FIELD = re.compile(rb"[\x08\x12\x18]|\x20(?:[\x00\x01]|\Z)|\Z")

    def encode(self, request: WorkerRequest) -> bytes:
        message = pb.WorkRequest(
            arguments=list(map(os.fsencode, request.arguments)),
            inputs=[pb.Input(path=os.fsencode(path), digest=sha) for path, sha in request.inputs],
            request_id=request.request_id,
            cancel=request.cancel,
            sandbox_dir=request.sandbox_dir,
        )
        return delimited(message.SerializeToString())

    def next_response(self) -> WorkerResponse | None:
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
            found = parse(pb.WorkResponse, bytes(self.unread[start:end]))
        except InputError:
            raise NoiseError("it is not a valid WorkResponse") from None
        del self.unread[:end]
        return WorkerResponse(found.exit_code, found.output, found.request_id, found.was_cancelled)


class JsonCodec(Codec):
    """Objects may follow each other with or without white space, and may span lines."""

    _FIELDS = (
        ("exitCode", "exit_code", int),
        ("output", "output", str),
        ("requestId", "request_id", int),
        ("wasCancelled", "was_cancelled", bool),
    )

    def __init__(self) -> None:
        super().__init__()
        self._splitter = Splitter(limits.CAPTURED_BYTES)
        self._frames: Iterator[bytes] = iter(())
        self._fed = 0
        """How much of `unread` the splitter has been given."""

    def encode(self, request: WorkerRequest) -> bytes:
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

    def next_response(self) -> WorkerResponse | None:
        try:
            frame = next(self._frames, None)
            if frame is None:
                self._frames = self._splitter.feed(bytes(self.unread[self._fed :]))
                self._fed = len(self.unread)
                frame = next(self._frames, None)
        except StreamError as error:
            raise NoiseError(str(error)) from None
        if frame is None:
            self._drop(len(self.unread) - self._splitter.pending)
            return None
        response = self._decode(frame)
        self._drop(self.unread.index(b"{") + len(frame))
        return response

    def _drop(self, size: int) -> None:
        del self.unread[:size]
        self._fed -= size

    def _decode(self, data: bytes) -> WorkerResponse:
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
        return WorkerResponse(code or 0, text, request_id or 0, bool(cancelled))


CODECS: dict[str, type[Codec]] = {"proto": ProtoCodec, "json": JsonCodec}
