"""A message to or from the host: its version and its fields, marshalled and framed.

Not msgpack, which takes a runner longer to import than all else that it does.
"""

from __future__ import annotations

import marshal

from spawnfs.base import framing
from spawnfs.base.errors import SpawnfsError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

NAME = "worker-host"
VERSION = 7


def encode(fields: dict[str, Any]) -> bytes:
    return framing.frame(marshal.dumps((VERSION, fields)))


def decode(body: bytes | bytearray) -> dict[str, Any]:
    try:
        version, fields = marshal.loads(body)
    except (EOFError, TypeError, ValueError):
        version = None
    if version != VERSION:
        raise SpawnfsError("the host is another version of spawnfs; run `spawnfs daemon stop`")
    return dict(fields)
