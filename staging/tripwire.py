"""Learning with one system call that none of many files has been touched, by way of inotify."""

import contextlib
import ctypes
import functools
import os
import sys
import threading
from collections.abc import Collection
from pathlib import Path

# A write, a change of status or of link count, a close after writing, a removal and a rename. Only
# a watch on the file itself hears of those that are made through a hard link.
_ANY_CHANGE = 0x2 | 0x4 | 0x8 | 0x400 | 0x800
_DONT_FOLLOW = 0x2000000


@functools.cache
def _allowance() -> int:
    """Half of the user's watches. Their editor, and Bazel, need some too."""
    with contextlib.suppress(OSError):
        if sys.platform == "linux":
            return int(Path("/proc/sys/fs/inotify/max_user_watches").read_text()) // 2
    return 0


class Tripwire:
    _taken = 0
    _taking = threading.Lock()

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._descriptor = -1
        self._count = 0

    @property
    def is_set(self) -> bool:
        return self._descriptor >= 0

    def add(self, paths: Collection[str]) -> None:
        """If they cannot all be watched, none is, nor any that was."""
        with self._taking:
            Tripwire._taken += len(paths)
            self._count += len(paths)
            fits = Tripwire._taken < _allowance()
        if fits and not self.is_set:
            self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if fits and self.is_set:
            watch = functools.partial(self._libc.inotify_add_watch, self._descriptor)
            if all(watch(os.fsencode(path), _ANY_CHANGE | _DONT_FOLLOW) >= 0 for path in paths):
                return
        self.close()

    def was_quiet(self) -> bool:
        """Since this was last asked. False if nothing is watched."""
        quiet = self.is_set
        with contextlib.suppress(BlockingIOError):
            while self.is_set and os.read(self._descriptor, 1 << 16):
                quiet = False
        return quiet

    def close(self) -> None:
        if self.is_set:
            os.close(self._descriptor)
        with self._taking:
            Tripwire._taken -= self._count
        self._descriptor, self._count = -1, 0
