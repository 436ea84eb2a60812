"""The daemon's mounts, each made at first use and again if it is unmounted from outside."""

import logging
import os
import sys
import threading
from typing import TYPE_CHECKING

from spawnfs.base.errors import InputError, UnavailableError
from spawnfs.base.home import Home, not_ours
from spawnfs.vfs import mounting
from spawnfs.vfs.backing import Resolver

if TYPE_CHECKING:
    from spawnfs.vfs.cached.mount import CachedMount
    from spawnfs.vfs.direct.mount import DirectMount
    from spawnfs.vfs.mapped.mount import MappedMount

_log = logging.getLogger(__name__)
POINTS = {"fuse-cached": "slots", "fuse-direct": "direct", "fuse": "views"}


class DaemonMounts:
    def __init__(self, home: Home) -> None:
        self._off_limits = frozenset([home.state])
        self._paths = {name: home.path(point) for name, point in POINTS.items()}
        self._cached: CachedMount | None = None
        self._direct: DirectMount | None = None
        self._mapped: MappedMount | None = None
        self._lock = threading.Lock()

    def clear_leftovers(self) -> None:
        """This process holds the home's lock, so any mount here is a dead daemon's."""
        for path in self._paths.values():
            try:
                mounting.clear_dead_mount(path)
            except UnavailableError as error:
                _log.warning("%s", error)

    def cached(self) -> "CachedMount":
        if sys.platform != "linux":
            raise UnavailableError("it needs Linux", "use --stager fuse")
        from spawnfs.vfs.cached.mount import CachedMount

        with self._lock:
            if self._cached is None or not self._cached.is_serving():
                old, self._cached = self._cached, None
                self._cached = CachedMount(self._prepare("fuse-cached", old), self._off_limits)
            return self._cached

    def direct(self) -> "DirectMount":
        if sys.platform != "linux":
            raise UnavailableError("it needs Linux", "use --stager fuse")
        from spawnfs.vfs.direct.mount import DirectMount

        with self._lock:
            if self._direct is None or not self._direct.is_serving():
                old, self._direct = self._direct, None
                path = self._prepare("fuse-direct", old)
                self._direct = DirectMount(path, self._off_limits, _for_other_users(path))
            return self._direct

    def with_slots(self) -> "list[CachedMount]":
        """Those that are mounted now."""
        return [mount for mount in (self._cached, self._direct) if mount]

    def mapped(self) -> "MappedMount":
        from spawnfs.vfs.mapped.filesystem import MappedFilesystem
        from spawnfs.vfs.mapped.mount import mount_mapped

        with self._lock:
            if self._mapped is None or not self._mapped.is_serving():
                old, self._mapped = self._mapped, None
                path = self._prepare("fuse", old)
                filesystem = MappedFilesystem(self._off_limits, xattrs=True)
                self._mapped = mount_mapped(path, filesystem, _for_other_users(path))
            return self._mapped

    def _prepare(self, name: str, old: "CachedMount | MappedMount | None") -> str:
        path = self._paths[name]
        if old is not None:
            _log.warning("%s was unmounted from outside; mounting it again", path)
            old.close()
        if sys.platform == "linux":
            mounting.require_fuse()
        mounting.clear_dead_mount(path)
        os.makedirs(path, 0o700, exist_ok=True)
        if os.path.islink(path) or os.listdir(path):
            raise not_ours(path)
        return path

    def outside(self, directory: str) -> str:
        """`directory`, if it is free of links and in none of the mounts."""
        if Resolver(frozenset(self._paths.values())).resolve(directory)[0] != directory:
            raise InputError(f"the scratch {directory!r} must be a path with no link in it")
        return directory

    def current(self) -> "dict[str, CachedMount | MappedMount]":
        mounts = {"fuse-cached": self._cached, "fuse-direct": self._direct, "fuse": self._mapped}
        return {name: mount for name, mount in mounts.items() if mount}

    def close(self) -> None:
        for mount in self.current().values():
            mount.close()


def _for_other_users(path: str) -> list[str]:
    """Root's commands may become other users. The state's mode keeps the rest out."""
    is_closed = not os.stat(os.path.dirname(path)).st_mode & 0o077
    return ["allow_other"] if os.geteuid() == 0 and is_closed else []
