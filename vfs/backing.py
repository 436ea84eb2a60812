"""Where a backing path really leads."""

import errno
import os
import stat
from typing import TYPE_CHECKING

from spawnfs.base import limits
from spawnfs.base.errors import refuse

if TYPE_CHECKING:
    from spawnfs.vfs.set_watch import SetWatch


class Resolver:
    """Follows links one name at a time, so that it can stop before an off-limits directory.

    A filesystem that touched a path inside its own mount would wait for itself for ever, and the
    kernel's own resolution cannot be told to stop short of one. Directories are remembered, so a
    resolver should live no longer than the freshness that its user promises.
    """

    __slots__ = ("_directories", "_modes", "for_sets", "off_limits", "watch")

    def __init__(
        self, off_limits: frozenset[str] = frozenset(), sets: "SetWatch | None" = None
    ) -> None:
        """`sets` is told of all that is read of input sets, for a user who keeps what it reads."""
        self.off_limits = off_limits
        self.watch: SetWatch | None = None
        self.for_sets: Resolver | None = None
        if sets is not None:
            self.for_sets = Resolver(off_limits)
            self.for_sets.watch = sets
        self._directories = {"": ""}
        self._modes: dict[str, int] = {}

    def admit(self, directory: str) -> None:
        """Lets one link-free directory be used although it lies in an off-limits one."""
        self._directories[directory] = directory

    def directory(self, path: str, links: int = 0) -> str:
        """The link-free form of a directory. The root is '', so that '/name' can follow."""
        real = self._directories.get(path)
        if real is None:
            missing = []
            while path not in self._directories:
                missing.append(path)
                path = path.rpartition("/")[0]
            for path in reversed(missing):
                real, status = self.resolve(path, links=links)
                if not stat.S_ISDIR(status.st_mode):
                    raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), path)
                self._modes[path], self._directories[path] = status.st_mode, real.rstrip("/")
            real = self._directories[path]
        return real

    def mode_of(self, directory: str) -> int:
        self.directory(directory)
        return self._modes.get(directory, 0o755)

    def status(self, path: str) -> os.stat_result:
        """`os.lstat`, for a path with no link but in its last name."""
        if (watch := self.watch) is None:
            return os.lstat(path)
        above, _, name = path.rpartition("/")
        watch.rely_on(above, name)
        status = os.lstat(path)
        if status.st_nlink > 1 and stat.S_ISREG(status.st_mode) and watch.rely_on_linked(path):
            return os.lstat(path)
        return status

    def listing(self, directory: str) -> list[str]:
        if self.watch is not None:
            self.watch.rely_on(directory)
        return os.listdir(directory or "/")

    def resolve(
        self, path: str, *, follow: bool = True, links: int = 0
    ) -> tuple[str, os.stat_result]:
        """The link-free form of the absolute `path`, and its status."""
        while True:
            above, _, name = path.rpartition("/")
            parent = self._directories.get(above) or self.directory(above, links)
            if name in ("", ".", ".."):
                real = (parent.rpartition("/")[0] if name == ".." else parent) or "/"
            else:
                real = path if parent == above else f"{parent}/{name}"
            if real in self.off_limits:
                raise OSError(errno.EDEADLK, "inside spawnfs's own mounts or state", real)
            status = os.lstat(real) if self.watch is None else self.status(real)
            if not follow or not stat.S_ISLNK(status.st_mode):
                return real, status
            links += 1
            if links > limits.LINKS:
                raise refuse(errno.ELOOP)
            target = os.readlink(real)
            path = target if target.startswith("/") else f"{parent}/{target}"
