"""A spawn's `read_only_dirs`: which can be had, and noticing a write that no mount refused."""

import os
import stat
import time
from collections.abc import Iterable

from spawnfs.base.errors import InputError, quote
from spawnfs.base.paths import ancestors
from spawnfs.staging.disk import status_of
from spawnfs.staging.layout import Layout
from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.folder import Folder, descend
from spawnfs.vfs.freshness import Stamp, is_intact, is_racy, stamp, which_file
from spawnfs.vfs.tree import BASE, Symlink

_SEVERAL_TICKS_NS = 3_000_000_000


def require_directories(layout: Layout, resolver: Resolver) -> None:
    """Planning cannot tell what a backing path is, as an earlier spawn may make it."""
    tree = layout.inputs.tree
    for path in filter(None, layout.read_only_dirs):
        found, reached = descend(tree, path, resolver)
        if not isinstance(found, Folder):
            kind = "a link" if isinstance(found, Symlink) else "a file"
            why = f"{quote(reached)} is {'not among the inputs' if found is None else kind}"
            raise InputError(f"'read_only_dirs': {quote(path)} must be a directory, but {why}")


class WriteWatch:
    """Over the real directory `root`, where a command's writes land.

    `contents` has each view path that a write would change, and whether its mtime is of our making.
    """

    def __init__(
        self, root: str, layout: Layout, contents: Iterable[tuple[str, bool]], *, relinked: bool
    ) -> None:
        self._root = root
        self._relinked = relinked
        # A mount keeps all writes out, but not a rename of a directory above it.
        self._places = {path: self._identity(path) for path in layout.read_only_dirs}
        self._stamps = {
            path: _telling_stamp(f"{root}/{path}", is_ours)
            for path, is_ours in (() if layout.exposure.seals else contents)
        }

    def _identity(self, path: str) -> list[object]:
        found = (status_of(f"{self._root}/{each}") for each in (*ancestors(path), path))
        return [status and which_file(stamp(status)) for status in found]

    def faults(self) -> list[str]:
        changed = [path for path, was in self._places.items() if self._identity(path) != was]
        for path, before in () if changed else self._stamps.items():
            now = status_of(f"{self._root}/{path}")
            relinked = self._relinked and not stat.S_ISDIR(before[0])
            if now is None or not is_intact(before, stamp(now), relinked=relinked):
                changed.append(path)
        return [
            f"the command changed {p or BASE!r}, which 'read_only_dirs' forbids" for p in changed
        ]


def _telling_stamp(path: str, is_ours: bool) -> Stamp:
    """One that even a write in this tick of the clock would move."""
    found = stamp(os.lstat(path))
    if is_ours and is_racy(found):
        earlier = time.time_ns() - _SEVERAL_TICKS_NS
        os.utime(path, ns=(earlier, earlier))
        found = stamp(os.lstat(path))
    return found
