"""Removing a tree that a command has had its way with. Every removal goes through here."""

import contextlib
import errno
import os
import stat

from spawnfs.base.descriptors import owning
from spawnfs.base.imitation import NO_DELAY, Delay

_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_DEEPEST = 32


def remove(path: str, delay: Delay = NO_DELAY, *, backwards: bool = False) -> None:
    """Removes `path` whatever its kind, modes and depth. Never follows a link or enters a mount.

    `delay` is called for each entry that goes.
    `backwards` takes the entries in the other order, to meet another thread in the middle.
    """
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return
    if not stat.S_ISDIR(status.st_mode):
        os.unlink(path)
    elif not _remove_if_empty(path, None):
        with owning(_enter(path, None)) as top:
            while _empty(top, top, 0, backwards, delay):
                pass
        os.rmdir(path)
    delay()


def _remove_if_empty(name: str, parent: int | None) -> bool:
    """Whether the directory has gone. Raises for a mount point, so call this before entering.

    Comparing `st_dev` would miss a bind mount from the same filesystem. `rmdir` misses none: it
    gives EBUSY for a mount point before it looks at what is inside.
    """
    try:
        os.rmdir(name, dir_fd=parent)
    except FileNotFoundError:
        pass
    except OSError as error:
        if error.errno == errno.EBUSY:
            raise OSError(errno.EBUSY, "something is mounted there", name) from None
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        return False
    return True


def _enter(name: str, parent: int | None) -> int:
    try:
        descriptor = os.open(name, _FLAGS, dir_fd=parent)
    except PermissionError:
        # O_NOFOLLOW would have refused a link with another error, so this is a directory.
        os.chmod(name, 0o700, dir_fd=parent)
        return os.open(name, _FLAGS, dir_fd=parent)
    if os.fstat(descriptor).st_mode & 0o700 != 0o700:
        os.chmod(descriptor, 0o700)
    return descriptor


def _empty(directory: int, top: int, depth: int, backwards: bool, delay: Delay) -> bool:
    """Whether it moved a deep subtree to `top`, which bounds both descriptors and recursion."""
    moved = False
    with os.scandir(directory) as listing:
        entries = [(entry.name, entry.is_dir(follow_symlinks=False)) for entry in listing]
    for name, is_directory in reversed(entries) if backwards else entries:
        try:
            if not is_directory:
                os.unlink(name, dir_fd=directory)
            if not is_directory or _remove_if_empty(name, directory):
                if delay.seconds:
                    delay()
                continue
            below = _enter(name, directory)
        except FileNotFoundError:
            continue
        try:
            if depth == _DEEPEST:
                os.rename(name, f".{os.urandom(8).hex()}", src_dir_fd=directory, dst_dir_fd=top)
                moved = True
                continue
            moved |= _empty(below, top, depth + 1, backwards, delay)
        finally:
            os.close(below)
        with contextlib.suppress(FileNotFoundError):
            os.rmdir(name, dir_fd=directory)
            delay()
    return moved
