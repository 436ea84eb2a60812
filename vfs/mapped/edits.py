"""Changes to a directory's entries.

A private view lets a command delete, replace or move its inputs, as it could in a forest: the input
is hidden, or copied to scratch, and its source is never touched. Other views refuse with EPERM.
"""

import contextlib
import errno
import os
import stat
from collections.abc import Callable
from typing import TypeAlias

from spawnfs.base.errors import refuse
from spawnfs.vfs.folder import NOTHING, BackingError
from spawnfs.vfs.inodes import Inline, Leaf, Version
from spawnfs.vfs.mapped.directory import MappedDirectory, Node
from spawnfs.vfs.mapped.real import RealFile, open_flags

Owner: TypeAlias = tuple[int, int]
Maker: TypeAlias = Callable[[str], object]
_CHUNK = 1 << 20


def directory(mode: int) -> Maker:
    def maker(path: str) -> None:
        os.mkdir(path, stat.S_IMODE(mode))
        _undo_umask(path, mode)

    return maker


def special_file(mode: int, device: int) -> Maker:
    def maker(path: str) -> None:
        if stat.S_ISFIFO(mode):  # macOS keeps mknod for root.
            os.mkfifo(path, stat.S_IMODE(mode))
        else:
            os.mknod(path, mode, device)
        _undo_umask(path, mode)

    return maker


def _undo_umask(made: str | int, mode: int) -> None:
    """The kernel has applied the caller's umask. Ours is shared with other threads, so it stays."""
    has = stat.S_IMODE(os.stat(made).st_mode)
    if mode & 0o777 & ~has:
        os.chmod(made, has | mode & 0o777)


def make(parent: MappedDirectory, name: str, maker: Maker, owner: Owner | None) -> Node:
    """Adds the entry that `maker` creates at the path that it is given."""
    above = parent.locate_to_change()
    if parent.is_mapped(name):
        raise refuse(errno.EEXIST)
    path = f"{above}/{name}"
    maker(path)
    if owner is not None and os.geteuid() == 0 and owner != (0, os.getegid()):
        inherits_group = os.lstat(above).st_mode & stat.S_ISGID
        os.lchown(path, owner[0], -1 if inherits_group else owner[1])
    parent.entry_changed(name)
    node = parent.lookup(name)
    if node is None:
        raise refuse(errno.ENOENT)
    return node


def create(
    parent: MappedDirectory, name: str, mode: int, flags: int, owner: Owner
) -> tuple[RealFile, int]:
    opened: list[int] = []

    def maker(path: str) -> None:
        opened.append(os.open(path, open_flags(flags) | os.O_CREAT | os.O_EXCL, mode))
        _undo_umask(opened[0], mode)

    try:
        node = make(parent, name, maker, owner)
        if not isinstance(node, RealFile):
            raise refuse(errno.EEXIST)
    except BaseException as error:
        for descriptor in opened:
            os.close(descriptor)
        if isinstance(error, FileExistsError) and not flags & os.O_EXCL:
            # It appeared on disk since the lookup. The kernel looks again, and checks its mode.
            raise refuse(errno.ESTALE) from None
        raise
    node.opened(opened[0], flags)
    return node, opened[0]


def adopt(node: Node, anywhere: MappedDirectory) -> bool:
    """Makes an input the command's own file, as a hard link needs, so that both names are one.

    If this returns True, `node` is out of date. `anywhere` is a directory of the same view.
    """
    if not (isinstance(node, Leaf) and anywhere.view.private):
        return False
    while anywhere.parent is not None:
        anywhere = anywhere.parent
    *above, name = node.view_path.split("/")
    parent: MappedDirectory | None = anywhere
    for each in above:
        parent = parent and parent.subdirectories.get(each)
    if parent is not None and parent.is_mapped(name):
        _copy_up(parent, name)
    return True


def link(node: Node, parent: MappedDirectory, name: str) -> Node:
    if not isinstance(node, RealFile):
        raise refuse(errno.EPERM)
    # Linking a read-only mapping into a writable one would open its source to writes.
    source = node.locate_to_change()
    if isinstance(source, int):
        raise refuse(errno.ENOENT)
    made = make(parent, name, lambda path: os.link(source, path, follow_symlinks=False), None)
    node.changed()
    return made


def remove(parent: MappedDirectory, name: str) -> None:
    """Both unlink and rmdir: the kernel has checked that the kind is right."""
    node, mapped = _removable(parent, name)
    status = parent.real_status(name)
    if status is not None:
        path = f"{parent.locate_to_change()}/{name}"
        (os.rmdir if stat.S_ISDIR(status.st_mode) else os.unlink)(path)
    else:
        # As any removal does, unless the command has locked a directory above.
        with contextlib.suppress(PermissionError):
            os.utime(parent.locate_to_change())
    _removed(parent, name, node, status, hide=mapped)


def rename(
    parent: MappedDirectory, name: str, to: MappedDirectory, new_name: str, *, replace: bool
) -> None:
    if parent.view is not to.view:
        raise refuse(errno.EXDEV)
    copied = parent.is_mapped(name)
    if copied:
        if not parent.view.private:
            raise refuse(errno.EPERM)
        _copy_up(parent, name)
    node, old = parent.lookup(name), to.lookup(new_name)
    if old is not None and not replace:
        raise refuse(errno.EEXIST)
    if old is node is not None:
        return
    hide = old is not None and _removable(to, new_name)[1]
    old_status = to.real_status(new_name)
    os.rename(f"{parent.locate_to_change()}/{name}", f"{to.locate_to_change()}/{new_name}")
    if old is not None:
        _removed(to, new_name, old, old_status, hide=hide)
    if isinstance(node, MappedDirectory):
        node.moved(to, new_name)
    elif isinstance(node, RealFile):
        node.places.pop((parent, name), None)
        node.places[to, new_name] = None
    parent.entry_changed(name)
    to.entry_changed(new_name)
    if copied and not isinstance(node, MappedDirectory):
        # The kernel has moved the shared input's inode to the new name, not the copy's.
        to.view.shared.kernel.drop_entry_soon(to, new_name)


def _removable(parent: MappedDirectory, name: str) -> tuple[Node, bool]:
    """The node at `name`, and whether it is an input."""
    node = parent.lookup(name)
    if node is None:
        raise refuse(errno.ENOENT)
    mapped = parent.is_mapped(name)
    if mapped and not parent.view.private:
        raise refuse(errno.EPERM)
    if mapped and isinstance(node, MappedDirectory) and any(map(node.lookup, node.names())):
        raise refuse(errno.ENOTEMPTY)
    return node, mapped


def _removed(
    parent: MappedDirectory, name: str, node: Node, status: os.stat_result | None, *, hide: bool
) -> None:
    if hide:
        parent.hide(name)
    if isinstance(node, MappedDirectory):
        node.removed(status)
    elif isinstance(node, RealFile) and status is not None:
        node.unlinked((parent, name), status)
    parent.entry_changed(name)


def _copy_up(parent: MappedDirectory, name: str) -> None:
    """Turns an input, and all the inputs below it, into the command's own files."""
    node = parent.lookup(name)
    if isinstance(node, MappedDirectory):
        node.locate_to_change()
        for below in node.names():
            if node.is_mapped(below):
                _copy_up(node, below)
                if below not in node.subdirectories:
                    node.view.shared.kernel.drop_entry_soon(node, below)
        node.folder = NOTHING
    elif isinstance(node, Leaf):
        _copy(parent, node, f"{parent.locate_to_change()}/{name}")
        parent.view.shared.moved.add(node)
    parent.hide(name)


def _copy(parent: MappedDirectory, leaf: Leaf, path: str) -> None:
    if isinstance(leaf, Inline) and stat.S_ISLNK(leaf.mode):
        os.symlink(leaf.data, os.fsencode(path))
        return
    try:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, leaf.mode), "wb") as copy:
            _undo_umask(copy.fileno(), leaf.mode)
            if isinstance(leaf, Inline):
                copy.write(leaf.data)
            elif isinstance(leaf, Version):
                with open(leaf.open(), "rb", buffering=0) as source:
                    for offset in range(0, leaf.size, _CHUNK):
                        copy.write(leaf.read(source.fileno(), offset, _CHUNK))
    except (BackingError, OSError) as error:
        if not isinstance(error, FileExistsError):
            os.unlink(path)
        if isinstance(error, OSError):
            raise
        parent.view.report.fault(error.at(leaf.view_path))
        raise refuse(errno.EIO) from None
    os.utime(path, ns=(leaf.mtime_ns, leaf.mtime_ns))
