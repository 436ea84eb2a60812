"""Changes to the attributes of a command's own file, the extended ones included."""

import errno
import os
import stat
import time

from spawnfs.base.errors import refuse
from spawnfs.vfs.direct import codec
from spawnfs.vfs.direct.descriptors import Descriptors
from spawnfs.vfs.direct.nodes import OwnFile

ACCESS_LIST = "system.posix_acl_access"
KEEPS_SETID = os.geteuid() == 0
"""Whether our writes leave a file its setuid and setgid bits, which a command's may not."""


def change(node: OwnFile, new: codec.NewAttributes, descriptors: Descriptors) -> bytes:
    """Returns the file's entry as it now is."""
    path: str | int
    if new.size is not None:
        path, follow = descriptors.of(node), True
        os.ftruncate(path, new.size)
    else:
        path, follow = node.path(), _is_nameless(node)
    if new.owner != (-1, -1):
        os.chown(path, *new.owner, follow_symlinks=follow)
    if new.mode is not None:
        if node.kind == stat.S_IFLNK:
            raise refuse(errno.EOPNOTSUPP)
        node.set_mode(new.mode)
    elif new.drops_setid:
        drop_setid(node)
    if new.atime_ns == new.mtime_ns == codec.NOW:
        os.utime(path, follow_symlinks=follow)
    elif new.atime_ns is not None or new.mtime_ns is not None:
        old = node.status()
        times = _time(new.atime_ns, old.st_atime_ns), _time(new.mtime_ns, old.st_mtime_ns)
        if new.mtime_ns == codec.NOW:
            # Our clock may be ahead of the disk's, and a file written next must not seem older.
            os.utime(path, follow_symlinks=follow)
            times = times[0], node.status().st_mtime_ns
        os.utime(path, ns=times, follow_symlinks=follow)
    return node.entry(os.stat(path, follow_symlinks=follow))


def _is_nameless(node: OwnFile) -> bool:
    """Then its path is a link in /proc, which must be followed."""
    return node.pin >= 0 and not node.places


def _time(new: int | None, old: int) -> int:
    return old if new is None else time.time_ns() if new == codec.NOW else new


def drop_setid(node: OwnFile) -> None:
    if KEEPS_SETID:
        mode = node.status().st_mode & ~node.withheld
        if lost := mode & (stat.S_ISUID | (stat.S_ISGID if mode & stat.S_IXGRP else 0)):
            node.set_mode(mode & ~lost)


def extended(call: str, node: OwnFile, *arguments: object) -> object:
    """Passes `os.getxattr` or one of its kin through to the disk."""
    follow = _is_nameless(node)
    if arguments[:1] != (ACCESS_LIST,):
        return getattr(os, call)(node.path(), *arguments, follow_symlinks=follow)
    # An access list holds the mode: `cp -p` sets a mode by way of one.
    if node.withheld:
        node.show_true_mode()
    try:
        return getattr(os, call)(node.path(), *arguments, follow_symlinks=follow)
    finally:
        node.adopt_mode(node.status().st_mode)
