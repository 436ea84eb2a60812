"""A slot: one view's directories, and a record of all that the kernel was told about them.

A directory inode cannot have two parents, so directories cannot be shared the way files are.
Instead a finished spawn's slot goes to the next spawn, and only what differs is invalidated. The
work follows what the kernel has cached, never what was declared.
"""

import errno
import stat
import threading
import time
from collections.abc import Callable, Iterable

from spawnfs.base.errors import refuse
from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.cached import codec
from spawnfs.vfs.cached.directory import SlotDirectory
from spawnfs.vfs.cached.overlap import overlap
from spawnfs.vfs.cached.reserve import Reserve
from spawnfs.vfs.folder import NOTHING, BackingError, Folder, Found, find, names, resolver_for
from spawnfs.vfs.inodes import ROOT_INODE, Blob, Inode, Leaf, Leaves, Version
from spawnfs.vfs.report import ViewReport
from spawnfs.vfs.tree import Dir, Node, Shared, Shown

# Each spawn probes names of its own, and each one kept must be checked for every later spawn.
_MAX_MISSING = 512
_WORTH_A_LOOKUP = 16
"""Checking this many names costs about as much as one lookup."""


class Kernel:
    """What a slot needs of its mount."""

    def __init__(self, notify: Callable[[Iterable[bytes]], None]) -> None:
        self.notify = notify
        self.can_expire = True
        self.drops_missing_names = True
        """False where that takes dropping their directory: see `missing_names`."""


class Slot:
    def __init__(self, name: str, leaves: Leaves, kernel: Kernel) -> None:
        self.name = name
        self._leaves = leaves
        self._kernel = kernel
        self._resolver = Resolver()
        self._fresh_since = 0
        self.report = ViewReport()
        self.checked_at = 0
        self.reserve = Reserve()
        self.root = SlotDirectory(name, "", NOTHING, 0)
        # Guards the directories. Never held while writing to the kernel: an invalidation waits
        # for lookups in flight, and those wait for this lock. Nor does a request hold it while it
        # waits for a disk; it starts again if the slot was retargeted meanwhile.
        self._lock = threading.RLock()
        # Held while a directory wakes, so that no second lookup shows it before it is checked.
        self._waking = threading.Lock()

    def _date(self, directory: SlotDirectory) -> None:
        directory.mtime_ns = time.time_ns()

    def child(
        self, directory: SlotDirectory, name: str, *, wake: bool = True
    ) -> SlotDirectory | Leaf | None:
        """The inode for a name that the kernel is about to cache.

        Without `wake` it may be a directory that is still asleep, which the kernel must not cache.
        """
        while True:
            with self._lock:
                _require_awake(directory)
                child = directory.children.get(name)
                if child is not None or name in directory.missing:
                    return child
                folder, resolver = directory.folder, self._resolver
            found = find(folder, name, resolver)
            with self._lock:
                if self._resolver is not resolver or name in directory.missing:
                    continue
                if name in directory.children:
                    return directory.children[name]
                child = directory.hidden.get(name)
                if not (isinstance(found, Folder) and isinstance(child, SlotDirectory)):
                    return self._new_child(directory, name, found)
                if not wake:
                    return child
            with self._waking:
                self._wake(directory, name, found, resolver)

    def _new_child(
        self, directory: SlotDirectory, name: str, found: Found | None
    ) -> SlotDirectory | Leaf | None:
        child: SlotDirectory | Leaf | None = None
        path = directory.prefix + name
        if found is None:
            directory.missing.add(name)
        elif isinstance(found, Folder):
            child = SlotDirectory(self.name, f"{path}/", found, self.checked_at, directory.number)
            self._date(child)
        else:
            child = self._leaves.get(path, found)
        if child is not None:
            directory.children[name] = child
        if name in directory.hidden:
            self.reserve.take(directory, name)
        return child

    def _wake(self, parent: SlotDirectory, name: str, folder: Folder, resolver: Resolver) -> None:
        """Brings a hidden directory up to date, and only then shows it.

        The notices cannot wait for a process, as none can be inside before this lookup is answered.
        """
        with self._lock:
            directory = parent.hidden.get(name)
            if self._resolver is not resolver or not isinstance(directory, SlotDirectory):
                return
        notices: list[bytes] = []
        is_current = False
        try:
            self._check(directory, folder, notices)
            self._kernel.notify(notices)
            is_current = True
        finally:
            with self._lock:
                if parent.hidden.get(name) is directory:
                    self.reserve.take(parent, name)
                    if is_current and self._resolver is resolver:
                        parent.children[name] = directory

    def listing(self, directory: SlotDirectory) -> list[str]:
        """The names for a listing that the kernel is about to cache."""
        listed = resolver = None
        while True:
            with self._lock:
                _require_awake(directory)
                if directory.listing is None and resolver is self._resolver:
                    directory.listing = listed
                if directory.listing is not None:
                    return directory.listing
                folder, resolver = directory.folder, self._resolver
            listed = names(folder, resolver)

    def disown(self, directory: SlotDirectory, name: str) -> None:
        """Forgets the inode at a name, with all below it. The caller tells the kernel."""
        with self._lock:
            directory.children.pop(name, None)
            if name in directory.hidden:
                self.reserve.take(directory, name)

    def holds(self, inode: Inode) -> bool:
        if not isinstance(inode, Leaf):
            return isinstance(inode, SlotDirectory) and inode.slot == self.name
        return self.cached_at(inode.view_path) is inode

    def cached_at(self, view_path: str) -> SlotDirectory | Leaf | None:
        """What the kernel may use at a path below the root, without asking."""
        node: SlotDirectory | Leaf | None = self.root
        for name in view_path.split("/"):
            node = node.children.get(name) if isinstance(node, SlotDirectory) else None
        return node

    def retarget(
        self, root: Folder, resolver: Resolver, fresh_since: int, *, audit: bool
    ) -> list[bytes]:
        """Makes the slot show `root`, and returns the invalidations that the kernel must get first.

        Input sets that were checked after `fresh_since`, on the monotonic clock, are skipped.
        """
        notices: list[bytes] = []
        with self._lock:
            self._resolver, self.checked_at = resolver, time.monotonic_ns()
            self._fresh_since = fresh_since
            if audit:  # An audit must see each lookup.
                self.reserve.hide_each(self.root, notices)
                self._date(self.root)
            self._check(self.root, root, notices)
        return notices

    def empty(self) -> list[bytes]:
        notices: list[bytes] = []
        with self._lock:
            for name in list(self.root.children):
                self.reserve.hide(self.root, name, notices)
            self.reserve.shed(self.reserve.names, 0, notices)
            self.root.folder = NOTHING
        return [*notices, codec.invalidate_entry(ROOT_INODE, self.name)]

    def shed(self, names: int, size: int) -> list[bytes]:
        """As `Reserve.shed`. No command may be using the slot until the kernel has the notices."""
        notices: list[bytes] = []
        with self._lock:
            self.reserve.shed(names, size, notices)
        return notices

    def _is_watched_as(self, directory: SlotDirectory, node: "Node | None") -> bool:
        """Whether it was checked as that part of an input set, and no change was heard of since."""
        # What was checked as a spawn's own input is not watched, so it may since have changed.
        is_recent = directory.folder.steady and directory.checked_at >= self._fresh_since
        return is_recent and type(node) is Shared and directory.last_showed(node)

    def _check(self, directory: SlotDirectory, folder: Folder, notices: list[bytes]) -> None:
        old = directory.folder
        has_same_disk = folder.steady and folder.disk == old.disk
        is_fresh = has_same_disk and self._is_watched_as(directory, folder.entries)
        if is_fresh and directory.is_asleep:
            directory.wake_unchanged(folder.entries)
        directory.folder, directory.is_asleep = folder, False
        if folder.mode != old.mode:
            directory.mode = stat.S_IFDIR | folder.mode
            notices.append(codec.invalidate_inode(directory.number))
        if is_fresh:
            return
        directory.checked_at = self.checked_at

        if self._kernel.can_expire:
            self._put_off_checks(directory, notices)
        stale, weight, resolver = [], 0, resolver_for(folder, self._resolver)
        for name, child in directory.children.items():
            if isinstance(child, Version):
                source = folder.entries.get(name)
                source = (
                    f"{folder.disk}/{name}" if source is None or type(source) is Shown else source
                )
                if source != child.source or not child.trusted:
                    stale.append(name)
                    continue
                if type(child) is Blob or (source == child.path and child.is_current(resolver)):
                    continue
            found = self._find(folder, name)
            if isinstance(child, SlotDirectory) and isinstance(found, Folder):
                self._check(child, found, notices)
                weight += child.weight
            elif isinstance(child, SlotDirectory) or not child.shows(found):
                stale.append(name)
        if stale:
            self._hide(directory, stale, notices)
        directory.weight = weight + len(directory.children)

        appeared = self._appeared(directory)
        directory.missing.difference_update(appeared)
        notices += [codec.invalidate_entry(directory.number, name) for name in appeared]

        changed = stale or appeared
        if directory.listing is not None and (changed or not self._lists_the_same(directory)):
            directory.listing = None
            self._date(directory)
            notices.append(codec.invalidate_inode(directory.number))

    def _put_off_checks(self, directory: SlotDirectory, notices: list[bytes]) -> None:
        """Where directories come and go, as in `node_modules`, a spawn uses few of those that stay.

        So the larger ones are hidden too, and checked only if they are looked up.
        """
        entries, children = directory.folder.entries, directory.children
        leaving = () if directory.folder.disk is not None else children.keys() - entries.keys()
        if any(type(children[name]) is SlotDirectory for name in leaving):
            for name, child in list(children.items()):
                if type(child) is SlotDirectory and child.weight >= _WORTH_A_LOOKUP:
                    is_fresh = self._is_watched_as(child, entries.get(name))
                    if not is_fresh and self.reserve.has_spare_room_for(child):
                        self._hide(directory, [name], notices)

    def _hide(self, directory: SlotDirectory, stale: list[str], notices: list[bytes]) -> None:
        with self._lock:
            for name in stale:
                child = directory.children[name]
                # A lookup that wakes it holds its parent, and so could not have it dropped.
                if isinstance(child, SlotDirectory) and not self._kernel.drops_missing_names:
                    child.forget_missing(notices)
                self.reserve.hide(directory, name, notices)

    def _appeared(self, directory: SlotDirectory) -> list[str]:
        """The names that the kernel must no longer take for missing."""
        missing = list(directory.missing)
        if len(missing) > _MAX_MISSING:
            return missing
        return [name for name in missing if self._find(directory.folder, name) is not None]

    def _find(self, folder: Folder, name: str) -> object:
        try:
            return find(folder, name, self._resolver)
        except BackingError as error:
            # Matches nothing, so the name is dropped, and reported if the command asks for it.
            return error

    def _lists_the_same(self, directory: SlotDirectory) -> bool:
        listing = directory.listing or []
        # A name that is neither cached nor missing had a fault, or the listing stopped short of it.
        if any(n not in directory.children and n not in directory.missing for n in listing):
            return False
        try:
            return listing == names(directory.folder, self._resolver)
        except BackingError:
            return False

    def overlap(self, tree: Dir) -> tuple[float, float]:
        """Estimates of how many cached names would stay, and how many go, if it showed `tree`."""
        with self._lock:
            return overlap(self.root, tree, 16)


def _require_awake(directory: SlotDirectory) -> None:
    """Only a process that has outlived its spawn could ask about a directory that is asleep."""
    if directory.is_asleep:
        raise refuse(errno.ESTALE)
