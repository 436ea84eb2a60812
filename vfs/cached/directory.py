"""One directory of a slot, with all that the kernel was told about it."""

import stat
import time
import weakref

from msgspec.structs import replace

from spawnfs.vfs.cached import codec
from spawnfs.vfs.folder import Folder
from spawnfs.vfs.inodes import Inode, Leaf
from spawnfs.vfs.tree import EMPTY, Dir, Shared


class SlotDirectory(Inode):
    __slots__ = (
        "_showed", "above", "checked_at", "children", "folder", "hidden", "is_asleep", "listing",
        "missing", "mode", "mtime_ns", "prefix", "slot", "weight",
    )  # fmt: skip

    def __init__(self, slot: str, prefix: str, folder: Folder, checked_at: int, above: int = 0):
        super().__init__()
        self.above = above or self.number
        """The number of its parent."""
        self.slot = slot
        """The name of its slot."""
        self.prefix = prefix
        self.folder = folder
        self.mode, self.mtime_ns = stat.S_IFDIR | folder.mode, time.time_ns()
        self.checked_at = checked_at
        self.weight = 0
        """Names cached below, as of the last check."""
        self.children: dict[str, SlotDirectory | Leaf] = {}
        self.hidden: dict[str, SlotDirectory | Leaf] = {}
        """The names that the kernel keeps, but must ask about before it uses them."""
        self.missing: set[str] = set()
        self.listing: list[str] | None = None
        self.is_asleep = False
        """Whether it is hidden, or below one that is."""
        self._showed: weakref.ref[Shared] | None = None

    def sleep(self) -> None:
        """Lets go of its entries, or a few cached names could keep a whole tree in memory."""
        if not self.is_asleep:
            entries = self.folder.entries
            self._showed = weakref.ref(entries) if type(entries) is Shared else None
            self.folder, self.is_asleep = replace(self.folder, entries=EMPTY), True

    def last_showed(self, entries: Dir) -> bool:
        if self.is_asleep:
            return self._showed is not None and self._showed() is entries
        return self.folder.entries is entries

    def wake_unchanged(self, entries: Dir) -> None:
        """Undoes `sleep`, here and below."""
        self.folder, self.is_asleep = replace(self.folder, entries=entries), False
        for name, child in self.children.items():
            if type(child) is SlotDirectory:
                child.wake_unchanged(node if isinstance(node := entries.get(name), dict) else EMPTY)

    def forget_missing(self, notices: list[bytes]) -> None:
        if self.lookups:
            notices += [codec.invalidate_entry(self.number, name) for name in self.missing]
        self.missing.clear()

    def forget_listing(self, notices: list[bytes]) -> None:
        if self.lookups and self.listing is not None:
            notices.append(codec.invalidate_inode(self.number))
        self.listing = None
