"""All that a command did to a FUSE stager's view, read from the directory that took its writes."""

import os
import stat
import sys
from collections.abc import Container

from msgspec import Struct

from spawnfs.base import limits
from spawnfs.staging.disk import opened_up
from spawnfs.staging.outputs.dropped import Dropped
from spawnfs.staging.view import View
from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.folder import Folder, Found, OnDisk, contents, find, input_mode, open_root
from spawnfs.vfs.tree import Symlink


class Change(Struct):
    view_path: str
    status: os.stat_result | None
    """Of what is there now. None for a removal."""
    before: Found | None
    """What the inputs have there."""

    @property
    def leaves_a_file(self) -> bool:
        """Or anything else that is no directory."""
        return self.status is not None and not stat.S_ISDIR(self.status.st_mode)

    @property
    def was_a_directory(self) -> bool:
        return isinstance(self.before, Folder)


def changes(view: View, leaving_out: Container[str] = (), *, whole: bool = True) -> list[Change]:
    """In an order in which they can be made, with each directory on the way to a change.

    Without `whole`, a directory that is new or has gone stands for all that is in it.
    """
    found: list[Change] = []
    resolver, expected = Resolver(view.area.off_limits), set(view.layout.outputs.directories)
    hidden: dict[str, list[str]] = {}
    for above, slash, name in (path.rpartition("/") for path in view.removed):
        hidden.setdefault(above + slash, []).append(name)

    def remove(view_path: str, before: Found) -> None:
        if whole and isinstance(before, Folder):
            for name, below in contents(before, f"{view_path}/", resolver).items():
                remove(f"{view_path}/{name}", below)
        found.append(Change(view_path, None, before))

    def visit(prefix: str, folder: Folder | None) -> None:
        names = os.listdir(f"{view.written}/{prefix}")
        if folder and view.lower and _was_made_anew(f"{view.written}/{prefix}"):
            for name, before in contents(folder, prefix, resolver).items():
                if name not in names:
                    remove(prefix + name, before)
        for name in sorted(set(hidden.get(prefix, ())).difference(names)):
            if folder and (before_it := find(folder, name, resolver)):
                remove(prefix + name, before_it)
        for name in names:
            if prefix + name not in leaving_out:
                note(prefix + name, folder and find(folder, name, resolver))

    def note(view_path: str, before: Found | None) -> None:
        path = f"{view.written}/{view_path}"
        status = os.lstat(path)
        is_directory = stat.S_ISDIR(status.st_mode)
        is_whiteout = stat.S_ISCHR(status.st_mode) and not status.st_rdev
        if before is not None and (is_whiteout or is_directory != isinstance(before, Folder)):
            remove(view_path, before)
        if not is_whiteout and not _is_mere_copy(path, status, before):
            found.append(Change(view_path, status, before))
        is_wanted = whole or isinstance(before, Folder) or view_path in expected
        if is_directory and is_wanted and view_path.count("/") < limits.OUTPUT_DEPTH:
            with opened_up(path, status):
                visit(f"{view_path}/", before if isinstance(before, Folder) else None)

    with opened_up(view.written, os.lstat(view.written)):
        visit("", open_root(view.layout.inputs.tree, resolver))
    return found


def dropped_from(view: View) -> Dropped:
    dropped, expected = Dropped(), set(view.layout.outputs.directories)
    removed: dict[str, str] = {}
    for change in changes(view, set(view.layout.outputs.all), whole=False):
        path = change.view_path
        if change.status is None:
            removed[path] = f"{path}/" if change.was_a_directory else path
        elif change.before is None:
            if change.leaves_a_file or path not in expected:
                dropped.add_new(view.written, path, is_directory=not change.leaves_a_file)
        elif change.leaves_a_file or not change.was_a_directory:
            dropped.edited.append(path)
            removed.pop(path, None)
    gone = {*removed, *dropped.edited}
    dropped.removed = [name for path, name in removed.items() if os.path.dirname(path) not in gone]
    return dropped


def _was_made_anew(upper_directory: str) -> bool:
    return sys.platform == "linux" and "user.overlay.opaque" in os.listxattr(upper_directory)


def _is_mere_copy(path: str, now: os.stat_result, before: Found | None) -> bool:
    """An overlay copies an input up when it is linked to, or opened for writing and not written."""
    if isinstance(before, Symlink):
        return stat.S_ISLNK(now.st_mode) and os.readlink(path) == before.target
    if not isinstance(before, OnDisk):
        return False
    old = before.status
    if (old.st_size, old.st_mtime_ns) != (now.st_size, now.st_mtime_ns):
        return False
    import filecmp

    same_mode = now.st_mode == stat.S_IFREG | input_mode(before)
    return same_mode and filecmp.cmp(path, before.path, shallow=False)
