"""Learning, at a cost that does not follow its size, that an input set has not changed on disk.

Whoever reads a set tells the watch of each name *before* looking at it. What was read then holds
until the watch hears of a change to one of those names. Other names in the same directories, such
as a batch's own outputs, do not count.
"""

import errno
import threading
import time

from spawnfs.vfs.inotify import ENTRIES, GONE, STATUS, WRITTEN, Inotify
from spawnfs.vfs.mount_table import mount_table

_EVERY_NAME = "/"
_ANY_CHANGE = WRITTEN | STATUS | ENTRIES | GONE
_SHARED = {
    "9p", "afs", "beegfs", "ceph", "cifs", "drvfs", "fakeowner", "fuse", "gpfs", "lustre", "nfs",
    "nfs4", "prl_fs", "smb3", "vboxsf", "virtiofs",
}  # fmt: skip


class SetWatch:
    """Threads share one. Paths are free of links, and the root is ''. Times are monotonic.

    Where it cannot watch, as on macOS, on NFS or past the user's limit, it is *blind*: it reports
    a change every time, so each spawn checks its sets against the disk.
    """

    def __init__(self) -> None:
        self._inotify = Inotify()
        self._names: dict[str, set[str]] = {}
        """Those that matter, in each watched directory."""
        self._watched: dict[int, list[set[str]]] = {}
        self._linked: set[str] = set()
        self._mounts: list[tuple[str, str]] | None = None
        self._mounts_at = 0
        self._shared: tuple[str, ...] = ()
        """Where the filesystems are that can change with no event."""
        self._changed_at = 0
        self.is_blind = False
        self._lock = threading.RLock()

    def rely_on(self, directory: str, name: str = _EVERY_NAME) -> None:
        names = self._names.get(directory)
        if names is None and not self.is_blind:
            with self._lock:
                names = self._begin(directory, name)
        if names is not None and _EVERY_NAME not in names:
            names.add(name)

    def relies_on(self, path: str) -> bool:
        """Whether the watch has been told of that name, or of a listing of its directory."""
        above, _, name = path.rpartition("/")
        names = self._names.get(above, ())
        return name in names or _EVERY_NAME in names or path in self._names

    def rely_on_linked(self, path: str) -> bool:
        """A directory hears nothing of a write through another of a file's names. True if it is
        only now watched."""
        with self._lock:
            is_new = path not in self._linked and self._add(path, WRITTEN, set())
            self._linked.update([path] * is_new)
            return is_new

    def _begin(self, directory: str, name: str) -> set[str] | None:
        """Watches a directory, and first those above it."""
        steps = [directory]
        while steps[-1] and (above := steps[-1].rpartition("/")[0]) not in self._names:
            steps.append(above)
        for step in reversed(steps):
            above, _, own = step.rpartition("/")
            if above in self._names:
                self._names[above].add(own)
            if step not in self._names and self._add(step or "/", _ANY_CHANGE, names := set[str]()):
                self._names[step] = names
        found = self._names.get(directory)
        if found is None and name != _EVERY_NAME:
            # A directory that may be passed but not read, as /home can be, cannot be watched.
            self._add(f"{directory}/{name}", WRITTEN | STATUS | GONE, set())
        return found

    def _add(self, path: str, mask: int, names: set[str]) -> bool:
        if self.is_blind:
            return False
        if self._mounts is None:
            self._mounts_at, self._mounts = time.monotonic_ns(), mount_table()
            shared = (point for point, kind in self._mounts if kind.split(".")[0] in _SHARED)
            self._shared = tuple(f"{point.rstrip('/')}/" for point in shared)
        try:
            if f"{path}/".startswith(self._shared):
                raise OSError(errno.EREMOTE, "another machine or program may change it unheard")
            self._watched.setdefault(self._inotify.add(path, mask), []).append(names)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.EACCES):
                self.reset()
                self.is_blind = True
            return False
        return True

    def fresh_since(self, batch_began: int) -> int:
        """What was read after the time that this returns is still as it was read."""
        with self._lock:
            if self.is_blind or self.has_heard() or self._has_new_mounts(batch_began):
                # A new batch may have less to watch.
                self.is_blind &= batch_began < self._changed_at
                self.reset()
            return max(batch_began, self._changed_at)

    def has_heard(self) -> bool:
        """Whether a name that matters has changed. Each change is told only once."""
        return any(self._matters(*event) for event in self._inotify.events())

    def _has_new_mounts(self, batch_began: int) -> bool:
        """A watch stays on the directory that a mount has covered. Each batch looks once."""
        if self._mounts is None or batch_began <= self._mounts_at:
            return False
        self._mounts_at = time.monotonic_ns()
        return self._mounts != mount_table()

    def _matters(self, number: int, name: str) -> bool:
        return not name or any(
            name in names or _EVERY_NAME in names for names in self._watched.get(number, ())
        )

    def reset(self) -> None:
        """Drops every watch, so nothing that was read until now holds."""
        with self._lock:
            self._inotify.close()
            self._names, self._watched, self._linked = {}, {}, set()
            self._mounts, self._changed_at = None, time.monotonic_ns()
