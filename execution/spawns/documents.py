"""Reading JSON, JSON Lines or msgpack, in whichever encoding an editor saved it."""

import contextlib
import json
import os
import sys
from typing import Any

import msgpack

from spawnfs.base import limits
from spawnfs.base.errors import InputError, describe, quote

_MSGPACK_CONTAINERS = frozenset([*range(0x80, 0xA0), *range(0xDC, 0xE0)])
_TOO_DEEP = f"it is nested more than {limits.NESTING} levels deep"


def source_name(path: str | os.PathLike[str]) -> str:
    return "standard input" if path == "-" else os.fspath(path)


def read_documents(path: str | os.PathLike[str]) -> list[Any]:
    """Every top-level value in the file, or in standard input for `-`."""
    try:
        if path == "-" and sys.stdin is None:
            raise InputError("it is closed")
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            size = os.fstat(file.fileno()).st_size
            too_large = size > limits.SPAWN_FILE_BYTES
            data = bytearray(0 if too_large else size)  # Growing it would take twice as long.
            del data[file.readinto(data) :]
            while not too_large and (chunk := file.read(1 << 24)):
                data += chunk
                too_large = len(data) > limits.SPAWN_FILE_BYTES
        if too_large:
            raise InputError(f"it is larger than {limits.SPAWN_FILE_BYTES:,} bytes")
        return decode_documents(data)
    except (OSError, InputError) as error:
        cause = error.strerror if isinstance(error, OSError) else None
        raise InputError(f"{source_name(path)}: {cause or describe(error)}") from None


def decode_documents(data: bytes | bytearray) -> list[Any]:
    binary = bool(data) and data[0] in _MSGPACK_CONTAINERS
    documents = _from_msgpack(data) if binary else _from_json(_decode_text(data))
    if not documents:
        raise InputError("it is empty")
    return documents


def _unique(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    mapping = dict(pairs)
    if len(mapping) != len(pairs):
        for key, value in pairs:
            if mapping[key] != value:
                raise InputError(f"{quote(key)} is given twice, with two sources or values")
    return mapping


def _decode_text(data: bytes | bytearray) -> str:
    encoding = json.detect_encoding(bytes(data[:4]))
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"line {line}: byte 0x{data[error.start]:02x} is not valid {encoding.upper()}; save "
            "the file as UTF-8, and write a raw byte 0xNN in a file name as \\udcNN"
        ) from None


def _from_json(text: str) -> list[Any]:
    # Most files hold one document, and finding its end first would only slow a large one down.
    with contextlib.suppress(ValueError, RecursionError):
        return [json.loads(text, object_pairs_hook=_unique)]
    from spawnfs.base import json_stream

    return list(json_stream.values([text.rstrip().rstrip("\x1a").encode()], b"{[", _unique))


def _from_msgpack(data: bytes | bytearray) -> list[Any]:
    unpacker = msgpack.Unpacker(
        max_buffer_size=len(data),
        max_array_len=min(len(data), limits.INPUTS),
        max_map_len=min(len(data), limits.INPUTS),
        unicode_errors="surrogateescape",
        object_pairs_hook=_unique,
    )
    unpacker.feed(data)
    documents, end = [], 0
    try:
        for document in unpacker:
            documents.append(document)
            end = unpacker.tell()
    except (msgpack.StackError, RecursionError):
        raise InputError(_TOO_DEEP) from None
    except (ValueError, TypeError, OverflowError, msgpack.UnpackException) as error:
        raise InputError(f"not valid msgpack after byte {end}: {error or 'malformed'}") from None
    if end != len(data):
        raise InputError(f"the msgpack ends too early, after byte {end}")
    return documents
