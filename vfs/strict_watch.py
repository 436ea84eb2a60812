"""Learning of every change to input sets, for a program that keeps them as long as it runs.

A `SetWatch` watches directories, and so misses what one batch may overlook: a write through a new
hard link, a write through a mapping that is still open, and a mount. A program can do each of those
between two spawns, as with `numpy.memmap`. So this one also watches each file, and the mounts.
"""

import contextlib
import errno
import os
from typing import TypeAlias

from spawnfs.base.descriptors import owning
from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.folder import OnDisk
from spawnfs.vfs.freshness import has_writer, stamp, which_file
from spawnfs.vfs.inotify import GONE, OPENED, STATUS, WRITTEN, Inotify
from spawnfs.vfs.mount_table import mount_table
from spawnfs.vfs.set_watch import SetWatch
from spawnfs.vfs.tree import Dir, Symlink, backing_path, leaves
from spawnfs.vfs.walk import walk

_Mounts: TypeAlias = list[tuple[str, tuple[int, int]]]
_FEW_OPENED = 64
_LARGE_SHARE = 8
"""Asking whether a file has a writer takes about this many system calls, where `stat` takes one."""


class StrictWatch:
    """One thread at a time may use it. Once it no longer holds, it is only good for closing."""

    def __init__(self, off_limits: frozenset[str]) -> None:
        self._off_limits = off_limits
        self._names = SetWatch()
        self._files = Inotify()
        self._paths: dict[int, str] = {}
        """Each file, by the number of its watch."""
        self._opened: set[int] = set()
        """A mapping begins with an `open`, so only these can have gained a writer."""
        self._is_changed = self._was_busy = False
        self._mounts: _Mounts = []

    def cover(self, tree: Dir, execroot: str) -> None:
        """Watches all of `tree` too. Raises OSError or InputError if it cannot vouch for that."""
        mounts = mount_table()
        resolver = Resolver(self._off_limits, self._names).for_sets
        assert resolver is not None
        resolver.directory(execroot.rstrip("/"))
        for _, found in walk(tree, resolver):
            if self._names.is_blind:
                break
            if isinstance(found, OnDisk):
                self._add(found.path)
        # `local` runs in the execroot if that has each input at its view path, so those count too.
        for view_path, node in leaves(tree):
            if (place := f"{execroot.rstrip('/')}/{view_path}") != backing_path(node):
                with contextlib.suppress(OSError):
                    resolver.resolve(place, follow=not isinstance(node, Symlink))
        if self._names.is_blind:
            raise OSError(errno.ENOTSUP, "its directories cannot be watched")
        self._mounts = self._identify(mounts)

    def _add(self, path: str) -> None:
        with _open(path) as descriptor:  # First, so that the watch does not hear of this.
            self._paths[self._files.add(path, WRITTEN | STATUS | GONE | OPENED)] = path
            if has_writer(descriptor):
                raise OSError(errno.ETXTBSY, "it is open for writing", path)

    def relies_on(self, path: str) -> bool:
        """Whether a link-free path is part of what is covered, or on the way there."""
        return self._names.relies_on(path)

    def holds(self) -> bool:
        """Whether all that is covered is as it was. False too where finding out does not pay."""
        try:
            self._listen()
            if self._names.has_heard() or self._is_changed or self._is_too_busy():
                return False
            if self._mounts != self._identify(mount_table()):
                return False
            return not any(map(self._has_writer, self._opened.copy())) and not self._listen()
        except OSError:
            return False

    def _listen(self) -> bool:
        """Whether any file has changed."""
        for number, mask, _ in self._files.events_with_kinds():
            if mask == OPENED:
                self._opened.add(number)
            else:
                self._is_changed = True
        return self._is_changed

    def _is_too_busy(self) -> bool:
        """Most files are opened only while they are cold. Under `copy`, all are, for each spawn."""
        is_busy = len(self._opened) > max(_FEW_OPENED, len(self._paths) // _LARGE_SHARE)
        was_busy, self._was_busy = self._was_busy, is_busy
        return is_busy and was_busy

    def _has_writer(self, number: int) -> bool:
        with _open(self._paths[number]) as descriptor:
            # This `open` is heard too. Any that is heard with it came before the question below.
            self._listen()
            self._opened.remove(number)
            return has_writer(descriptor)

    def _identify(self, mounts: list[tuple[str, str]]) -> _Mounts:
        """The table does not tell two bind mounts at one point apart, but their inodes do."""
        points = [point for point, _ in mounts if self.relies_on(point)]
        return [(point, which_file(stamp(os.lstat(point)))) for point in points]

    def close(self) -> None:
        self._names.reset()
        self._files.close()


def _open(path: str) -> owning:
    return owning(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
