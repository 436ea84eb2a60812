"""The mapped filesystem as its adapters see it: a root of views, and operations on nodes."""

import collections
import contextlib
import errno
import os
import resource
import stat
import sys
import tempfile
from typing import NamedTuple

from spawnfs.base.errors import InputError, refuse
from spawnfs.base.imitation import NO_DELAY, Delay
from spawnfs.vfs.folder import NOTHING, BackingError, Folder, open_folder
from spawnfs.vfs.inodes import ROOT_INODE, Inline, Leaf, Version
from spawnfs.vfs.mapped import edits
from spawnfs.vfs.mapped.directory import MappedDirectory, Node
from spawnfs.vfs.mapped.real import NewAttributes, RealFile
from spawnfs.vfs.mapped.view import Attributes, MappedView, MountState, synthetic
from spawnfs.vfs.report import ViewReport
from spawnfs.vfs.tree import BASE, EMPTY, Dir

# The kernel drops an inode, pages and all, with its last name. Leaving it the names of the last few
# views keeps their files warm for the next; it asks about a view's root at each use, so they are
# out of reach all the same.
_LINGERING_VIEWS = 4
STATFS = ("bsize", "frsize", "blocks", "bfree", "bavail", "files", "ffree", "favail", "namemax")


class Handle(NamedTuple):
    node: RealFile | Leaf
    descriptor: int = -1
    """An input may have none: then each read opens its backing file."""
    keep_cache: bool = True


class MountRoot(MappedDirectory):
    """The mount point: any static mappings, and beside them the views."""

    def __init__(self, view: MappedView) -> None:
        super().__init__(view, None, "", NOTHING)
        self.number = ROOT_INODE
        self.views: dict[str, MappedDirectory] = {}

    def lookup(self, name: str) -> "Node | None":
        return self.views.get(name) or super().lookup(name)

    def is_mapped(self, name: str) -> bool:
        return name in self.views or super().is_mapped(name)

    def names(self) -> list[str]:
        return sorted({*super().names(), *self.views.copy()})


class MappedFilesystem:
    """Views are added, changed and removed from any thread but the one that serves requests."""

    def __init__(
        self,
        off_limits: frozenset[str],
        *,
        ttl: float = 0,
        xattrs: bool = False,
        delay: Delay = NO_DELAY,
    ) -> None:
        self.shared = MountState(off_limits)
        self.root = MountRoot(MappedView(self.shared, ttl, verbatim=True))
        self.xattrs = xattrs
        self.requests: collections.Counter[str] = collections.Counter()
        self._delay = delay
        self._lingering: collections.deque[str] = collections.deque()
        # The rest are kept for files that commands write, which cannot do without one.
        self._last_for_inputs = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4

    def receive(self, operation: str) -> None:
        """A binding calls this first, for each request."""
        self.requests[operation] += 1
        self._delay()

    def add_view(self, name: str, view: MappedView, tree: Dir, scratch: str | None = None) -> None:
        """If the mount's root shows a directory on disk, the view covers that name in it."""
        root = MappedDirectory(view, None, "", NOTHING)
        root.show(tree)
        if scratch is not None:
            root.anchor_at(scratch, writable=True)
        if self.root.is_mapped(name) or self.root.views.setdefault(name, root) is not root:
            raise InputError(f"{name!r} already exists")
        if self.root.identity is not None:
            self.shared.kernel.drop_entry(self.root, name)

    def change_view(self, name: str, tree: Dir) -> ViewReport:
        """Makes a private view show `tree`, under a process that stays in its root."""
        root = self.root.views[name]
        old = root.view
        new = MappedView(
            self.shared, old.ttl, private=True, report=ViewReport.start(old.report.auditing)
        )
        # What can fail comes first, so that a refusal leaves the view as it was.
        folder = open_folder(tree, new.resolver())
        os.utime(root.locate())  # For programs that cache a listing by its mtime.
        root.view, root.folder = new, folder
        for each in (root.hidden, root.shared_names, root.unshared, root.subdirectories):
            each.clear()
        self._retire(old)
        for entry in old.top_names.copy():
            self.shared.kernel.drop_entry(root, entry)
        self.shared.kernel.drop_attributes(root)
        return old.report

    def remove_view(self, name: str) -> ViewReport:
        root = self.root.views.pop(name, None)
        if root is None:
            raise InputError(f"there is no view {name!r}")
        self._retire(root.view)
        root.folder = NOTHING
        if root.view.private:
            self._lingering.append(name)
            if len(self._lingering) <= _LINGERING_VIEWS:
                return root.view.report
            name = self._lingering.popleft()
            if name in self.root.views:
                return root.view.report  # The name has been given to a new view.
        self.shared.kernel.drop_entry(self.root, name)
        return root.view.report

    @staticmethod
    def _retire(view: MappedView) -> None:
        view.alive = False
        view.numbers.clear()
        held, view.held = view.held, set()
        for inode in tuple(held):
            if isinstance(inode, MappedDirectory) and inode.view is view:
                inode.folder = NOTHING

    def lookup(self, parent: MappedDirectory, name: str) -> "Node | None":
        """A lookup by a process, as opposed to one that fills a listing."""
        node = parent.lookup(name)
        if parent.view.report.auditing:
            parent.view.report.looked_up(parent.prefix + name, node is not None)
            if node is not None and node in parent.view.to_copy:
                parent.view.to_copy.remove(node)
                edits.adopt(node, parent)
                return parent.lookup(name)
        return node

    @staticmethod
    def attributes(node: Node) -> os.stat_result | Attributes:
        if isinstance(node, Leaf):
            return synthetic(node.mode, node.size, node.mtime_ns)
        return node.attributes()

    def change(self, node: Node, change: NewAttributes, handle: Handle | None = None) -> None:
        if isinstance(node, Leaf):
            raise self._read_only(node)
        node.change(change, handle.descriptor if handle and node.writable else None)

    @staticmethod
    def readlink(node: Node) -> bytes:
        if isinstance(node, Inline) and stat.S_ISLNK(node.mode):
            return node.data
        path = node.locate() if isinstance(node, RealFile) else None
        if not isinstance(path, str):
            raise refuse(errno.EINVAL)
        return os.readlink(os.fsencode(path))

    def open(self, node: Node, flags: int) -> Handle:
        if isinstance(node, MappedDirectory):
            raise refuse(errno.EISDIR)
        if isinstance(node, RealFile):
            return Handle(node, *node.open(flags))
        if flags & (os.O_ACCMODE | os.O_TRUNC) != os.O_RDONLY:
            raise self._read_only(node)
        if not isinstance(node, Version):
            return Handle(node)
        try:
            descriptor = node.open()
        except BackingError as error:
            raise self._fault(node, error) from None
        if descriptor <= self._last_for_inputs:
            return Handle(node, descriptor)
        os.close(descriptor)
        return Handle(node)

    def read(self, handle: Handle, offset: int, size: int) -> bytes:
        node = handle.node
        if isinstance(node, Inline):
            return node.data[offset : offset + size]
        if not isinstance(node, Version):
            return os.pread(handle.descriptor, size, offset)
        try:
            if handle.descriptor < 0:
                return node.open_and_read(offset, size)
            return node.read(handle.descriptor, offset, size)
        except BackingError as error:
            raise self._fault(node, error) from None

    @staticmethod
    def write(handle: Handle, offset: int, data: bytes) -> int:
        written = os.pwrite(handle.descriptor, data, offset)
        if isinstance(handle.node, RealFile):
            handle.node.changed()
        return written

    @staticmethod
    def sync(handle: Handle) -> None:
        if isinstance(handle.node, RealFile):
            os.fsync(handle.descriptor)

    @staticmethod
    def close(handle: Handle) -> None:
        if isinstance(handle.node, RealFile):
            handle.node.close(handle.descriptor)
        elif handle.descriptor >= 0:
            os.close(handle.descriptor)

    def statfs(self) -> os.statvfs_result:
        """That of a disk that writes may land on: some tools check for room first."""
        for root in (self.root, *self.root.views.copy().values()):
            if root.anchor is not None and root.writable:
                with contextlib.suppress(FileNotFoundError):
                    return os.statvfs(root.anchor or "/")
        return os.statvfs(tempfile.gettempdir())

    def xattr(self, call: str, node: Node, *arguments: object) -> object:
        """Passes `os.getxattr` or one of its kin through to the disk."""
        if not self.xattrs or sys.platform != "linux":
            raise refuse(errno.ENOSYS)
        changes = call in ("setxattr", "removexattr")
        if isinstance(node, Leaf) and changes:
            raise self._read_only(node)
        on_disk = not isinstance(node, MappedDirectory) or node.identity is not None or changes
        if isinstance(node, Leaf) or not on_disk:
            if call == "listxattr":
                return []
            raise refuse(errno.ENODATA)
        target = node.locate_to_change() if changes else node.locate()
        result = getattr(os, call)(target, *arguments, follow_symlinks=isinstance(target, int))
        if changes:  # `cp -p` sets a mode by way of an access list, and the kernel does not notice.
            self.shared.kernel.drop_attributes(node)
        return result

    def _read_only(self, leaf: Leaf) -> OSError:
        if leaf in self.shared.moved:
            # ESTALE makes the kernel look the name up again, and find the command's own copy.
            self.shared.moved.discard(leaf)
            return refuse(errno.ESTALE)
        # Under `--discover` an earlier run's outputs are inputs, and the command writes to them.
        # A request does not say which view it came through, so each that may have makes a copy.
        views = [root.view for root in self.root.views.copy().values()]
        auditing = [view for view in views if view.report.auditing and leaf in view.held]
        for view in auditing:
            view.to_copy.add(leaf)
        return refuse(errno.ESTALE if auditing else errno.EPERM)

    def _fault(self, leaf: Leaf, error: BackingError) -> OSError:
        """Fails each spawn that was shown `leaf`. A request does not say which one asked."""
        for root in self.root.views.copy().values():
            if leaf in root.view.held:
                root.view.report.fault(error.at(leaf.view_path))
        return refuse(errno.EIO)


def remap(directory: MappedDirectory, old: Dir, new: Dir) -> None:
    """Makes `directory` show `new` in place of `old`. Both must map the same directory on disk.

    Directories that stay keep their inodes, so a process can go on working in one. It waits for
    the kernel, so the thread that serves requests must not call it.
    """
    directory.folder = Folder(new)
    for name in (old.keys() | new.keys()) - {BASE}:
        was, now = old.get(name), new.get(name)
        if was is now:
            continue
        child = directory.subdirectories.get(name)
        # A mapping was put inside what `name` showed, as opposed to over it.
        stays = isinstance(now, dict) and (was is not None or BASE not in now)
        if child is not None and isinstance(now, dict) and stays:
            remap(child, was if isinstance(was, dict) else EMPTY, now)
        elif was is not None or directory.identity is not None:
            # Otherwise the name was missing, and the kernel does not cache that.
            directory.subdirectories.pop(name, None)
            directory.view.shared.kernel.drop_entry(directory, name)
