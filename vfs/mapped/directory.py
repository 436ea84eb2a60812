"""A directory of the mapped filesystem: declared entries merged with a real directory."""

import errno
import os
import stat
import time
import weakref
from typing import TypeAlias

from spawnfs.base.errors import refuse
from spawnfs.vfs.folder import (
    NOTHING,
    BackingError,
    Folder,
    Found,
    OnDisk,
    find,
    names,
    open_folder,
)
from spawnfs.vfs.inodes import Leaf, new_leaf
from spawnfs.vfs.mapped.real import NewAttributes, RealFile, RealNode, aliases_of, identity
from spawnfs.vfs.mapped.view import Attributes, MappedView, synthetic
from spawnfs.vfs.tree import BASE, Content, Dir, File, Symlink, Tree
from spawnfs.vfs.tree import Node as TreeNode

Node: TypeAlias = "MappedDirectory | RealFile | Leaf"


class MappedDirectory(RealNode):
    """Declared entries (`folder`) come first, then those of the real directory, if there is one.

    The real directory is `anchor`, or else the one of this name in the parent's. In a private view
    it is made on the first write; elsewhere, a directory without one is read-only.
    """

    def __init__(
        self, view: MappedView, parent: "MappedDirectory | None", name: str, folder: Folder
    ) -> None:
        super().__init__(view, parent is not None and parent.writable)
        self.parent = parent
        self.name = name
        self.prefix: str = f"{parent.prefix}{name}/" if parent else ""
        self.folder = folder
        self.anchor: str | None = None
        self.identity: tuple[int, int, int] | None = None
        """That of the real directory, or None if there is none."""
        self.hidden: set[str] = set()
        self.shared_names: set[str] = set()
        """In a private view, the names that the kernel may know by an inode that views share."""
        self.unshared: dict[str, Leaf | None] = {}
        self.subdirectories: weakref.WeakValueDictionary[str, MappedDirectory] = (
            weakref.WeakValueDictionary()
        )
        self._mtime_ns = time.time_ns()
        self._last_attributes: Attributes | None = None
        """Once it is removed, its attributes: a process may still have it open, or be in it."""
        if view.private:
            view.held.add(self)

    def show(self, entries: Dir) -> None:
        base = entries.get(BASE)
        if isinstance(base, Tree) and self._passes_through(base):
            self.folder = Folder(entries)
            self.anchor_at(base.path, writable=base.writable)
        else:
            self.folder = open_folder(entries, self.view.resolver())

    def anchor_at(self, path: str, *, writable: bool) -> None:
        try:
            self.anchor = self.view.resolver().directory(path.rstrip("/"))
        except OSError as error:
            raise BackingError(path, error) from None
        self.writable = writable
        self.attach(os.lstat(self.anchor or "/"))

    def attach(self, status: os.stat_result) -> None:
        self.identity = identity(status)
        self.aliases = aliases_of(self.view, status)
        self.aliases.add(self)

    def _passes_through(self, node: "TreeNode | None") -> bool:
        if isinstance(node, File | Tree):
            return node.writable or self.view.verbatim
        return isinstance(node, str) and self.view.verbatim

    def disk_path(self) -> str:
        if not self.view.alive or self.identity is None:
            raise refuse(errno.ENOENT)
        top, steps = self, []
        while top.anchor is None:
            if top.parent is None:
                raise refuse(errno.ENOENT)
            steps.append(f"/{top.name}")
            top = top.parent
        path = ""
        for step in (top.anchor, *reversed(steps)):
            path += step
            # A link put in a directory's place may lead anywhere, even into our own mount.
            if not self.view.private and not stat.S_ISDIR(os.lstat(path or "/").st_mode):
                raise refuse(errno.ENOTDIR)
        return path

    def locate(self) -> str:
        return self.disk_path() or "/"

    def locate_to_change(self) -> str:
        if self.identity is None and self.view.private and self.parent is not None:
            path = f"{self.parent.locate_to_change()}/{self.name}"
            os.mkdir(path)
            os.chmod(path, self.folder.mode)
            self.attach(os.lstat(path))
        if self.identity is None or not self.writable:
            raise refuse(errno.EPERM)
        return self.locate()

    def attributes(self) -> os.stat_result | Attributes:
        if self._last_attributes is not None:
            return self._last_attributes
        if self.identity is not None and self.view.alive:
            try:
                return os.lstat(self.locate())
            except (FileNotFoundError, NotADirectoryError):
                if self.parent is not None:
                    raise refuse(errno.ESTALE) from None
        mode = self.folder.mode & (0o777 if self.view.private else 0o555)
        return synthetic(stat.S_IFDIR | mode, 4096, self._mtime_ns)

    def change(self, change: NewAttributes, descriptor: int | None = None) -> None:
        if self._last_attributes is None:
            super().change(change, descriptor)
        else:
            self._last_attributes = change.applied_to(self._last_attributes)

    def removed(self, status: os.stat_result | None) -> None:
        """`status` is from just before, if the directory was on disk."""
        self._last_attributes = Attributes.of(status or self.attributes())._replace(st_nlink=0)
        self._leave()
        self.parent, self.identity, self.folder = None, None, NOTHING

    def moved(self, parent: "MappedDirectory", name: str) -> None:
        self._leave()
        self.parent, self.name = parent, name
        parent.subdirectories[name] = self
        if self.claim is not None:
            self.claim = self.view.numbers.record((parent.number, name, self.identity), self)

    def _leave(self) -> None:
        if self.parent is not None:
            self.parent.subdirectories.pop(self.name, None)
        if self.claim is not None:
            self.view.numbers.retire(self.claim.key)

    def hide(self, name: str) -> None:
        """The input at `name` has gone, or has become the command's own file."""
        self.hidden.add(name)
        self.view.report.remove(self.prefix + name)

    def declared(self, name: str) -> Found | None:
        """The read-only input at `name`, unless the command has deleted it."""
        if name in self.hidden or self._passes_through(self.folder.entries.get(name)):
            return None
        return find(self.folder, name, self.view.resolver())

    def is_mapped(self, name: str) -> bool:
        if self._passes_through(self.folder.entries.get(name)):
            return True
        return self.declared(name) is not None

    def real_status(self, name: str) -> os.stat_result | None:
        if self.identity is None:
            return None
        try:
            path = f"{self.disk_path()}/{name}"
            return None if path in self.view.shared.off_limits else os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def lookup(self, name: str) -> "Node | None":
        if not self.view.alive:
            return None
        if self.view.private and self.parent is None:
            self.view.top_names.add(name)
        try:
            while True:
                folder = self.folder
                node = self._lookup(name)
                if self.folder is folder:  # Or another thread has changed the mappings meanwhile.
                    return node
        except BackingError as error:
            self.view.report.fault(error.at(self.prefix + name))
            if self.view.private:
                raise refuse(errno.EIO) from None
            return None

    def _lookup(self, name: str) -> "Node | None":
        source = self.folder.entries.get(name)
        if isinstance(source, str | File) and self._passes_through(source):
            return self._mapping(name, source)
        found = self.declared(name)
        if isinstance(found, Folder):
            return self._subdirectory(name, found, self.real_status(name))
        if found is not None:
            return self._leaf(name, found)
        status = self.real_status(name)
        if status is None:
            return None
        if stat.S_ISDIR(status.st_mode):
            return self._subdirectory(name, NOTHING, status)
        return RealFile.at(self.view, self.writable, (self, name), status)

    def _leaf(self, name: str, found: OnDisk | Symlink | Content) -> Leaf:
        if name in self.unshared:
            leaf = self.unshared[name] = self.unshared[name] or new_leaf(self.prefix + name, found)
        else:
            leaf = self.view.shared.leaves.get(self.prefix + name, found)
            if self.view.private:
                self.shared_names.add(name)
        if self.view.private:
            self.view.held.add(leaf)
        return leaf

    def unshare(self, name: str) -> bool:
        """Gives the input at `name` an inode of its own. False if it has no shared one."""
        if name not in self.shared_names:
            return False
        self.shared_names.remove(name)
        self.unshared[name] = None
        return True

    def _mapping(self, name: str, source: str | File) -> "Node":
        path, writable = (
            (source, False) if isinstance(source, str) else (source.path, source.writable)
        )
        try:
            real, status = self.view.resolver().resolve(path, follow=not self.view.verbatim)
        except OSError as error:
            raise BackingError(path, error) from None
        if not stat.S_ISDIR(status.st_mode):
            return RealFile.at(self.view, writable, (None, real), status)
        return self._subdirectory(name, Folder({BASE: Tree(real, writable)}), None)

    def _subdirectory(
        self, name: str, folder: Folder, status: os.stat_result | None
    ) -> "MappedDirectory":
        child = self.subdirectories.get(name)
        base = folder.entries.get(BASE)
        if isinstance(base, Tree) and self._passes_through(base):
            child = child or self._new_child(name, NOTHING, None)
            child.show(folder.entries)
        else:
            if status is not None and not stat.S_ISDIR(status.st_mode):
                status = None
            if base is not None and not self.view.private:
                status = None  # A read-only mapping covers what the parent has on disk.
            now = None if status is None else identity(status)
            if child is None or child.identity not in (None, now):
                child = self._new_child(name, folder, now)
            child.folder = folder
            if status is not None and child.identity is None:
                child.attach(status)
        self.subdirectories[name] = child
        return child

    def _new_child(
        self, name: str, folder: Folder, on_disk: tuple[int, int, int] | None
    ) -> "MappedDirectory":
        child = MappedDirectory(self.view, self, name, folder)
        # A private view holds on to its directories, so none of them loses its number.
        if not self.view.private:
            child.claim = self.view.numbers.restore((self.number, name, on_disk), child)
        return child

    def names(self) -> list[str]:
        """Every name that `lookup` might answer."""
        if not self.view.alive:
            return []
        try:
            declared = names(self.folder, self.view.resolver())
            found = [name for name in declared if name not in self.hidden]
        except BackingError as error:
            self.view.report.fault(error.at(self.prefix[:-1]))
            raise refuse(errno.EIO) from None
        if self.identity is None:
            return found
        return sorted({*found, *os.listdir(self.locate())})

    def entry_ttl(self, child: "Node") -> float:
        """How long the kernel may trust that `child` has its name here."""
        view = child.view if isinstance(child, MappedDirectory) else self.view
        if view is not self.view and view.private:
            return 0  # The name outlives the view, to keep its files warm.
        if self.view.report.auditing:
            return 0
        if any(isinstance(alias, RealNode) and alias.writable for alias in self.other_aliases()):
            return 0  # A rename through the other mapping cannot wait for this name to be dropped.
        return self.view.ttl

    def entry_changed(self, name: str) -> None:
        """Keeps the other mappings of the same directory coherent."""
        self.changed()
        for alias in self.other_aliases():
            self.view.shared.kernel.drop_entry_soon(alias, name)


def require_directory(node: Node) -> MappedDirectory:
    if not isinstance(node, MappedDirectory):
        raise refuse(errno.ENOTDIR)
    return node
