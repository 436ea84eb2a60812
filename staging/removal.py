"""Removing a tree that a command has had its way with."""

import contextlib
import itertools
import os
import stat
from collections.abc import Iterator

_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_DEEPEST = 32


def remove(path: str) -> None:
    """Removes `path` whatever its kind, its modes and its depth. Never follows a link."""
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return
    if not stat.S_ISDIR(status.st_mode):
        os.unlink(path)
        return
    top = _enter(path, None)
    try:
        names = (f".deep-{os.urandom(6).hex()}" for _ in itertools.count())
        while _empty(top, top, 0, names):
            pass
    finally:
        os.close(top)
    os.rmdir(path)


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


def _empty(directory: int, top: int, depth: int, names: Iterator[str]) -> bool:
    """Whether it moved a deep subtree to `top`, which bounds both descriptors and recursion."""
    moved = False
    with os.scandir(directory) as listing:
        entries = [(entry.name, entry.is_dir(follow_symlinks=False)) for entry in listing]
    for name, is_directory in entries:
        try:
            if not is_directory:
                os.unlink(name, dir_fd=directory)
                continue
            below = _enter(name, directory)
        except FileNotFoundError:
            continue
        try:
            if depth == _DEEPEST:
                os.rename(name, next(names), src_dir_fd=directory, dst_dir_fd=top)
                moved = True
                continue
            moved |= _empty(below, top, depth + 1, names)
        finally:
            os.close(below)
        with contextlib.suppress(FileNotFoundError):
            os.rmdir(name, dir_fd=directory)
    return moved
