"""Bazel logs some text with each byte of its UTF-8 as a Latin-1 character: `é` as `Ã©`.

Bazel 7 does so everywhere. Bazel 9 does so in the JSON log, but for the environment, and not in
the compact log. No log names its Bazel, and `Ã©` may be a real name, so one string cannot tell
how it is spelled. The strings that Bazel writes in the same way are therefore judged together.
"""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from spawnfs.base.errors import within
from spawnfs.base.protobufs import parse
from spawnfs.frontends.execlog import pb

# All UTF-8 beyond ASCII has such a pair, so most entries need no walk through their fields.
_BEYOND_ASCII = re.compile(rb"[\xc2-\xf4][\x80-\xbf]")


def mended(text: str) -> str:
    """The text that `text` spells as Latin-1, or `text` itself if it spells none."""
    try:
        return text.encode("latin-1").decode()
    except UnicodeError:
        return text


def are_latin1(texts: Collection[str], execroot: str | None = None) -> bool:
    """Whether `texts` need mending.

    Those that are paths in `execroot` decide, by the spelling under which more of them exist.
    Failing that, one that cannot be mended, such as `é`, shows that all are right as they are.
    """
    odd = {text for text in texts if not text.isascii()}
    if execroot is not None:
        as_logged = sum(os.path.lexists(f"{execroot}/{text}") for text in odd)
        as_mended = sum(
            mended(text) != text and os.path.lexists(f"{execroot}/{mended(text)}") for text in odd
        )
        if as_logged != as_mended:
            return as_mended > as_logged
    return all(mended(text) != text for text in odd)


def mended_entries(bodies: Sequence[bytes], execroot: str) -> dict[int, pb.Entry]:
    """Those of a compact log's entries that go beyond ASCII, spelled rightly, by place from 1."""
    odd: dict[int, pb.Entry] = {}
    for number, body in enumerate(bodies, 1):
        if _BEYOND_ASCII.search(body):
            with within(f"entry {number}"):
                odd[number] = parse(pb.Entry, body)
    values = (value for entry in odd.values() for _, _, value in _fields(entry))
    if are_latin1({t for v in values for t in ([v] if isinstance(v, str) else v)}, execroot):
        for entry in odd.values():
            _mend(entry)
    return odd


def _fields(message: Any) -> Iterator[tuple[Any, str, Any]]:
    """Each string or list of strings in or below `message`, after its holder and its name."""
    for field, value in message.ListFields():
        if field.type == field.TYPE_STRING:
            yield message, field.name, value
        elif field.type == field.TYPE_MESSAGE:
            for child in [value] if hasattr(value, "ListFields") else value:
                yield from _fields(child)


def _mend(entry: pb.Entry) -> None:
    for holder, name, value in _fields(entry):
        if isinstance(value, str):
            setattr(holder, name, mended(value))
        else:
            value[:] = [mended(text) for text in value]
