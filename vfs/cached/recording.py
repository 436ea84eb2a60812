"""A slot for one replay, which records the files that are read and the directories listed.

An audit sees only lookups, so it cannot tell reading a file from asking whether it exists. Here
every inode is new, so the kernel has nothing cached, and must ask for each file's first bytes.

The view stands in for directories on disk, so it keeps their modes and times.
"""

import contextlib
import os

from spawnfs.vfs.cached.directory import SlotDirectory
from spawnfs.vfs.cached.slot import Kernel, Slot
from spawnfs.vfs.folder import OnDisk
from spawnfs.vfs.inodes import Inline, Leaf, Leaves, Version
from spawnfs.vfs.tree import Content, Symlink


class RecordedFile(Version):
    __slots__ = ("slot",)
    slot: Slot

    def open_and_read(self, offset: int, size: int) -> bytes:
        self.record_read()
        return super().open_and_read(offset, size)

    def record_read(self) -> None:
        if (read := self.slot.report.read) is not None:
            read.add(self.view_path)


class RecordingSlot(Slot):
    def __init__(self, name: str, kernel: Kernel) -> None:
        super().__init__(name, Leaves(self._new_leaf), kernel)

    def _new_leaf(self, view_path: str, found: OnDisk | Symlink | Content) -> Leaf:
        if not isinstance(found, OnDisk):
            inline = Inline(view_path, found)
            inline.mtime_ns = 0  # Or two replays of `tar` would differ.
            return inline
        leaf = RecordedFile(view_path, found)
        leaf.slot = self
        return leaf

    def _date(self, directory: SlotDirectory) -> None:
        directory.mtime_ns = 0
        with contextlib.suppress(OSError):
            status = os.lstat(directory.folder.disk or "")
            directory.mode, directory.mtime_ns = status.st_mode, status.st_mtime_ns
