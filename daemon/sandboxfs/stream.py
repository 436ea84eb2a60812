"""Cuts a stream of bytes into JSON objects as it arrives, in linear time. It does no I/O."""

import codecs
import json
import re
from collections.abc import Iterator

from spawnfs.vfs import limits
from spawnfs.vfs.errors import InputError

# Python sees only the brackets that matter: one match passes over strings and the flat objects
# that make up most of a request. Possessive forms would do, but are broken before Python 3.11.5.
_PLAIN = rb'[^"{}\[\]]*'
_STRING = rb'"[^"\\\x00-\x1f]*"'
_FLAT = rb"\{%b(?:%b%b)*\}" % (_PLAIN, _STRING, _PLAIN)
_SKIP = re.compile(rb"%b(?:(?:%b|%b)%b){0,1000}" % (_PLAIN, _STRING, _FLAT, _PLAIN))
_SKIP_PLAIN = re.compile(_PLAIN)
_STRING_END = re.compile(rb'["\\\x00-\x1f]')
_WORD = b"+-.0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
_NUMBER_START = re.compile(rb"-?(?:\d+\.?\d*(?:[eE][+-]?\d*)?)?")


class StreamError(InputError):
    """Input that is no request at all. Nothing after it can be trusted."""


def parse(frame: bytes) -> object:
    """Bytes that are not UTF-8 pass through, since file names may hold them."""
    try:
        return json.loads(frame.decode(errors="surrogateescape"))
    except ValueError as error:
        raise StreamError(f"a request is not valid JSON: {error}") from error


class Splitter:
    """Objects follow one another, with or without space, or stand in an array."""

    def __init__(self) -> None:
        self._frame = bytearray()
        self._offset = 0
        self._depth = 0
        self._string_start: int | None = None
        self._escaped = False
        self._in_array = False

    @property
    def pending(self) -> int:
        """The size so far of an unfinished request."""
        return len(self._frame)

    def feed(self, data: bytes) -> Iterator[bytes]:
        """The objects that `data` completes. Their insides are not checked yet."""
        at = 0
        while at < len(data):
            if self._depth == 0 and data[at] != ord("{"):
                self._between(data[at], self._offset + at)
                at += 1
                continue
            end = self._scan(data, at)
            if len(self._frame) + end - at > limits.MESSAGE_BYTES:
                raise StreamError(f"a request is larger than {limits.MESSAGE_BYTES:,} bytes")
            self._frame += data[at:end]
            at = end
            if self._depth == 0:
                frame, self._frame = bytes(self._frame), bytearray()
                yield frame
        self._offset += len(data)

    def check(self) -> None:
        """Fails if the unfinished request is past saving.

        Brackets alone cannot tell, and its sender may be waiting for a reply. This reads all of it,
        so it is for when the input has gone quiet.
        """
        text = bytes(self._frame[: self._string_start])
        head = text.rstrip(_WORD)
        word = text[len(head) :]
        if _NUMBER_START.fullmatch(word) or any(
            whole.startswith(word) for whole in (b"true", b"false", b"null")
        ):
            text = head
        try:
            parse(text)
        except StreamError as error:
            cause = error.__cause__
            if not isinstance(cause, json.JSONDecodeError) or cause.pos < len(cause.doc):
                raise

    def close(self) -> None:
        if self._frame:
            self.check()
            raise StreamError("the input ended in the middle of a request")

    def _between(self, byte: int, offset: int) -> None:
        if byte == ord("]" if self._in_array else "["):
            self._in_array = not self._in_array
        elif not (
            byte in b" \t\r\n"
            or (byte == ord(",") and self._in_array)
            or codecs.BOM_UTF8[offset : offset + 1] == bytes([byte])
        ):
            raise StreamError(
                f"a request must be a JSON object in UTF-8, but byte {offset} of the input is "
                + repr(bytes([byte]))[1:]
            )

    def _scan(self, data: bytes, start: int) -> int:
        """Where the current object ends in `data`, or else where `data` does."""
        at = start
        while at < len(data):
            if self._string_start is not None:
                at = self._scan_string(data, at)
                continue
            skipped = (_SKIP if 0 < self._depth < limits.NESTING else _SKIP_PLAIN).match(data, at)
            assert skipped is not None
            at = skipped.end()
            if at == len(data):
                break
            byte, at = data[at], at + 1
            if byte == ord('"'):
                self._string_start = len(self._frame) + at - 1 - start
            elif byte in b"{[":
                self._depth += 1
                if self._depth > limits.NESTING:
                    raise StreamError(f"a request nests deeper than {limits.NESTING} levels")
            else:
                self._depth -= 1
                if self._depth == 0:
                    break
        return at

    def _scan_string(self, data: bytes, at: int) -> int:
        if self._escaped:
            self._escaped = False
            return at + 1
        found = _STRING_END.search(data, at)
        if found is None:
            return len(data)
        if found[0] == b'"':
            self._string_start = None
        elif found[0] == b"\\":
            self._escaped = True
        else:
            raise StreamError(
                "a request is not valid JSON: a string holds a raw control character at byte "
                f"{self._offset + found.start()} of the input"
            )
        return found.end()
