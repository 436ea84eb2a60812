"""All that a command did to a FUSE stager's view, read from the directory that took its writes."""

import os
import stat
from collections.abc import Container

from msgspec import Struct

from spawnfs.base import limits
from spawnfs.staging.disk import opened_up
from spawnfs.staging.view import View
from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.folder import Folder, Found, OnDisk, find, open_root
from spawnfs.vfs.tree import Symlink


class Change(Struct):
    view_path: str
    status: os.stat_result
    """Of what is there now."""
    before: Found | None
    """What the view showed there at the start."""

    @property
    def is_directory(self) -> bool:
        return stat.S_ISDIR(self.status.st_mode)

    @property
    def is_removal(self) -> bool:
        """An overlay marks one with a device whose number is 0."""
        return stat.S_ISCHR(self.status.st_mode) and not self.status.st_rdev


def changes(view: View, leaving_out: Container[str] = ()) -> list[Change]:
    """Parents first, with each directory on the way to a change."""
    found: list[Change] = []
    resolver = Resolver(view.area.off_limits)

    def visit(prefix: str, folder: Found | None) -> None:
        for name in os.listdir(f"{view.written}/{prefix}"):
            if (view_path := prefix + name) in leaving_out:
                continue
            path = f"{view.written}/{view_path}"
            before = find(folder, name, resolver) if isinstance(folder, Folder) else None
            change = Change(view_path, os.lstat(path), before)
            if not _is_mere_copy(path, change):
                found.append(change)
            if change.is_directory and prefix.count("/") < limits.OUTPUT_DEPTH:
                with opened_up(path, change.status):
                    visit(f"{view_path}/", before)

    with opened_up(view.written, os.lstat(view.written)):
        visit("", open_root(view.layout.tree, resolver))
    return found


def _is_mere_copy(path: str, change: Change) -> bool:
    """An overlay copies an input up when it is linked to, or opened for writing and not written."""
    before, now = change.before, change.status
    if isinstance(before, Symlink):
        return stat.S_ISLNK(now.st_mode) and os.readlink(path) == before.target
    if not isinstance(before, OnDisk) or not stat.S_ISREG(now.st_mode):
        return False
    old = before.status
    same_version = (old.st_size, old.st_mtime_ns) == (now.st_size, now.st_mtime_ns)
    if not same_version or (old.st_mode ^ now.st_mode) & stat.S_IXUSR:
        return False
    import filecmp

    return filecmp.cmp(path, before.path, shallow=False)
