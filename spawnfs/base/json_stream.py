"""Cuts a stream of bytes into JSON values as it arrives, in linear time. It does no I/O."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from spawnfs.base import limits
from spawnfs.base.errors import InputError

# Python sees only the brackets that matter: one match passes over strings and the shallow objects
# that make up most of a value. Possessive forms would do, but are broken before Python 3.11.5.
_PLAIN = rb'[^"{}\[\]]*'
_STRING = rb'"[^"\\]*"'
_FLAT = rb"\{%b(?:%b%b)*\}" % (_PLAIN, _STRING, _PLAIN)
_SHALLOW = rb"\{%b(?:(?:%b|%b)%b){0,20}\}" % (_PLAIN, _STRING, _FLAT, _PLAIN)
_SKIP = re.compile(rb"%b(?:(?:%b|%b)%b){0,1000}" % (_PLAIN, _STRING, _SHALLOW, _PLAIN))
_SKIP_PLAIN = re.compile(_PLAIN)
_STRING_END = re.compile(rb'["\\]')
_WORD = b"+-.0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
_WORD_START = rb"-?(?:\d+\.?\d*(?:[eE][+-]?\d*)?)?|t(?:ru?|rue)?|f(?:al?|alse?)?|n(?:ul?|ull)?"
# Files that were joined with `cat` have a byte order mark before each part.
_BETWEEN = b" \t\r\n\xef\xbb\xbf"


class StreamError(InputError):
    """Input that is no JSON. Nothing after it can be trusted."""

    def __init__(self, place: tuple[int, int] | None, cause: str) -> None:
        super().__init__(f"line {place[0]}, column {place[1]}: {cause}" if place else cause)


def parse(frame: bytes, place: tuple[int, int] = (1, 1), **settings: Any) -> Any:
    """One value, which starts at `place`. Bytes that are not UTF-8 pass, as in file names."""
    try:
        return json.loads(frame.decode(errors="surrogateescape"), **settings)
    except json.JSONDecodeError as error:
        before, after = error.doc[: error.pos][-200:], error.doc[error.pos :][:200]
        cause = _advice(before, after) or f"not valid JSON: {error.msg.removesuffix(' at')}"
        column = error.colno + (place[1] - 1 if error.lineno == 1 else 0)
        raise StreamError((place[0] + error.lineno - 1, column), cause) from error
    except ValueError:
        raise StreamError(place, "it holds a number with too many digits") from None


class Splitter:
    """Values follow one another, with or without space. Each starts with one of `openers`."""

    def __init__(self, limit: int, openers: bytes = b"{") -> None:
        self._limit = limit
        self._openers = openers
        self._frame = bytearray()
        self.place = (1, 1)
        """The line and column at which the current value starts."""
        self._depth = 0
        self._string_start: int | None = None
        self._escaped = False

    @property
    def pending(self) -> int:
        """The size so far of an unfinished value."""
        return len(self._frame)

    def feed(self, data: bytes) -> Iterator[bytes]:
        """The values that `data` completes. Their insides are not checked until `parse`."""
        at = 0
        while at < len(data):
            if self._depth == 0 and data[at] not in self._openers:
                if not self.skips(data[at]):
                    found = data[at : at + 8].decode(errors="replace")
                    expected = f"not valid JSON: expected an object in UTF-8, not {found[0]!a}"
                    raise StreamError(self.place, _advice("", found) or expected)
                self._pass(data[at : at + 1])
                at += 1
                continue
            end = self._scan(data, at)
            if len(self._frame) + end - at > self._limit:
                raise StreamError(self.place, f"a JSON value is larger than {self._limit:,} bytes")
            self._frame += data[at:end]
            at = end
            if self._depth == 0:
                frame, self._frame = bytes(self._frame), bytearray()
                yield frame
                self._pass(frame)

    def skips(self, byte: int) -> bool:
        """Whether this may stand between two values."""
        return byte in _BETWEEN

    def check(self) -> None:
        """Fails if the unfinished value is past saving.

        Brackets alone cannot tell, and its sender may be waiting for a reply. This reads all of it,
        so it is for when the input has gone quiet.
        """
        text = bytes(self._frame[: self._string_start])
        head = text.rstrip(_WORD)
        try:
            parse(head if re.fullmatch(_WORD_START, text[len(head) :]) else text, self.place)
        except StreamError as error:
            cause = error.__cause__
            if not isinstance(cause, json.JSONDecodeError) or cause.pos < len(cause.doc):
                raise
        if re.search(rb"[\x00-\x1f]", self._frame[len(text) :]):
            parse(bytes(self._frame), self.place)

    def close(self) -> None:
        if self._frame:
            self.check()
            self._pass(self._frame)
            raise StreamError(self.place, "the JSON ends too early")

    def _pass(self, data: bytes | bytearray) -> None:
        (line, column), lines = self.place, data.count(b"\n")
        self.place = (line + lines, len(data) - data.rfind(b"\n") if lines else column + len(data))

    def _scan(self, data: bytes, start: int) -> int:
        """Where the current value ends in `data`, or else where `data` does."""
        at = start
        while at < len(data):
            if self._string_start is not None:
                at = self._scan_string(data, at)
                continue
            skipped = (_SKIP if 0 < self._depth < limits.NESTING - 1 else _SKIP_PLAIN).match(
                data, at
            )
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
                    raise StreamError(
                        self.place, f"it is nested more than {limits.NESTING} levels deep"
                    )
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
        else:
            self._escaped = True
        return found.end()


def values(
    chunks: Iterable[bytes], openers: bytes = b"{", pairs: Callable[[Any], Any] | None = None
) -> Iterator[Any]:
    """Each value of a file in turn, holding one at a time. `pairs` makes its objects."""
    splitter = Splitter(limits.SPAWN_FILE_BYTES, openers)
    for chunk in chunks:
        for frame in splitter.feed(chunk):
            yield parse(frame, splitter.place, object_pairs_hook=pairs)
    splitter.close()


def _advice(before: str, after: str) -> str | None:
    """For the mistakes that people make when they write JSON by hand."""
    if after.startswith(("//", "/*", "#")):
        return "JSON has no comments; remove this one"
    if re.match(r",\s*[\]}]", after) or (after[:1] in ("]", "}") and before.rstrip()[-1:] == ","):
        return "JSON allows no trailing comma; remove it"
    if after.startswith(("'", "\u201c", "\u201d", "\u2018")):
        return "JSON strings need plain double quotes"
    return None
