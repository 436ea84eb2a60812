"""The read-only inodes that the filesystems serve, which the views that show one may share."""

import hashlib
import itertools
import os
import stat
import threading
import time
import weakref
from collections.abc import Callable

from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.digests import sha256_of
from spawnfs.vfs.folder import BackingError, OnDisk, input_mode
from spawnfs.vfs.freshness import Stamp, has_writer, is_intact, is_racy, is_settled, stamp
from spawnfs.vfs.tree import Content, Hashed, Symlink

ROOT_INODE = 1
_FIRST_SWEEP = 4096
# O_NONBLOCK: a pipe put in a file's place must not hang the request.
_OPEN_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_numbers = itertools.count(ROOT_INODE + 1)


class Inode:
    """Anything that the kernel can hold. Numbers are never reused."""

    __slots__ = ("__weakref__", "lookups", "number")

    def __init__(self) -> None:
        self.number = next(_numbers)
        self.lookups = 0


class Leaf(Inode):
    """A file or link whose attributes and contents never change."""

    __slots__ = ("mode", "mtime_ns", "size", "trusted", "view_path")

    def __init__(self, view_path: str, mode: int, size: int, mtime_ns: int) -> None:
        super().__init__()
        self.view_path = view_path
        self.mode = mode
        self.size = size
        self.mtime_ns = mtime_ns
        self.trusted = True
        """Whether the pages that the kernel holds may serve another spawn."""

    def shows(self, found: object) -> bool:
        raise NotImplementedError


class Inline(Leaf):
    """Inline content, or a link and its target."""

    __slots__ = ("data", "source")

    def __init__(self, view_path: str, source: Symlink | Content) -> None:
        self.source = source
        if isinstance(source, Symlink):
            self.data, mode = os.fsencode(source.target), stat.S_IFLNK | 0o777
        else:
            self.data, mode = source.data, stat.S_IFREG | input_mode(source)
        super().__init__(view_path, mode, len(self.data), time.time_ns())

    def shows(self, found: object) -> bool:
        return self.trusted and isinstance(found, Symlink | Content) and found == self.source


class Version(Leaf):
    """One version of one backing file. Another version is another inode."""

    __slots__ = ("being_written", "path", "source", "stamp", "was_read")

    def __init__(self, view_path: str, found: OnDisk) -> None:
        # Without its parents' constructors, as this runs once for each cold file.
        self.number, self.lookups = next(_numbers), 0
        self.view_path, self.mode = view_path, stat.S_IFREG | input_mode(found)
        self.source, self.path, status = found.source, found.path, found.status
        self.size, self.mtime_ns, self.stamp = status.st_size, status.st_mtime_ns, stamp(status)
        self.trusted = True
        self.being_written = False
        self.was_read = False

    def shows(self, found: object) -> bool:
        return (
            self.trusted
            and isinstance(found, OnDisk)
            and found.source == self.source
            and found.path == self.path
            and self._is(found.status)
        )

    def _is(self, status: os.stat_result) -> bool:
        return stamp(status) == self.stamp

    def is_current(self, resolver: Resolver) -> bool:
        """Whether `path` is still free of links and holds this version: a quick way to `shows`."""
        above = self.path.rpartition("/")[0]
        try:
            is_plain = resolver.directory(above) == above
            return is_plain and stamp(resolver.status(self.path)) == self.stamp
        except OSError:
            return False

    def open(self) -> int:
        try:
            return os.open(self.path, _OPEN_FLAGS)
        except OSError as error:
            self.trusted = False
            raise BackingError(self.path, error) from None

    def open_and_read(self, offset: int, size: int) -> bytes:
        descriptor = self.open()
        try:
            return self.read(descriptor, offset, size)
        finally:
            os.close(descriptor)

    def read(self, descriptor: int, offset: int, size: int) -> bytes:
        """Bytes of this version, never of a later one."""
        try:
            data = self._read(descriptor, offset, min(size, self.size))
        except OSError as error:
            self.trusted = False
            raise BackingError(self.path, error) from None
        if data is None:
            self.trusted = False
            raise BackingError(self.path, "it changed while it was in use")
        return data

    def _read(self, descriptor: int, offset: int, size: int) -> bytes | None:
        if not self.was_read:
            self.being_written = has_writer(descriptor)
            if self.being_written or is_racy(self.stamp):
                self.trusted = False
            self.was_read = True
        data = os.pread(descriptor, size, offset)
        return data if is_intact(self.stamp, stamp(os.fstat(descriptor))) else None


class Blob(Version):
    """A file that is known by its SHA-256.

    A store may touch a file whenever it is asked for, so by its stamp no blob would stay warm.
    Its bytes are checked against its digest instead, as they are read.
    """

    __slots__ = ("_verified",)

    def __init__(self, view_path: str, found: OnDisk) -> None:
        super().__init__(view_path, found)
        self._verified: Stamp | None = None

    def _is(self, status: os.stat_result) -> bool:
        return status.st_size == self.size

    def _read(self, descriptor: int, offset: int, size: int) -> bytes | None:
        assert isinstance(self.source, Hashed)
        data, self.was_read = os.pread(descriptor, size, offset), True
        if len(data) == self.size:
            return data if hashlib.sha256(data).hexdigest() == self.source.digest else None
        now = stamp(os.fstat(descriptor))
        if now != self._verified:
            settled = is_settled(descriptor, now)
            if sha256_of(descriptor) != (self.source.digest, self.size):
                return None
            if data != os.pread(descriptor, size, offset):
                return None
            self._verified = now if settled else None
        return data


def new_leaf(view_path: str, found: OnDisk | Symlink | Content) -> Leaf:
    if isinstance(found, OnDisk):
        return (Blob if type(found.source) is Hashed else Version)(view_path, found)
    return Inline(view_path, found)


class Leaves:
    """Finds the inode that already shows an input, so that its cached pages serve again.

    The view path is part of the key. One inode at two paths of a view would be a hard link with a
    link count of 1, and an overlay would copy both up as one file.
    """

    def __init__(self, make: Callable[[str, OnDisk | Symlink | Content], Leaf] = new_leaf) -> None:
        self._make = make
        # A WeakValueDictionary would take longer than the `lstat` of a cold file.
        self._known: dict[object, weakref.ref[Leaf]] = {}
        self._sweep_at = _FIRST_SWEEP
        self._lock = threading.Lock()

    def get(self, view_path: str, found: OnDisk | Symlink | Content) -> Leaf:
        key = (view_path, found.source if isinstance(found, OnDisk) else found)
        with self._lock:
            known = self._known.get(key)
            leaf = None if known is None else known()
            if leaf is None or not leaf.shows(found):
                leaf = self._make(view_path, found)
                self._known[key] = weakref.ref(leaf)
                if len(self._known) > self._sweep_at:
                    self._known = {key: each for key, each in self._known.items() if each()}
                    self._sweep_at = _FIRST_SWEEP + 2 * len(self._known)
            return leaf


class InodeTable(dict[int, Inode]):
    """The inodes that the kernel holds, by number. Only requests change it."""

    def remember(self, inode: Inode) -> None:
        inode.lookups += 1
        self[inode.number] = inode

    def forget(self, number: int, count: int) -> None:
        inode = self.get(number)
        if inode is not None and number != ROOT_INODE:
            inode.lookups -= count
            if inode.lookups <= 0:
                inode.lookups = 0
                del self[number]
