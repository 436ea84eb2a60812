"""One command's changes to a slot, which land in a real directory: its scratch.

This does the work of an overlay. An input is copied to the scratch before it is changed, and a
name that is removed is only covered. The slot's own record of the inputs stays as it was, so once
the command ends, the kernel need forget only the names that the command touched.
"""

import errno
import os
import stat
import threading
from collections.abc import Iterator
from typing import TypeAlias

from spawnfs.base.errors import describe, refuse
from spawnfs.vfs import making
from spawnfs.vfs.cached import codec
from spawnfs.vfs.cached.directory import SlotDirectory
from spawnfs.vfs.cached.slot import Slot
from spawnfs.vfs.direct.descriptors import Descriptors
from spawnfs.vfs.direct.nodes import OwnDirectory, OwnFile
from spawnfs.vfs.folder import BackingError
from spawnfs.vfs.inodes import Inode, Leaf

Input: TypeAlias = SlotDirectory | Leaf


class Scratch:
    """Hold `lock` to use one.

    `claims` is the mount's. It has the scratch of each inode for which a slot no longer answers.
    """

    def __init__(self, slot: Slot, path: str, claims: dict[int, "Scratch"]) -> None:
        self.slot = slot
        self.lock = threading.Lock()
        self.descriptors = Descriptors(self.lose_write)
        self.nodes: dict[int, OwnFile] = {}
        self.root = OwnDirectory(slot.root, top=path)
        self.room = 0
        """How many more bytes the disk is sure to take."""
        self.is_sealed = False
        self.is_undoable = True
        """False if the kernel may hold a change that `undo` does not know of."""
        self._unlinked: dict[int, Leaf] = {}
        """Inputs that lost their name before they were changed. They may still be open."""
        self._claims = claims

    def begin(self) -> list[bytes]:
        """Shows what the scratch already holds, such as the outputs' parents. Returns notices."""
        self.root.adopt_mode(self.root.status().st_mode)
        pending = [self.root]
        for directory in pending:
            self.add(directory)
            with os.scandir(directory.path()) as entries:
                modes = {each.name: each.stat(follow_symlinks=False).st_mode for each in entries}
            for name, mode in modes.items():
                node = self._found_on_disk(directory, name, mode)
                directory.put(name, node)
                node.adopt_mode(mode)
                pending.append(node) if isinstance(node, OwnDirectory) else self.add(node)
        return self._uncover()

    def _found_on_disk(self, directory: OwnDirectory, name: str, mode: int) -> OwnFile:
        if not stat.S_ISDIR(mode):
            return OwnFile(Inode(), mode)
        below = self.child(directory, name)
        return OwnDirectory(below if isinstance(below, SlotDirectory) else Inode())

    def seal(self) -> None:
        """The command has ended. Leaves the scratch as a plain directory would have been left."""
        if self.is_sealed:
            return
        self.is_sealed = True
        self.descriptors.close_all()
        try:
            closed = [n for n in self.nodes.values() if n.withheld and (n.places or n is self.root)]
            for node in sorted(closed, key=lambda node: -len(node.path())):
                node.show_true_mode()
        except OSError as error:
            self.lose_write(error)

    def lose_write(self, error: OSError) -> None:
        """Fails the spawn, for a change that its command may believe was made."""
        self.slot.report.fault(f"one of the command's writes was lost: {describe(error)}")

    def undo(self) -> list[bytes]:
        """Gives the slot back its inputs, and returns the notices that the kernel must get."""
        for number in (*self.nodes, *self._unlinked):
            del self._claims[number]
        notices = self._uncover()
        for node in self.nodes.values():  # Or their cycles would wait for the garbage collector.
            node.places.clear()
        self.nodes, self._unlinked = {}, {}
        return notices

    def _uncover(self) -> list[bytes]:
        """Has the slot and the kernel forget each name at which the scratch differs from it."""
        notices, merged = [], [self.root]
        for directory in merged:
            assert directory.inputs is not None
            for name in directory.children.keys() | directory.removed:
                child = directory.children.get(name)
                if isinstance(child, OwnDirectory) and child.inputs is not None:
                    merged.append(child)
                else:
                    self.slot.disown(directory.inputs, name)
                    notices.append(codec.invalidate_entry(directory.inode.number, name))
            notices.append(codec.invalidate_inode(directory.inode.number))
        return notices

    def add(self, node: OwnFile) -> None:
        self.nodes[node.inode.number] = node
        self._claims[node.inode.number] = self

    def forget(self, number: int) -> None:
        """The kernel has let go of an inode, so no process has it open."""
        node = self.nodes.get(number)
        if node is not None and node.pin >= 0:
            self.descriptors.close(node)
            if not node.places:
                del self.nodes[number], self._claims[number]

    def child(self, directory: OwnDirectory, name: str) -> OwnFile | Input | None:
        inputs = directory.inputs_at(name)
        if inputs is None:
            return directory.children.get(name)
        try:
            return self.slot.child(inputs, name)
        except BackingError as error:
            raise self._fault(error, inputs.prefix + name) from None

    def input_names(self, directory: OwnDirectory) -> Iterator[str]:
        """Those that may still show through."""
        if (inputs := directory.inputs) is not None:
            try:
                yield from filter(directory.inputs_at, self.slot.listing(inputs))
            except BackingError as error:
                raise self._fault(error, inputs.prefix[:-1]) from None

    def _fault(self, error: BackingError, view_path: str) -> OSError:
        self.slot.report.fault(error.at(view_path))
        return refuse(errno.EIO)

    def known(self, number: int) -> OwnFile:
        """The file for an inode that this scratch has claimed."""
        if leaf := self._unlinked.get(number):
            return self.own(leaf)
        if number not in self.nodes:
            raise refuse(errno.ESTALE)
        return self.nodes[number]

    def own(self, inode: Inode, size: int | None = None) -> OwnFile:
        """The command's own file for an inode. An input is copied: all of it, or `size` bytes."""
        if self.is_sealed:
            raise refuse(errno.EROFS)
        if node := self.nodes.get(inode.number):
            return node
        if inode.number in self._unlinked:
            return self._copy_unlinked(self._unlinked[inode.number], size)
        if not isinstance(inode, Input) or not self.shows(inode):
            raise refuse(errno.ESTALE)
        *above, name = _view_path(inode).split("/")
        directory = self.root
        for each in above:
            directory = as_directory(self.own_child(directory, each))
        return self.own_child(directory, name, size)

    def shows(self, inode: Input) -> bool:
        return self.slot.cached_at(_view_path(inode)) is inode

    def own_child(self, directory: OwnDirectory, name: str, size: int | None = None) -> OwnFile:
        """As `own`, by name. The inputs in a directory stay where they are."""
        found = self.child(directory, name)
        if found is None:
            raise refuse(errno.ENOENT)
        if isinstance(found, OwnFile):
            return found
        path = f"{directory.path()}/{name}"
        if isinstance(found, Leaf):
            node = self._copy(found, path, size)
        else:
            making.directory(found.mode)(path)
            os.utime(path, ns=(found.mtime_ns, found.mtime_ns))
            node = OwnDirectory(found)
        directory.put(name, node)
        self.add(node)
        node.adopt_mode(found.mode)
        return node

    def _copy(self, leaf: Leaf, path: str, size: int | None) -> OwnFile:
        # The kernel changes its cached pages before it sends a write, even one that then fails.
        leaf.trusted, undoable, self.is_undoable = False, self.is_undoable, False
        try:
            making.copy_leaf(leaf, path, size)
        except BackingError as error:
            raise self._fault(error, leaf.view_path) from None
        self.is_undoable = undoable
        return OwnFile(leaf, leaf.mode)

    def _copy_unlinked(self, leaf: Leaf, size: int | None) -> OwnFile:
        name = passing_name()
        path = f"{self.root.top}/{name}"
        node = self._copy(leaf, path, size)
        node.places.append((self.root, name))
        try:
            node.adopt_mode(leaf.mode)
            self.descriptors.pin(node)
        finally:
            node.places.clear()
            os.unlink(path)
        del self._unlinked[leaf.number]
        self.add(node)
        return node

    def unlink_input(self, leaf: Leaf) -> None:
        leaf.trusted = False  # The kernel has counted its links down to 0.
        self._unlinked[leaf.number] = leaf
        self._claims[leaf.number] = self


def _view_path(inode: Input) -> str:
    return inode.view_path if isinstance(inode, Leaf) else inode.prefix[:-1]


def as_directory(node: OwnFile) -> OwnDirectory:
    if not isinstance(node, OwnDirectory):
        raise refuse(errno.ENOTDIR)
    return node


def passing_name() -> str:
    """For a file that is in the scratch only during one request."""
    return f".spawnfs-{os.urandom(8).hex()}"
