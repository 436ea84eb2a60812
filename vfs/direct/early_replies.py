"""Answering a write before it is made.

A program such as `cksum` writes each line by itself, and waits for each answer. Most of that wait
is its processor waking up, which takes longer than the disk write. So the answer goes first, and
the write is made meanwhile, under the lock that every later request about that view must take.

That is done only while the disk has plenty of room, so that a command meets a full one in its own
`write`. If such a write fails all the same, the spawn fails with the reason.
"""

import os
from collections.abc import Callable

from spawnfs.base import limits
from spawnfs.vfs.direct import attributes, codec
from spawnfs.vfs.direct.scratch import Scratch

_PLENTY = 1024 * limits.MIB
_BETWEEN_LOOKS = 16 * limits.MIB
"""How much a view may write before the disk's room is looked at again."""
_BLOCK = 4096
# Past this, some filesystems refuse a write for the file's size alone.
_SAFE_OFFSET = 1 << 31


def write(scratch: Scratch, request: bytes, send: Callable[[bytes], object]) -> bool:
    """Answers a WRITE to a file that is open here. False if it is left to the slow way."""
    unique, number, offset, drops_setid, data = codec.parse_whole_write(request)
    if (drops_setid and attributes.KEEPS_SETID) or offset > _SAFE_OFFSET:
        return False
    with scratch.lock:
        descriptor = scratch.descriptors.recent.get(number)
        if descriptor is None or (scratch.room <= 0 and not _has_room(scratch)):
            return False
        try:
            send(codec.written(unique, len(data)))
        except OSError:
            return True  # The mount has gone.
        scratch.room -= len(data) + _BLOCK
        try:
            write_all(descriptor, data, offset)
        except OSError as error:
            scratch.lose_write(error)
    return True


def write_all(descriptor: int, data: bytes, offset: int) -> None:
    done = os.pwrite(descriptor, data, offset)
    while done < len(data):
        done += os.pwrite(descriptor, data[done:], offset + done)


def _has_room(scratch: Scratch) -> bool:
    try:
        disk = os.statvfs(scratch.root.top)
    except OSError:
        return False
    if disk.f_bavail * disk.f_frsize > _PLENTY:
        scratch.room = _BETWEEN_LOOKS
    return scratch.room > 0
