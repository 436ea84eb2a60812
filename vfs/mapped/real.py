"""Nodes that pass operations through to a real file or directory on disk."""

import errno
import os
import stat
import threading
import time
from collections.abc import Hashable
from typing import NamedTuple, Protocol

from spawnfs.base.errors import refuse
from spawnfs.vfs.freshness import Stamp, is_settled, stamp
from spawnfs.vfs.inodes import Inode
from spawnfs.vfs.mapped.numbers import Claim
from spawnfs.vfs.mapped.view import Aliases, Attributes, MappedView


class Parent(Protocol):
    """A directory of a view."""

    view: MappedView

    def disk_path(self) -> str: ...


class NewAttributes(NamedTuple):
    """The attributes to set; None leaves one alone."""

    mode: int | None = None
    uid: int | None = None
    gid: int | None = None
    size: int | None = None
    atime_ns: int | None = None
    mtime_ns: int | None = None

    def applied_to(self, old: Attributes) -> Attributes:
        """For a node that is no longer on disk."""
        given = {f"st_{name}": value for name, value in self._asdict().items() if value is not None}
        if self.mode is not None:
            given["st_mode"] = stat.S_IFMT(old.st_mode) | stat.S_IMODE(self.mode)
        return old._replace(**given, st_ctime_ns=time.time_ns())


def identity(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_dev, status.st_ino, stat.S_IFMT(status.st_mode)


def aliases_of(view: MappedView, status: os.stat_result) -> Aliases:
    if view.private and stat.S_ISDIR(status.st_mode):
        return Aliases()
    # A scratch file is kept apart: once collected, it may turn up in a view with other rules.
    device, number, kind = identity(status)
    key = (device, number, id(view) if view.private else kind)
    return view.shared.on_disk.setdefault(key, Aliases())


class RealNode(Inode):
    """What files and directories on disk have in common."""

    def __init__(self, view: MappedView, writable: bool) -> None:
        super().__init__()
        self.view = view
        self.writable = writable
        self.aliases: Aliases | None = None
        self.claim: Claim | None = None

    def attributes(self) -> os.stat_result | Attributes:
        raise NotImplementedError

    def locate(self) -> str | int:
        """A path or descriptor for the node on disk."""
        raise NotImplementedError

    def locate_to_change(self) -> str | int:
        if not self.writable:
            raise refuse(errno.EPERM)
        return self.locate()

    def other_aliases(self) -> list[Inode]:
        if self.aliases is None or len(self.aliases) < 2:
            return []
        return [alias for alias in self.aliases.members() if alias is not self]

    def changed(self) -> None:
        """Keeps the other mappings of the same file coherent."""
        for alias in self.other_aliases():
            self.view.shared.kernel.drop_attributes(alias)

    def change(self, change: NewAttributes, descriptor: int | None = None) -> None:
        target = self.locate_to_change() if descriptor is None else descriptor
        follow = isinstance(target, int)
        if change.size is not None:
            # The kernel has checked permission, and a descriptor that we hold may be read-only.
            held = descriptor is None and isinstance(self, RealFile) and self.writers
            os.truncate(next(iter(held)) if held else target, change.size)
        if change.uid is not None or change.gid is not None:
            uid, gid = (-1 if value is None else value for value in (change.uid, change.gid))
            os.chown(target, uid, gid, follow_symlinks=follow)
        if change.mode is not None:
            if stat.S_ISLNK(self.attributes().st_mode):
                raise refuse(errno.EOPNOTSUPP)
            os.chmod(target, stat.S_IMODE(change.mode))
        if change.atime_ns is not None or change.mtime_ns is not None:
            now = self.attributes()
            atime = now.st_atime_ns if change.atime_ns is None else change.atime_ns
            mtime = now.st_mtime_ns if change.mtime_ns is None else change.mtime_ns
            os.utime(target, ns=(atime, mtime), follow_symlinks=follow)
        self.changed()


class RealFile(RealNode):
    """Anything on disk but a directory. Its hard links are one node.

    It remembers where it was seen instead of holding a descriptor, which would cost one for each
    inode in the kernel's cache. A place is a directory node and a name, so it follows renames.
    """

    def __init__(self, view: MappedView, writable: bool, status: os.stat_result) -> None:
        super().__init__(view, writable)
        self.identity = identity(status)
        self.places: dict[tuple[Parent | None, str], None] = {}
        self.descriptors: set[int] = set()
        self.writers: set[int] = set()
        # Held to use a descriptor that another handle owns: closed, its number may be reused.
        self._descriptors_lock = threading.RLock()
        # The versions that the kernel's pages and its attributes come from.
        self._cached: Stamp | None = None
        self._reported: Stamp | None = None
        # Its ctime just after it lost its last name, and just before.
        self._unlinked_at: tuple[int, int] | None = None

    @classmethod
    def at(
        cls,
        view: MappedView,
        writable: bool,
        place: tuple[Parent | None, str],
        status: os.stat_result,
    ) -> "RealFile":
        aliases = aliases_of(view, status)
        key = (identity(status), writable, view.ttl)
        for node in aliases.members():
            if isinstance(node, RealFile) and (node.identity, node.writable, node.view.ttl) == key:
                if node.claim is not None and node.view is not view:
                    view.numbers.keep(node.claim)
                break
        else:
            node = cls(view, writable, status)
            node.claim = view.numbers.restore(node._key(writable), node)
            node.aliases = aliases
            aliases.add(node)
        if place not in node.places:
            alive = [p for p in tuple(node.places) if p[0] is None or p[0].view.alive]
            node.places = dict.fromkeys([*alive, place])
        return node

    def _key(self, writable: bool) -> Hashable:
        return self.identity, writable, id(self.view) if self.view.private else self.view.ttl

    def change(self, change: NewAttributes, descriptor: int | None = None) -> None:
        with self._descriptors_lock:
            super().change(change, descriptor)

    def changed(self) -> None:
        super().changed()
        # The kernel drops pages by itself on seeing a new mtime, but a coarse clock may show none.
        for alias in self.other_aliases():
            if isinstance(alias, RealFile) and alias.descriptors:
                self.view.shared.kernel.drop_pages_soon(alias)

    def _found(self) -> tuple[str, os.stat_result] | None:
        for directory, name in tuple(self.places):
            try:
                path = name if directory is None else f"{directory.disk_path()}/{name}"
                status = os.lstat(path)
            except OSError:
                continue
            if identity(status) == self.identity:
                return path, status
        return None

    def locate(self) -> str | int:
        found = self._found()
        if found is not None:
            return found[0]
        if self.descriptors:
            return next(iter(self.descriptors))
        # Makes the kernel look the name up again.
        raise refuse(errno.ESTALE)

    def attributes(self) -> os.stat_result | Attributes:
        with self._descriptors_lock:
            if self.descriptors:
                status = os.fstat(next(iter(self.descriptors)))
            elif found := self._found():
                status = found[1]
            else:
                raise refuse(errno.ESTALE)
        self._reported = stamp(status)
        if self._unlinked_at is not None and self._unlinked_at[0] == status.st_ctime_ns:
            # Linux moves ctime when the last name goes. POSIX does not ask for that, and programs
            # written for the original sandboxfs expect nothing but the link count to change.
            return Attributes.of(status)._replace(st_ctime_ns=self._unlinked_at[1])
        return status

    def unlinked(self, place: tuple[Parent, str], status: os.stat_result) -> None:
        """`status` is from just before."""
        self.places.pop(place, None)
        self.changed()
        if status.st_nlink > 1:
            return
        for writable in (False, True):
            place[0].view.numbers.retire(self._key(writable))
        with self._descriptors_lock:
            if self.descriptors and self.view.verbatim:
                self._unlinked_at = self.attributes().st_ctime_ns, status.st_ctime_ns
            if not self.descriptors and self.aliases is not None:
                # The disk may give this inode number to the very next file.
                self.aliases.clear()

    def open(self, flags: int) -> tuple[int, bool]:
        """A descriptor, and whether the pages that the kernel holds are still good."""
        writes = flags & (os.O_ACCMODE | os.O_TRUNC) != os.O_RDONLY
        with self._descriptors_lock:
            target = self.locate_to_change() if writes else self.locate()
            if isinstance(target, int):
                descriptor = os.open(f"/dev/fd/{target}", open_flags(flags))
            else:
                descriptor = os.open(target, open_flags(flags) | os.O_NOFOLLOW)
        self.opened(descriptor, flags)
        if flags & os.O_TRUNC:
            self.changed()
        if self.view.private:
            return descriptor, True
        now = stamp(os.fstat(descriptor))
        unchanged = self._cached == now
        if not unchanged:
            self._cached = now if not writes and is_settled(descriptor, now) else None
        if self._reported != now:
            self.view.shared.kernel.drop_attributes(self)
        return descriptor, unchanged

    def opened(self, descriptor: int, flags: int) -> None:
        self.descriptors.add(descriptor)
        if flags & os.O_ACCMODE != os.O_RDONLY:
            self.writers.add(descriptor)

    def close(self, descriptor: int) -> None:
        with self._descriptors_lock:
            self.descriptors.discard(descriptor)
            self.writers.discard(descriptor)
        try:
            # With a name left that we have not seen, it must be found again as the same node.
            unused = not self.places and not self.descriptors
            if unused and self.aliases is not None and not os.fstat(descriptor).st_nlink:
                self.aliases.discard(self)
        finally:
            os.close(descriptor)


def open_flags(flags: int) -> int:
    """The kernel gives each write its offset, and O_APPEND would make `pwrite` ignore it."""
    return flags & (os.O_ACCMODE | os.O_TRUNC | os.O_SYNC) | os.O_NONBLOCK
