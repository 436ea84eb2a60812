"""What one directory of a view holds right now: its declared entries over a directory on disk.

Every stager reads input trees through this module, which is what makes their views agree.
"""

import errno
import os
import stat
from typing import TypeAlias

from msgspec import Struct

from spawnfs.base import limits
from spawnfs.base.errors import InputError, quote
from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.tree import (
    BASE,
    EMPTY,
    Content,
    Dir,
    File,
    Hashed,
    Shared,
    Shown,
    Symlink,
    Tree,
    is_from_set,
)


class Folder(Struct, frozen=True, gc=False):
    entries: Dir
    disk: str | None = None
    """The link-free directory that shows through `entries` ('' for the host's root)."""
    steady: bool = True
    """False if `disk` belongs to a spawn's own inputs, and so is checked at each spawn."""
    depth: int = 0

    @property
    def is_shared(self) -> bool:
        """Whether all that lies below comes from input sets."""
        return self.steady and type(self.entries) is Shared


NOTHING = Folder(EMPTY)


class OnDisk(Struct, gc=False):
    source: str | File
    path: str
    status: os.stat_result


Found: TypeAlias = Folder | OnDisk | Symlink | Content


class BackingError(InputError):
    """A declared input whose backing path is missing or of the wrong kind."""

    def __init__(self, path: str, cause: OSError | str) -> None:
        if isinstance(cause, OSError):
            missing = cause.errno == errno.ENOENT
            cause = "it is missing" if missing else str(cause.strerror)
        super().__init__(f"backing path {path!r}: {cause}")

    def at(self, view_path: str) -> str:
        return f"input {view_path or BASE!r}: {self}"


class _TooDeepError(BackingError):
    def __init__(self) -> None:
        InputError.__init__(self, f"it is more than {limits.VIEW_DEPTH} levels deep, the limit")

    def at(self, view_path: str) -> str:
        return f"input {quote(view_path)}: {self}"


def open_folder(entries: Dir, resolver: Resolver, depth: int = 0) -> Folder:
    """The folder for a declared directory, whatever its parent has on disk."""
    base = entries.get(BASE)
    if not isinstance(base, Tree):
        return Folder(entries, None, True, depth)
    try:
        return Folder(entries, resolver.directory(base.path.rstrip("/")), base.shared, depth)
    except OSError as error:
        raise BackingError(base.path, error) from None


def open_root(tree: Dir, resolver: Resolver) -> Folder:
    """The root of a view. The error, if any, names the input."""
    try:
        return open_folder(tree, resolver)
    except BackingError as error:
        raise InputError(error.at("")) from None


def find(folder: Folder, name: str, resolver: Resolver) -> Found | None:
    """What `name` is in `folder`. A declared entry wins over the disk; directories merge."""
    node = folder.entries.get(name)
    if node is None or type(node) is Shown:
        return None if folder.disk is None else _on_disk(folder, name, resolver)
    if type(node) is str or isinstance(node, File):
        return _declared(folder, name, node, resolver)
    if isinstance(node, dict):
        if BASE in node or folder.disk is None:
            return open_folder(node, resolver, _deeper(folder))
        below = _on_disk(folder, name, resolver)
        if isinstance(below, Folder):
            return Folder(node, below.disk, below.steady, below.depth)
        return Folder(node, None, True, _deeper(folder))
    return node if isinstance(node, Symlink | Content) else None


def descend(tree: Dir, view_path: str, resolver: Resolver) -> tuple[Found | None, str]:
    """What is at a view path, or the first thing on the way that is no directory, and where.

    An error names the input.
    """
    found: Found | None = open_root(tree, resolver)
    passed: list[str] = []
    try:
        for name in view_path.split("/"):
            if not isinstance(found, Folder):
                break
            passed.append(name)
            found = find(found, name, resolver)
    except BackingError as error:
        raise InputError(error.at(view_path)) from None
    return found, "/".join(passed)


def _deeper(folder: Folder) -> int:
    if folder.depth >= limits.VIEW_DEPTH:
        raise _TooDeepError
    return folder.depth + 1


def contents(folder: Folder, prefix: str, resolver: Resolver) -> dict[str, Found]:
    """All that is in the folder at `prefix` ('' or 'a/b/'), by name. An error names the input."""
    entries, name = {}, ""
    try:
        for name in names(folder):
            if (found := find(folder, name, resolver)) is not None:
                entries[name] = found
    except BackingError as error:
        raise InputError(error.at((prefix + name).rstrip("/"))) from None
    return entries


def names(folder: Folder) -> list[str]:
    """Every name that `find` might answer, sorted so that listings repeat."""
    found = folder.entries.keys() - {BASE}
    if folder.disk is not None:
        try:
            found.update(os.listdir(folder.disk or "/"))
        except OSError as error:
            raise BackingError(folder.disk, error) from None
    return sorted(found)


def _declared(folder: Folder, name: str, node: str | File, resolver: Resolver) -> Found:
    path = node if isinstance(node, str) else node.path
    try:
        real, status = resolver.resolve(path)
    except OSError as error:
        raise BackingError(path, error) from None
    if stat.S_ISREG(status.st_mode):
        if type(node) is Hashed and node.size != status.st_size:
            raise BackingError(path, "it does not match its digest")
        return OnDisk(node, real, status)
    if stat.S_ISDIR(status.st_mode) and isinstance(node, str):
        return Folder(EMPTY, real.rstrip("/"), is_from_set(folder.entries, name), _deeper(folder))
    raise BackingError(path, "it is not a regular file")


def _on_disk(folder: Folder, name: str, resolver: Resolver) -> Found | None:
    path = f"{folder.disk}/{name}"
    if path in resolver.off_limits:
        return None
    try:
        status = os.lstat(path)
        if stat.S_ISREG(status.st_mode):
            return OnDisk(path, path, status)
        if stat.S_ISLNK(status.st_mode):
            return Symlink(os.readlink(path))
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR) or len(os.fsencode(name)) > 255:
            return None
        raise BackingError(path, error) from None
    if stat.S_ISDIR(status.st_mode):
        return Folder(EMPTY, path, folder.steady, _deeper(folder))
    return None  # Sockets, pipes and devices are left out: no stager could show the same one.


def input_mode(found: OnDisk | Content) -> int:
    """The permission bits of an input: readable, never writable."""
    if isinstance(found, Content):
        executable = found.executable
    elif isinstance(found.source, File) and found.source.executable is not None:
        executable = found.source.executable
    else:
        executable = bool(found.status.st_mode & 0o111)
    return 0o555 if executable else 0o444
