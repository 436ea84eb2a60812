"""The names and files that stay warm in a slot which no longer shows them.

The kernel frees a file's pages with its last name, and each name that it has lost costs a lookup.
So a name is not removed, but *expired*: the kernel keeps it, and asks about it again before any
use. An expired directory is *asleep*. Every path to what is below it passes that one name, so the
rest need no notice. The slot checks them if the directory is looked up again.

Linux before 6.2 cannot expire a name, and removes it.
"""

import collections

from spawnfs.base import limits
from spawnfs.base.processes import JOBS_IN_A_PROCESS
from spawnfs.vfs.cached import codec
from spawnfs.vfs.cached.directory import SlotDirectory
from spawnfs.vfs.inodes import Leaf, Version

# A larger one would push out many others, which cost far more to read for their size.
_LARGEST_FILE = limits.RESERVE_BYTES // 4


class Reserve:
    """One slot's expired names, used under its lock. `notices` gathers what to tell the kernel."""

    def __init__(self) -> None:
        # The names and the bytes that each keeps. Oldest first, and so each directory after all
        # that is hidden in it.
        self._costs = collections.OrderedDict[tuple[SlotDirectory, str], tuple[int, int]]()
        self.names = self.bytes = 0

    def hide(self, parent: SlotDirectory, name: str, notices: list[bytes]) -> None:
        """Takes a name from among those that the kernel trusts."""
        child = parent.children.pop(name)
        names, size = (1, child.size) if isinstance(child, Leaf) else _put_to_sleep(child, notices)
        if child.lookups and (isinstance(child, SlotDirectory) or _is_worth_keeping(child)):
            self._costs[parent, name], parent.hidden[name] = (names, size), child
            self.names, self.bytes = self.names + names, self.bytes + size
            notices.append(codec.expire_entry(parent.number, name))
        elif parent.lookups:
            notices.append(codec.invalidate_entry(parent.number, name))

    def has_spare_room_for(self, directory: SlotDirectory) -> bool:
        """For one that need not be hidden, and so must not cause anything to be given up."""
        children = [
            child for each in _with_all_below(directory) for child in each.children.values()
        ]
        size = sum(child.size for child in children if isinstance(child, Leaf))
        has_names = self.names + len(children) <= limits.RESERVE_NAMES // JOBS_IN_A_PROCESS
        return has_names and self.bytes + size <= limits.RESERVE_BYTES // JOBS_IN_A_PROCESS

    def hide_each(self, directory: SlotDirectory, notices: list[bytes]) -> None:
        """Leaves the kernel nothing in `directory`, at any depth, that it can use unasked."""
        for each in reversed(_with_all_below(directory)):
            for name in list(each.children):
                self.hide(each, name, notices)
            each.forget_missing(notices)
            each.forget_listing(notices)

    def take(self, parent: SlotDirectory, name: str) -> SlotDirectory | Leaf:
        """What was hidden at a name."""
        names, size = self._costs.pop((parent, name))
        self.names, self.bytes = self.names - names, self.bytes - size
        return parent.hidden.pop(name)

    def shed(self, names: int, size: int, notices: list[bytes]) -> None:
        """Gives up the oldest, until that many names and bytes have gone, or all.

        Name by name, since the kernel would keep whatever an overlay has yet to let go of.
        """
        names, size = self.names - names, self.bytes - size
        while self._costs and (self.names > names or self.bytes > size):
            parent, name = next(iter(self._costs))
            inode = self.take(parent, name)
            below = _with_all_below(inode) if isinstance(inode, SlotDirectory) else []
            for each in reversed(below):
                if each.lookups:
                    notices += [codec.invalidate_entry(each.number, n) for n in each.children]
                each.children.clear()
            if parent.lookups:
                notices.append(codec.invalidate_entry(parent.number, name))


def _with_all_below(top: SlotDirectory) -> list[SlotDirectory]:
    """Parents first."""
    directories = [top]
    for each in directories:
        directories += [child for child in each.children.values() if type(child) is SlotDirectory]
    return directories


def _put_to_sleep(top: SlotDirectory, notices: list[bytes]) -> tuple[int, int]:
    """Returns the names and the bytes that it keeps in the kernel."""
    names, size = 1, 0
    for each in _with_all_below(top):
        each.sleep()
        names += len(each.children) + len(each.missing)
        for name, child in list(each.children.items()):
            if isinstance(child, Version) and not child.was_read:
                continue
            if isinstance(child, Leaf) and child.size > _LARGEST_FILE:
                del each.children[name]
                notices.append(codec.invalidate_entry(each.number, name))
            elif isinstance(child, Leaf):
                size += child.size
    return names, size


def _is_worth_keeping(leaf: Leaf) -> bool:
    """Alone, a name costs a lookup whether it is kept or not. Only pages are worth the room."""
    is_warm = isinstance(leaf, Version) and leaf.was_read and leaf.trusted
    return is_warm and leaf.size <= _LARGEST_FILE
