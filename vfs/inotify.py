"""Linux's inotify, within a share of the user's watches. Elsewhere nothing can be watched."""

import contextlib
import ctypes
import errno
import functools
import os
import struct
import sys
import threading
from collections.abc import Iterator

from spawnfs.base.descriptors import bytes_waiting

WRITTEN = 0x2 | 0x8
"""A write; and a close after writing, which is all that tells of a write through a mapping."""
STATUS = 0x4
"""A change of mode, owner, times or link count."""
OPENED = 0x20
"""For reading or for writing: the event does not say which."""
ENTRIES = 0x40 | 0x80 | 0x100 | 0x200
"""A name came to the directory, or left it."""
GONE = 0x400 | 0x800
"""The watched file itself was removed or renamed."""
_DONT_FOLLOW, _ADD_TO_MASK = 0x2000000, 0x20000000
_EVENT = struct.Struct("iIII")

_libc = ctypes.CDLL(None, use_errno=True)


@functools.cache
def allowance() -> int:
    """Half of the user's watches. Their editor, and Bazel, need some too."""
    with contextlib.suppress(OSError):
        if sys.platform == "linux":
            with open("/proc/sys/fs/inotify/max_user_watches", "rb") as file:
                return int(file.read()) // 2
    return 0


class Inotify:
    """One thread at a time may use it. The allowance is for all of a process's together."""

    sharers = 1
    """Extra daemons each have a small part of an allowance, so that together they leave room."""
    _taken = 0
    _taking = threading.RLock()

    def __init__(self) -> None:
        self._descriptor = -1
        self._count = 0

    @property
    def is_open(self) -> bool:
        return self._descriptor >= 0

    def has_room(self, count: int) -> bool:
        return Inotify._taken + count < allowance() // self.sharers

    def add(self, path: str, mask: int) -> int:
        """The number that the events of `path` will have. A link is not followed."""
        if not self.has_room(1):
            raise OSError(errno.ENOSPC, "no more files may be watched")
        if self._descriptor < 0:
            self._descriptor = _checked(_libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        mask |= _DONT_FOLLOW | _ADD_TO_MASK
        number = _checked(_libc.inotify_add_watch(self._descriptor, os.fsencode(path), mask))
        with self._taking:
            Inotify._taken += 1
        self._count += 1
        return number

    def events(self) -> Iterator[tuple[int, str]]:
        """The new ones: a watch's number, and a name in it or ''. A loss is (-1, '')."""
        return ((number, name) for number, _, name in self.events_with_kinds())

    def events_with_kinds(self) -> Iterator[tuple[int, int, str]]:
        """As `events`, with each one's mask in the middle."""
        # Only those that wait now: a file that is written without pause would never let this end.
        if self.is_open and (waiting := bytes_waiting(self._descriptor)):
            data, at = os.read(self._descriptor, waiting), 0
            while at < len(data):
                number, mask, _, size = _EVENT.unpack_from(data, at)
                at += _EVENT.size + size
                yield number, mask, os.fsdecode(data[at - size : at].rstrip(b"\0"))

    def close(self) -> None:
        """It can be used again. Closing waits for the kernel's next quiet moment, on a thread."""
        if self.is_open:
            try:
                threading.Thread(target=os.close, args=[self._descriptor], daemon=True).start()
            except RuntimeError:
                os.close(self._descriptor)
        with self._taking:
            Inotify._taken -= self._count
        self._descriptor, self._count = -1, 0


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), "inotify refused")
    return result
