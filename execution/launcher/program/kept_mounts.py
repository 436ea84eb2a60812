"""The mounts in a standing sandbox: each is as new for every command.

Mounting a tmpfs and copying a mount namespace cost more than a small command does, and most
commands touch only their view. So after a command its view is unmounted, with each *group* in which
it touched anything. A group is a mount and those inside it. The rest serve the next command.
"""

from __future__ import annotations

import os
import sys

from spawnfs.execution.launcher import protocol
from spawnfs.execution.launcher.program import kernel, mounting


class Watch:
    """Tells whether anything was done in some directories, or a mount has left its place."""

    def __init__(self, directories: list[str], places: list[str]) -> None:
        self._directories = directories
        self._places = places
        for directory in directories:
            try:  # noqa: SIM105 (contextlib is slow to import)
                os.utime(directory, (0, 0))  # Or a change within this tick would not show.
            except OSError:
                pass  # It is root's, as /dev/pts is, so no command of this user can change it.
        self._identities, self._state = _identities(places), _state(directories)

    def is_in_place(self) -> bool:
        return _identities(self._places) == self._identities

    def is_untouched(self) -> bool:
        try:
            return _state(self._directories) == self._state
        except OSError:
            return False


def _identities(paths: list[str]) -> list[object]:
    try:
        return [os.stat(path)[1:3] for path in paths]
    except OSError:
        return [object()]


def _state(paths: list[str]) -> list[object]:
    if sys.platform != "linux":
        raise NotImplementedError
    found = zip(map(os.lstat, paths), map(os.listxattr, paths), strict=True)
    return [(each[:7], each.st_mtime_ns, each.st_ctime_ns, names) for each, names in found]


class _Sources:
    """Tells whether the host has replaced what a group shows again, such as an execroot in /tmp.

    Make it before the group is mounted: it keeps a handle on the directory that the group covers.
    """

    def __init__(self, top: str, group: list[protocol.Mount], sources: int) -> None:
        paths = [paths[0] for kind, _, paths in group if kind == "bind-if-there"]
        self._beneath = [os.open(top, kernel.HANDLE)] if any(p[0] == "/" for p in paths) else []
        self._places = [
            (path[len(top) + 1 :], self._beneath[0]) if path[0] == "/" else (path, sources)
            for path in paths
        ]
        self._identities = self._identities_now()

    def _identities_now(self) -> list[object]:
        found: list[object] = []
        for path, start in self._places:
            try:
                found.append(os.stat(path, dir_fd=start)[1:3])
            except OSError:
                found.append(None)
        return found

    def are_the_same(self) -> bool:
        return self._identities_now() == self._identities

    def close(self) -> None:
        for descriptor in self._beneath:
            os.close(descriptor)


class KeptMounts:
    def __init__(self, sources: int, by_number: int) -> None:
        self._sources = sources
        self._by_number = by_number
        self._groups: dict[str, tuple[list[protocol.Mount], Watch, _Sources]] = {}
        self._asked: tuple[list[protocol.Mount], dict[str, list[protocol.Mount]]] = ([], {})
        self._views: list[str] = []
        """Where the view is mounted, whole or in part."""
        self._devices = Watch(["/dev"], [])

    def arrange(self, mounts: list[protocol.Mount], view_from: int) -> None:
        """Raises StepError or OSError, after which the sandbox is of no more use."""
        others, view = mounts[:view_from], mounts[view_from:]
        self._views = [view[0][1], *(target for kind, target, _ in view if kind == "rebind")]
        others += [("directory", each, ()) for each in self._views]
        if others != self._asked[0]:
            self._asked = (others, _grouped(others))
        wanted = self._asked[1]
        for top, (had, watch, sources) in list(self._groups.items()):
            # The host may have replaced a directory that one is mounted on.
            if had != wanted.get(top) or not (watch.is_in_place() and sources.are_the_same()):
                self._remove(top)
        new = {top: group for top, group in wanted.items() if top not in self._groups}
        shown = {top: _Sources(top, group, self._sources) for top, group in new.items()}
        os.fchdir(self._sources)
        mounting.mount_all([*(m for group in new.values() for m in group), *view], self._by_number)
        self._groups.update(
            {top: (each, self._watch(each), shown[top]) for top, each in new.items()}
        )
        if new:
            self._devices = Watch(["/dev"], [])

    def clear(self) -> bool:
        """Call once the command's processes are gone. Whether the sandbox is as new again."""
        as_new = self._devices.is_untouched()
        for top, (_, watch, _) in list(self._groups.items()):
            if not watch.is_untouched():
                as_new &= self._remove(top)
                self._views = [at for at in self._views if not at.startswith(f"{top}/")]
        return all([as_new, *(kernel.detach(os.fsencode(each)) for each in self._views)])

    def _remove(self, top: str) -> bool:
        mounts, _, sources = self._groups.pop(top)
        sources.close()
        return mounts[0][0] == "directory" or kernel.detach(os.fsencode(top))

    def _watch(self, group: list[protocol.Mount]) -> Watch:
        """Over each tmpfs, and each directory that was made in one on the way to another mount."""
        kinds = {target: kind for kind, target, _ in group if kind != "directory"}
        writable = {target for target, kind in kinds.items() if kind in ("tmpfs", "devpts")}
        writable |= {f"{target}/ptmx" for target, kind in kinds.items() if kind == "devpts"}
        for kind, target, _ in group:
            made = [target] if kind == "directory" and target not in self._views else []
            while (target := target.rpartition("/")[0]) and target not in kinds:
                made.append(target)
            writable.update(made if kinds.get(target) == "tmpfs" else ())
        return Watch(list(writable), list(kinds))


def _is_within(path: str, directory: str) -> bool:
    return f"{path}/".startswith(f"{directory}/")


def _grouped(mounts: list[protocol.Mount]) -> dict[str, list[protocol.Mount]]:
    groups: dict[str, list[protocol.Mount]] = {}
    for mount in mounts:
        top = next((each for each in groups if _is_within(mount[1], each)), mount[1])
        groups.setdefault(top, []).append(mount)
    return groups
