"""One directory of a slot, with all that the kernel was told about it."""

import stat
import time

from spawnfs.vfs.cached import codec
from spawnfs.vfs.folder import NOTHING, Folder
from spawnfs.vfs.inodes import Inode, Leaf


class SlotDirectory(Inode):
    __slots__ = (
        "above", "checked_at", "children", "folder", "hidden", "listing", "missing", "mode",
        "mtime_ns", "prefix", "slot", "weight",
    )  # fmt: skip

    def __init__(self, slot: str, prefix: str, folder: Folder, checked_at: int, above: int = 0):
        super().__init__()
        self.above = above or self.number
        """The number of its parent."""
        self.slot = slot
        """The name of its slot."""
        self.prefix = prefix
        self.children: dict[str, SlotDirectory | Leaf] = {}
        self.hidden: dict[str, SlotDirectory | Leaf] = {}
        """The names that the kernel keeps, but must ask about before it uses them."""
        self.missing: set[str] = set()
        self.listing: list[str] | None = None
        self.begin(folder, checked_at)

    def begin(self, folder: Folder, checked_at: int) -> None:
        """The kernel must trust nothing that it has cached in it."""
        self.folder = folder
        self.mode, self.mtime_ns = stat.S_IFDIR | folder.mode, time.time_ns()
        self.checked_at = checked_at
        self.weight = 0
        """Names cached below, as of the last check."""

    def forget(self, notices: list[bytes]) -> None:
        """Has the kernel drop the listing and the missing names."""
        if self.lookups:
            notices += [codec.invalidate_entry(self.number, name) for name in self.missing]
            if self.listing is not None:
                notices.append(codec.invalidate_inode(self.number))
        self.missing.clear()
        self.listing, self.folder = None, NOTHING

    def is_blank(self) -> bool:
        """False if a process has asked about it since `forget`."""
        return not self.missing and self.listing is None
