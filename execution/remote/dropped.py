"""What a command changed beside its outputs, on its way from our servers to our client.

It travels in a result's auxiliary metadata, where a client skips the types that it does not know.
"""

import os

from msgspec.structs import asdict

from spawnfs.base import limits
from spawnfs.base.protobufs import parse
from spawnfs.base.reapi import pb
from spawnfs.staging.outputs.dropped import Dropped

_TYPE = "type.googleapis.com/spawnfs.Dropped"
_BYTES_OF_A_KIND = limits.MIB // 4
"""A result must fit in one message, with its outputs."""


def packed_dropped(dropped: Dropped) -> pb.Packed:
    message = pb.Dropped()
    for kind, paths in asdict(dropped).items():
        room = _BYTES_OF_A_KIND
        names = map(os.fsencode, sorted(paths))
        getattr(message, kind).extend([name for name in names if (room := room - len(name)) >= 0])
    return pb.Packed(type_url=_TYPE, value=message.SerializeToString())


def dropped_in(result: pb.ActionResult) -> Dropped:
    packed = result.execution_metadata.auxiliary_metadata
    told = (each.value for each in packed if each.type_url == _TYPE)
    message = parse(pb.Dropped, b"".join(told))
    kinds = (message.edited, message.removed, message.undeclared)
    return Dropped(*([*map(os.fsdecode, names)] for names in kinds))
