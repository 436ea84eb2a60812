"""The daemon's mounts, each made at first use and again if it is unmounted from outside."""

import logging
import os
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar, cast

from spawnfs.base.errors import InputError, UnavailableError
from spawnfs.base.home import Home, not_ours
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

        return self._serving("fuse-cached", lambda path: CachedMount(path, self._off_limits))

    def direct(self) -> "DirectMount":
        _require_linux()
        from spawnfs.vfs.direct.mount import DirectMount

        def mount(path: str) -> DirectMount:
            return DirectMount(path, self._off_limits, _for_other_users(path))

        return self._serving("fuse-direct", mount)

    def mapped(self) -> "MappedMount":
        from spawnfs.vfs.mapped.filesystem import MappedFilesystem
        from spawnfs.vfs.mapped.mount import mount_mapped

        def mount(path: str) -> "MappedMount":
            filesystem = MappedFilesystem(self._off_limits, xattrs=True)
            return mount_mapped(path, filesystem, _for_other_users(path))

        return self._serving("fuse", mount)

    def with_slots(self) -> "list[CachedMount]":
        """Those that are mounted now."""
        return [cast("CachedMount", m) for name, m in self.current().items() if name != "fuse"]

    def _serving(self, name: str, mount: Callable[[str], _Mount]) -> _Mount:
        with self._lock:
            if name not in self._mounts or not self._mounts[name].is_serving():
                self._mounts[name] = mount(self._prepare(name, self._mounts.pop(name, None)))
            return cast("_Mount", self._mounts[name])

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
