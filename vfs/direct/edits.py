"""Changes to a directory's names. The kernel has checked the caller's rights, and the kinds."""

import contextlib
import errno
import os
import stat

from spawnfs.base.errors import refuse
from spawnfs.vfs import making
from spawnfs.vfs.direct.nodes import OwnDirectory, OwnFile
from spawnfs.vfs.direct.scratch import Scratch, passing_name
from spawnfs.vfs.folder import BackingError
from spawnfs.vfs.inodes import Inode, Leaf

_CREATE = os.O_RDWR | os.O_CREAT | os.O_EXCL


def create(
    scratch: Scratch, parent: OwnDirectory, name: str, mode: int, owner: making.Owner
) -> tuple[OwnFile, os.stat_result]:
    """A regular file, which is left open for the writes that are sure to follow."""
    path, node = f"{parent.path()}/{name}", OwnFile(Inode(), mode)
    descriptor = os.open(path, _CREATE, stat.S_IMODE(mode) | node.withheld)
    scratch.descriptors.keep(node, descriptor)
    parent.put(name, node)
    scratch.add(node)
    making.give_to(owner, path)
    status = os.fstat(descriptor)
    if status.st_mode != mode | node.withheld:  # Our own umask has narrowed it.
        node.set_mode(mode)
        status = os.fstat(descriptor)
    return node, status


def make(
    scratch: Scratch, parent: OwnDirectory, name: str, maker: making.Maker, owner: making.Owner
) -> OwnFile:
    path = f"{parent.path()}/{name}"
    maker(path)
    mode = os.lstat(path).st_mode
    node = OwnDirectory(Inode()) if stat.S_ISDIR(mode) else OwnFile(Inode(), mode)
    parent.put(name, node)
    scratch.add(node)
    node.adopt_mode(mode)
    making.give_to(owner, path)
    return node


def link(node: OwnFile, parent: OwnDirectory, name: str) -> None:
    os.link(node.path(), f"{parent.path()}/{name}", follow_symlinks=False)
    parent.put(name, node)


def remove(scratch: Scratch, parent: OwnDirectory, name: str) -> None:
    """Both unlink and rmdir."""
    doomed = _ready_to_go(scratch, parent, name)
    if doomed is None:
        raise refuse(errno.ENOENT)
    if isinstance(doomed, Leaf):
        os.utime(parent.path())
    else:
        (os.rmdir if isinstance(doomed, OwnDirectory) else os.unlink)(f"{parent.path()}/{name}")
    _vacate(scratch, parent, name, doomed)


def rename(scratch: Scratch, parent: OwnDirectory, name: str, to: OwnDirectory, new: str) -> None:
    doomed = _ready_to_go(scratch, to, new)
    node = _movable(scratch, parent, name)
    os.rename(f"{parent.path()}/{name}", f"{to.path()}/{new}")
    if doomed is not None:
        _vacate(scratch, to, new, doomed)
    _vacate(scratch, parent, name, node)
    to.put(new, node)


def exchange(scratch: Scratch, parent: OwnDirectory, name: str, to: OwnDirectory, new: str) -> None:
    """No process can see the steps, as the kernel holds both directories meanwhile."""
    first, second = _movable(scratch, parent, name), _movable(scratch, to, new)
    here, there = f"{parent.path()}/{name}", f"{to.path()}/{new}"
    aside = f"{parent.path()}/{passing_name()}"
    os.rename(here, aside)
    try:
        os.rename(there, here)
        os.rename(aside, there)
    except OSError:
        scratch.slot.report.fault(f"{name!r} and {new!r} were left half exchanged")
        raise
    _vacate(scratch, parent, name, first)
    _vacate(scratch, to, new, second)
    parent.put(name, second)
    to.put(new, first)


def _ready_to_go(scratch: Scratch, parent: OwnDirectory, name: str) -> OwnFile | Leaf | None:
    """What is at a name that is about to be removed or replaced."""
    found = scratch.child(parent, name)
    if found is None or isinstance(found, Leaf):
        return found
    node = scratch.own_child(parent, name)
    if isinstance(node, OwnDirectory) and (
        node.children or any(scratch.child(node, each) for each in scratch.input_names(node))
    ):
        raise refuse(errno.ENOTEMPTY)
    if len(node.places) == 1:
        scratch.descriptors.pin(node)
    return node


def _movable(scratch: Scratch, parent: OwnDirectory, name: str) -> OwnFile:
    """Makes what is at a name the command's own, with all the inputs below it."""
    node = scratch.own_child(parent, name)
    if isinstance(node, OwnDirectory) and (inputs := node.inputs) is not None:
        report = scratch.slot.report
        for below in [*node.children, *scratch.input_names(node)]:
            if scratch.child(node, below) is not None:
                _movable(scratch, node, below)
                if _cover_input(scratch, node, below):
                    report.looked_up(inputs.prefix + below, exists=True)
        node.inputs = None
    return node


def _vacate(scratch: Scratch, parent: OwnDirectory, name: str, was: OwnFile | Leaf) -> None:
    if isinstance(was, Leaf):
        scratch.unlink_input(was)
    else:
        del parent.children[name]
        was.places.remove((parent, name))
        if isinstance(was, OwnDirectory):
            was.inputs = None
    _cover_input(scratch, parent, name)


def _cover_input(scratch: Scratch, parent: OwnDirectory, name: str) -> bool:
    """Keeps any input at that name from showing through. False if there is none."""
    if (inputs := parent.inputs) is None:
        return False
    with contextlib.suppress(BackingError):
        if scratch.slot.child(inputs, name, wake=False) is None:
            return False
    parent.removed.add(name)
    scratch.slot.report.remove(inputs.prefix + name)
    return True
