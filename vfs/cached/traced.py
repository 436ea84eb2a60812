"""`fuse-traced`: `fuse-cached` for a build that declares too little, on a mount of its own.

An audit sees lookups, so it cannot tell reading a file from asking whether it exists, and it pays
again in each spawn for every name that a compiler looks for in vain. This mount keeps names cached,
and has the kernel report each OPEN instead. Refusing OPEN holds for a whole mount, which is why
there are two.

Its views stand in for directories on disk, so they keep those directories' modes, times and order.
"""

import os
import stat

from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.cached import codec
from spawnfs.vfs.cached.codec import Op
from spawnfs.vfs.cached.directory import Directory
from spawnfs.vfs.cached.filesystem import CachedFilesystem
from spawnfs.vfs.cached.pool import SlotPool
from spawnfs.vfs.cached.slot import Slot
from spawnfs.vfs.folder import BackingError, Folder, Found, OnDisk, find
from spawnfs.vfs.freshness import Stamp, is_racy, stamp
from spawnfs.vfs.inodes import Inline, Leaf, Leaves, Version
from spawnfs.vfs.report import Report
from spawnfs.vfs.tree import BASE, Absent, Content, Symlink

# All that is cached is checked before each spawn, so names that one spawn used would tax the rest
# for ever. A slot starts afresh once its checks have cost about twice what learning again would.
_CHECKS_PER_LOOKUP = 50
_FEWEST_LOOKUPS = 200


class _OfOneSlot(Version):
    """An OPEN names only the inode, so that must tell whose it is."""

    __slots__ = ("slot",)
    slot: Slot


class TracedSlot(Slot):
    def __init__(self, name: str, _: Leaves) -> None:
        super().__init__(name, Leaves(self._new_leaf))
        self._checks_left: int | None = None
        self.lookups = 0
        """Since it last started afresh."""

    def _new_leaf(self, view_path: str, found: OnDisk | Symlink | Content) -> Leaf:
        if not isinstance(found, OnDisk):
            return Inline(view_path, found)
        leaf = _OfOneSlot(view_path, found)
        leaf.slot, leaf.mode = self, stat.S_IFREG | found.status.st_mode & 0o777
        return leaf

    def new_report(self, audit: bool) -> Report:
        return Report([], None, set(), set())

    def retarget(
        self, root: Folder, resolver: Resolver, fresh_since: int, *, audit: bool
    ) -> list[bytes]:
        if self._checks_left is None and self.lookups:
            self._checks_left = _CHECKS_PER_LOOKUP * max(self.lookups, _FEWEST_LOOKUPS)
        afresh = False
        if self._checks_left is not None:
            self._checks_left -= self.root.weight
            if afresh := self._checks_left < 0:
                self._checks_left, self.lookups = None, 0
        return super().retarget(root, resolver, fresh_since, audit=afresh)

    @staticmethod
    def _look(folder: Folder, name: str, resolver: Resolver) -> Found | None:
        found = find(folder, name, resolver)
        # A directory that would hold nothing but hidden names is there only once the disk has it.
        return None if isinstance(found, Folder) and found.disk is None else found

    @staticmethod
    def _names(folder: Folder) -> list[str]:
        entries, disk = folder.entries, folder.disk or "/"
        try:
            listed = os.listdir(disk)
        except OSError as error:
            raise BackingError(disk, error) from None
        listed += [name for name, node in entries.items() if type(node) is Content]
        return [name for name in dict.fromkeys(listed) if type(entries.get(name)) is not Absent]

    def _date(self, directory: Directory) -> Stamp | None:
        """Returns the stamp, if any later change will move it."""
        try:
            now = stamp(os.lstat(directory.folder.disk or "/"))
        except OSError:
            return None
        directory.mode, directory.mtime_ns = now[0], now[4]
        return None if is_racy(now) else now

    def _appeared(self, directory: Directory, old: Folder, notices: list[bytes]) -> list[str]:
        """With each missing name that is declared, as the next look for it must be seen too."""
        shown = (directory.mode, directory.mtime_ns)
        before, directory.stamp = directory.stamp, self._date(directory)
        if shown != (directory.mode, directory.mtime_ns):
            notices.append(codec.invalidate_inode(directory.number))
        entries = directory.folder.entries
        appeared = {name for name in directory.missing if name in entries or name in old.entries}
        if before is None or before != directory.stamp:
            appeared.update(super()._appeared(directory, old, notices))
        return list(appeared)

    def _lists_the_same(self, directory: Directory) -> bool:
        """False where names may be hidden, as the next listing there must be seen too."""
        return directory.folder.entries.keys() <= {BASE} and super()._lists_the_same(directory)


class TracedFilesystem(CachedFilesystem):
    def __init__(self, slots: SlotPool) -> None:
        super().__init__(slots)
        self._handlers.update({Op.OPEN: self._open, Op.RELEASE: lambda *_: b""})

    def _open(self, number: int, *_: bytes) -> bytes:
        inode = self._inode(number)
        if isinstance(inode, _OfOneSlot) and (opened := inode.slot.report.opened) is not None:
            opened.add(inode.view_path)
        return codec.OPENED

    def _saw(self, slot: Slot, directory: Directory, name: str, found: bool) -> None:
        assert isinstance(slot, TracedSlot)
        slot.lookups += 1
        if not found and name in directory.folder.entries:
            slot.report.looked_up(directory.prefix + name, exists=False)

    def _readdirplus(self, number: int, body: bytes, request: bytes) -> bytes:
        records = super()._readdirplus(number, body, request)
        if records:
            directory, slot = self._directory(number)
            slot.report.looked_up(directory.prefix, exists=False)
        return records
