"""The read-only inodes that both filesystems serve, each shared by all the views that show it."""

import itertools
import os
import stat
import threading
import time
import weakref

from spawnfs.vfs.backing import is_racy, signature
from spawnfs.vfs.folder import BackingError, OnDisk, input_mode
from spawnfs.vfs.tree import Content, File, Symlink

ROOT_INODE = 1
_numbers = itertools.count(ROOT_INODE + 1)


class Inode:
    """Anything that the kernel can hold. Numbers are never reused."""

    __slots__ = ("__weakref__", "lookups", "number")

    def __init__(self) -> None:
        self.number = next(_numbers)
        self.lookups = 0


class Leaf(Inode):
    """A file or link whose attributes and contents never change."""

    __slots__ = ("mode", "mtime_ns", "size", "view_path")

    def __init__(self, view_path: str, mode: int, size: int, mtime_ns: int) -> None:
        super().__init__()
        self.view_path = view_path
        self.mode = mode
        self.size = size
        self.mtime_ns = mtime_ns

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
        return isinstance(found, Symlink | Content) and found == self.source


class Version(Leaf):
    """One version of one backing file. Another version is another inode."""

    __slots__ = ("has_digest", "path", "signature", "source", "trusted")

    def __init__(self, view_path: str, found: OnDisk) -> None:
        self.source, self.path, status = found
        mode = stat.S_IFREG | input_mode(found)
        super().__init__(view_path, mode, status.st_size, status.st_mtime_ns)
        self.signature = signature(status)
        self.has_digest = isinstance(self.source, File) and self.source.digest is not None
        self.trusted = True

    def shows(self, found: object) -> bool:
        return (
            self.trusted
            and isinstance(found, OnDisk)
            and found.source == self.source
            and found.path == self.path
            and self._is(found.status)
        )

    def _is(self, status: os.stat_result) -> bool:
        if self.has_digest:
            return status.st_size == self.size
        return signature(status) == self.signature

    def open(self) -> int:
        try:
            # O_NONBLOCK: a pipe put in the file's place must not hang the request loop.
            return os.open(self.path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except OSError as error:
            self.trusted = False
            raise BackingError(self.path, error) from None

    def read(self, descriptor: int, offset: int, size: int) -> bytes:
        """Bytes of this version, never of a later one."""
        started = time.time_ns()
        try:
            data = os.pread(descriptor, min(size, self.size), offset)
            status = os.fstat(descriptor)
        except OSError as error:
            self.trusted = False
            raise BackingError(self.path, error) from None
        # Unlinking moves ctime, but the open file still holds this version.
        unlinked = status.st_nlink == 0 and signature(status)[:4] == self.signature[:4]
        if not (self._is(status) or unlinked):
            self.trusted = False
            raise BackingError(self.path, "it changed while it was in use")
        if not self.has_digest and is_racy(status.st_ctime_ns, started):
            # A write later in this clock tick would leave the signature as it is.
            self.trusted = False
        return data


class Leaves:
    """Finds the inode that already shows an input, so that its cached pages serve again.

    The view path is part of the key. One inode at two paths of a view would be a hard link with a
    link count of 1, and an overlay would copy both up as one file.
    """

    def __init__(self) -> None:
        self._known: weakref.WeakValueDictionary[object, Leaf] = weakref.WeakValueDictionary()
        self._lock = threading.Lock()

    def get(self, view_path: str, found: OnDisk | Symlink | Content) -> Leaf:
        key = (view_path, found.source if isinstance(found, OnDisk) else found)
        with self._lock:
            leaf = self._known.get(key)
            if leaf is None or not leaf.shows(found):
                if isinstance(found, OnDisk):
                    leaf = Version(view_path, found)
                else:
                    leaf = Inline(view_path, found)
                self._known[key] = leaf
            return leaf


class InodeTable(dict[int, Inode]):
    """The inodes that the kernel holds, by number. Only the request loop changes it."""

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
