"""The daemon's mounts, each made at first use and again if it is unmounted from outside."""

import collections
import logging
import os
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar, cast

from spawnfs.base.errors import InputError, UnavailableError
from spawnfs.base.home import Home, not_ours
from spawnfs.base.imitation import Delay, imitation_in
from spawnfs.vfs import mounting
from spawnfs.vfs.backing import Resolver

if TYPE_CHECKING:
    from spawnfs.vfs.cached.mount import CachedMount
    from spawnfs.vfs.direct.mount import DirectMount
    from spawnfs.vfs.mapped.mount import MappedMount

_Mount = TypeVar("_Mount", bound="CachedMount | MappedMount")
_log = logging.getLogger(__name__)
POINTS = {"fuse-cached": "slots", "fuse-direct": "direct", "fuse": "views"}


class DaemonMounts:
    def __init__(self, home: Home) -> None:
        self._off_limits = frozenset([home.state])
        self._paths = {name: home.path(point) for name, point in POINTS.items()}
        self._mounts: dict[str, CachedMount | MappedMount] = {}
        self._lock = threading.Lock()
        self.imitation = imitation_in(home)
        self._delay = Delay(self.imitation.request_latency, home)
        self._earlier = {name: collections.Counter[str]() for name in POINTS}
        """The requests to mounts that have gone."""

    def clear_leftovers(self) -> None:
        """This process holds the home's lock, so any mount here is a dead daemon's."""
        for path in self._paths.values():
            try:
                mounting.clear_dead_mount(path)
            except UnavailableError as error:
                _log.warning("%s", error)

    def cached(self) -> "CachedMount":
        _require_linux()
        from spawnfs.vfs.cached.mount import CachedMount

        def mount(path: str) -> CachedMount:
            return CachedMount(path, self._off_limits, delay=self._delay)

        return self._serving("fuse-cached", mount)

    def direct(self) -> "DirectMount":
        _require_linux()
        from spawnfs.vfs.direct.mount import DirectMount

        def mount(path: str) -> DirectMount:
            return DirectMount(path, self._off_limits, _for_other_users(path), self._delay)

        return self._serving("fuse-direct", mount)

    def mapped(self) -> "MappedMount":
        from spawnfs.vfs.mapped.filesystem import MappedFilesystem
        from spawnfs.vfs.mapped.mount import mount_mapped

        def mount(path: str) -> "MappedMount":
            filesystem = MappedFilesystem(self._off_limits, xattrs=True, delay=self._delay)
            return mount_mapped(path, filesystem, _for_other_users(path))

        return self._serving("fuse", mount)

    def with_slots(self) -> "list[CachedMount]":
        """Those that are mounted now."""
        return [cast("CachedMount", m) for name, m in self.current().items() if name != "fuse"]

    def _serving(self, name: str, mount: Callable[[str], _Mount]) -> _Mount:
        with self._lock:
            if name in self._mounts and not self._mounts[name].is_serving():
                _log.warning("%s was unmounted from outside; mounting it again", self._paths[name])
                self._end(name)
            if name not in self._mounts:
                self._mounts[name] = mount(self._prepare(name))
            return cast("_Mount", self._mounts[name])

    def unmount(self, name: str) -> None:
        """Until its next use."""
        with self._lock:
            self._end(name)

    def _end(self, name: str) -> None:
        if mount := self._mounts.get(name):
            mount.close()
            del self._mounts[name]
            self._earlier[name].update(mount.request_counts())

    def request_counts(self) -> dict[str, dict[str, int]]:
        """Since the daemon started, by filesystem and then by operation."""
        counts = {name: each.copy() for name, each in self._earlier.items() if each}
        for name, mount in self.current().items():
            counts.setdefault(name, collections.Counter()).update(mount.request_counts())
        return {name: dict(each) for name, each in counts.items()}

    def _prepare(self, name: str) -> str:
        path = self._paths[name]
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
        return {name: mount for name in POINTS if (mount := self._mounts.get(name))}

    def close(self) -> None:
        for mount in self.current().values():
            mount.close()


def _require_linux() -> None:
    if sys.platform != "linux":
        raise UnavailableError("it needs Linux", "use --stager fuse")


def _for_other_users(path: str) -> list[str]:
    """Root's commands may become other users. The state's mode keeps the rest out."""
    is_closed = not os.stat(os.path.dirname(path)).st_mode & 0o077
    return ["allow_other"] if os.geteuid() == 0 and is_closed else []
