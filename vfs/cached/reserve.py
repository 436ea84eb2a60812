"""The files that stay warm in a slot which no longer shows them.

The kernel frees a file's pages with its last name. So a name that leads to pages is not removed,
but *expired*: the kernel keeps it, and asks about it again before any use. That lookup checks the
backing file, as a first one does, and the pages serve only if it gives the same inode.

Linux before 6.2 cannot expire a name, and removes it.
"""

import collections
from collections.abc import Iterable

from spawnfs.base import limits
from spawnfs.vfs.cached import codec
from spawnfs.vfs.cached.directory import SlotDirectory
from spawnfs.vfs.inodes import Leaf, Version

# A larger one would push out many others, which cost far more to read for their size.
_LARGEST_FILE = limits.RESERVE_BYTES // 4


class Reserve:
    """One slot's expired names, used under its lock. `notices` gathers what to tell the kernel."""

    def __init__(self) -> None:
        # Oldest first, and so each directory after all that is in it.
        self._sizes = collections.OrderedDict[tuple[SlotDirectory, str], int]()
        self.bytes = 0

    def __len__(self) -> int:
        return len(self._sizes)

    def hide(self, directory: SlotDirectory, names: Iterable[str], notices: list[bytes]) -> None:
        """Takes some names, and all below them, from among those that the kernel trusts."""
        order = [(directory, name) for name in names]
        for parent, name in order:
            if isinstance(child := parent.children[name], SlotDirectory):
                order += [(child, below) for below in child.children]
        for parent, name in reversed(order):
            child = parent.children.pop(name)
            if isinstance(child, SlotDirectory):
                child.forget(notices)
            if _leads_to_pages(child):
                size = self._sizes[parent, name] = child.size if isinstance(child, Leaf) else 0
                self.bytes += size
                parent.hidden[name] = child
                notices.append(codec.expire_entry(parent.number, name))
            elif parent.lookups:
                notices.append(codec.invalidate_entry(parent.number, name))

    def take(self, parent: SlotDirectory, name: str) -> SlotDirectory | Leaf:
        """What was hidden at a name."""
        self.bytes -= self._sizes.pop((parent, name))
        return parent.hidden.pop(name)

    def shed(self, names: int, size: int, notices: list[bytes]) -> None:
        """Gives up the oldest, until that many names and bytes have gone, or all."""
        names, size = len(self._sizes) - names, self.bytes - size
        while self._sizes and (len(self._sizes) > names or self.bytes > size):
            parent, name = next(iter(self._sizes))
            self.take(parent, name)
            if parent.lookups:
                notices.append(codec.invalidate_entry(parent.number, name))


def _leads_to_pages(child: SlotDirectory | Leaf) -> bool:
    if not child.lookups:
        return False
    if isinstance(child, SlotDirectory):
        return bool(child.hidden)
    is_warm = isinstance(child, Version) and child.was_read and child.trusted
    return is_warm and child.size <= _LARGEST_FILE
