"""Making files on disk on a command's behalf, as both filesystems that take writes do."""

import os
import stat
from collections.abc import Callable
from typing import TypeAlias

from spawnfs.vfs.folder import BackingError
from spawnfs.vfs.inodes import Inline, Leaf, Version

Owner: TypeAlias = tuple[int, int]
Maker: TypeAlias = Callable[[str], object]
"""Creates something at the path that it is given."""
_CHUNK = 1 << 20
_OURS = (os.geteuid(), os.getegid())


def directory(mode: int) -> Maker:
    def maker(path: str) -> None:
        os.mkdir(path, stat.S_IMODE(mode))
        undo_umask(path, mode)

    return maker


def special_file(mode: int, device: int) -> Maker:
    def maker(path: str) -> None:
        if stat.S_ISFIFO(mode):  # macOS keeps mknod for root.
            os.mkfifo(path, stat.S_IMODE(mode))
        else:
            os.mknod(path, mode, device)
        undo_umask(path, mode)

    return maker


def undo_umask(made: str | int, mode: int) -> None:
    """The kernel has applied the caller's umask. Ours is shared with other threads, so it stays."""
    has = stat.S_IMODE(os.stat(made).st_mode)
    if mode & 0o777 & ~has:
        os.chmod(made, has | mode & 0o777)


def give_to(owner: Owner, path: str) -> None:
    """Root's commands may become other users, and what they then make is theirs."""
    if owner != _OURS and _OURS[0] == 0:
        inherits_group = os.lstat(os.path.dirname(path)).st_mode & stat.S_ISGID
        os.lchown(path, owner[0], -1 if inherits_group else owner[1])


def copy_leaf(leaf: Leaf, path: str, size: int | None = None) -> None:
    """Copies an input, or its first `size` bytes. If that fails, nothing is left at `path`."""
    size = leaf.size if size is None else min(size, leaf.size)
    if isinstance(leaf, Inline) and stat.S_ISLNK(leaf.mode):
        os.symlink(leaf.data, os.fsencode(path))
    else:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, leaf.mode)
        try:
            with open(descriptor, "wb") as copy:
                undo_umask(descriptor, leaf.mode)
                if isinstance(leaf, Inline):
                    copy.write(leaf.data[:size])
                elif isinstance(leaf, Version):
                    with open(leaf.open(), "rb", buffering=0) as source:
                        for at in range(0, size, _CHUNK):
                            copy.write(leaf.read(source.fileno(), at, min(_CHUNK, size - at)))
        except (BackingError, OSError):
            os.unlink(path)
            raise
    os.utime(path, ns=(leaf.mtime_ns, leaf.mtime_ns), follow_symlinks=False)
