"""Requests and replies, with long or short keys."""

import contextlib
import json
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from spawnfs.base import limits
from spawnfs.base.errors import InputError, quote
from spawnfs.base.json_stream import Splitter, StreamError, parse
from spawnfs.vfs.manifest import check_fields

_T = TypeVar("_T")
_REQUEST_KEYS = {"CreateSandbox": "C", "DestroySandbox": "D"}
_CREATE_KEYS = {"id": "i", "mappings": "m", "prefixes": "q"}
_MAPPING_KEYS = {
    "path": "p",
    "underlying_path": "u",
    "path_prefix": "x",
    "underlying_path_prefix": "y",
    "writable": "w",
}
_MAPPING_TYPES = {"p": str, "u": str, "x": int, "y": int, "w": bool}
_TYPE_NAMES: dict[type, str] = {
    str: "a string",
    int: "an integer",
    bool: "true or false",
    list: "an array",
    dict: "an object",
}


class Mapping(Struct, rename=_MAPPING_KEYS, forbid_unknown_fields=True, gc=False):
    path: str
    underlying_path: str
    path_prefix: int = 0
    underlying_path_prefix: int = 0
    writable: bool = False


class Create(Struct, rename=_CREATE_KEYS, forbid_unknown_fields=True):
    id: str
    mappings: list[Mapping] = []
    prefixes: dict[str, str] = {}


class Destroy(Struct):
    id: str


class Malformed(Struct):
    """A request that is wrong, but names its sandbox, so that its sender can be told."""

    id: str
    error: str


class _ShortCreate(Struct, forbid_unknown_fields=True):
    C: Create


_as_bazel_sends_it = msgspec.json.Decoder(_ShortCreate)


class RequestSplitter(Splitter):
    """Requests follow one another, or stand in an array."""

    def __init__(self) -> None:
        super().__init__(limits.MESSAGE_BYTES)
        self._in_array = False

    def skips(self, byte: int) -> bool:
        if byte == ord("]" if self._in_array else "["):
            self._in_array = not self._in_array
            return True
        return (self._in_array and byte == ord(",")) or super().skips(byte)


def decode(frame: bytes) -> Create | Destroy | Malformed:
    # Far faster than the general way, which takes over for anything else and explains it.
    with contextlib.suppress(msgspec.DecodeError, UnicodeError):
        return _as_bazel_sends_it.decode(frame).C
    try:
        request = _fields(parse(frame), _REQUEST_KEYS, "a request")
        if len(request) != 1:
            raise InputError("a request needs exactly one of 'CreateSandbox' and 'DestroySandbox'")
        if "D" in request:
            return Destroy(_typed(request["D"], str, "'DestroySandbox'"))
        body = _typed(request["C"], dict, "'CreateSandbox'")
        if "id" not in body and "i" not in body:
            raise InputError("'CreateSandbox' needs an 'id'")
        name = _typed(body.get("id", body.get("i")), str, "'id'")
    except InputError as error:
        raise StreamError(None, str(error)) from None
    try:
        return _create(name, _fields(body, _CREATE_KEYS, "'CreateSandbox'"))
    except InputError as error:
        return Malformed(name, str(error))


def reply(name: str | None, error: str | None) -> bytes:
    return json.dumps({"id": name, "error": error}, separators=(",", ":")).encode() + b"\n"


def check_count(count: int, what: str) -> None:
    if count > limits.INPUTS:
        raise InputError(f"{count:,} {what} are too many; the limit is {limits.INPUTS:,}")


def _create(name: str, fields: dict[str, object]) -> Create:
    prefixes = _typed(fields.get("q", {}), dict, "'prefixes'")
    for number, path in prefixes.items():
        _typed(path, str, f"prefix {quote(number)}")
    given = _typed(fields.get("m", []), list, "'mappings'")
    check_count(len(given), "mappings")
    mappings = []
    for index, mapping in enumerate(given):
        try:
            mappings.append(_mapping(mapping))
        except InputError as error:
            raise InputError(f"mappings[{index}]: {error}") from None
    return Create(name, mappings, prefixes)


def _mapping(value: object) -> Mapping:
    fields = _fields(value, _MAPPING_KEYS, "a mapping")
    arguments: dict[str, Any] = {}
    for long, short in _MAPPING_KEYS.items():
        if short in fields:
            arguments[long] = _typed(fields[short], _MAPPING_TYPES[short], repr(long))
        elif _MAPPING_TYPES[short] is str:
            raise InputError(f"{long!r} is missing")
    return Mapping(**arguments)


def _fields(value: object, keys: dict[str, str], what: str) -> dict[str, object]:
    """The object's fields, by their short keys."""
    given: dict[str, object] = _typed(value, dict, what)
    check_fields(given, [*keys, *keys.values()])
    fields = {keys.get(key, key): field for key, field in given.items()}
    if len(fields) < len(given):
        long = next(long for long, short in keys.items() if long in given and short in given)
        raise InputError(f"{long!r} is given twice, once as {keys[long]!r}")
    return fields


def _typed(value: object, kind: type[_T], what: str) -> _T:
    if type(value) is not kind:
        raise InputError(f"{what} must be {_TYPE_NAMES[kind]}, not {quote(value)}")
    return value
