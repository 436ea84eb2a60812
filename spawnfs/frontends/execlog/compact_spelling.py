"""Mending the spelling of a compact log's entries, in whichever fields they hold text."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from spawnfs.base.errors import within
from spawnfs.base.protobufs import parse
from spawnfs.frontends.execlog import pb
from spawnfs.frontends.execlog.spelling import are_latin1, mended

# All UTF-8 beyond ASCII has such a pair, so most entries need no walk through their fields.
_BEYOND_ASCII = re.compile(rb"[\xc2-\xf4][\x80-\xbf]")


def mend_entries(bodies: Sequence[bytes], execroot: str) -> list[bytes]:
    """The serialized entries with their text spelled rightly."""
    odd: dict[int, pb.Entry] = {}
    for at, body in enumerate(bodies):
        if _BEYOND_ASCII.search(body):
            with within(f"entry {at + 1}"):
                odd[at] = parse(pb.Entry, body)
    result = list(bodies)
    if are_latin1({text for entry in odd.values() for text in _texts(entry)}, execroot):
        for at, entry in odd.items():
            _mend(entry)
            result[at] = entry.SerializeToString()
    return result


def _fields(message: Any) -> Iterator[tuple[Any, str, Any]]:
    """Each string or list of strings in or below `message`, after its holder and its name."""
    for field, value in message.ListFields():
        if field.type == field.TYPE_STRING:
            yield message, field.name, value
        elif field.type == field.TYPE_MESSAGE:
            for child in [value] if hasattr(value, "ListFields") else value:
                yield from _fields(child)


def _texts(entry: pb.Entry) -> Iterator[str]:
    for _, _, value in _fields(entry):
        yield from [value] if isinstance(value, str) else value


def _mend(entry: pb.Entry) -> None:
    for holder, name, value in _fields(entry):
        if isinstance(value, str):
            setattr(holder, name, mended(value))
        else:
            value[:] = [mended(text) for text in value]
