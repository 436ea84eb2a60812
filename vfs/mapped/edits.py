"""Changes to a directory's entries.

A private view lets a command delete, replace or move its inputs, as it could in a forest: the input
is hidden, or copied to scratch, and its source is never touched. Other views refuse with EPERM.
"""

import contextlib
import errno
import os
import stat

from spawnfs.base.errors import refuse
from spawnfs.vfs.folder import NOTHING, BackingError
from spawnfs.vfs.inodes import Leaf
from spawnfs.vfs.making import Maker, Owner, copy_leaf, give_to, undo_umask
from spawnfs.vfs.mapped.directory import MappedDirectory, Node
from spawnfs.vfs.mapped.real import RealFile, open_flags


def make(parent: MappedDirectory, name: str, maker: Maker, owner: Owner | None) -> Node:
    """Adds the entry that `maker` creates at the path that it is given."""
    above = parent.locate_to_change()
    if parent.is_mapped(name):
        raise refuse(errno.EEXIST)
    path = f"{above}/{name}"
    maker(path)
    if owner is not None:
        give_to(owner, path)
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
        undo_umask(opened[0], mode)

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
        try:
            copy_leaf(node, f"{parent.locate_to_change()}/{name}")
        except BackingError as error:
            parent.view.report.fault(error.at(node.view_path))
            raise refuse(errno.EIO) from None
        parent.view.shared.moved.add(node)
    parent.hide(name)
