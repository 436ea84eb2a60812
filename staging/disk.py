"""Questions about what is on disk, asked before anything there is replaced."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator

from spawnfs.base import limits
from spawnfs.base.paths import is_within
from spawnfs.vfs.freshness import Stamp, stamp
from spawnfs.vfs.mount_table import mount_table

# With more room than this, no write of the command's can have been refused for want of it.
_PLENTY_OF_BYTES, _PLENTY_OF_INODES = 64 * limits.MIB, 64
# ext4 takes a large write 2 MiB at a time, so it can refuse one with nearly that much to spare.
_SPARE_BYTES = 4 * limits.MIB


def stamp_of(path: str) -> Stamp | None:
    status = status_of(path)
    return status and stamp(status)


def status_of(path: str) -> os.stat_result | None:
    """None if nothing is there, or if a directory on the way keeps this user out."""
    try:
        return os.lstat(path)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None


def is_directory(path: str) -> bool:
    """A link to one is not."""
    status = status_of(path)
    return status is not None and stat.S_ISDIR(status.st_mode)


def is_private(status: os.stat_result) -> bool:
    """Whether it is a directory such as spawnfs makes for itself."""
    return status.st_uid == os.geteuid() and status.st_mode & ~stat.S_ISGID == stat.S_IFDIR | 0o700


def is_link_free(path: str) -> bool:
    """For a path that had no link in it: False if a command has since put one on the way."""
    return os.path.realpath(path) == path


def below(top: str) -> Iterator[tuple[str, os.stat_result]]:
    """`top`, if it exists, and all that is in it, parents first. Links are not followed."""
    pending = [top] if status_of(top) else []
    while pending:
        path = pending.pop()
        status = os.lstat(path)
        yield path, status
        if stat.S_ISDIR(status.st_mode):
            pending += [f"{path}/{name}" for name in os.listdir(path)]


@contextlib.contextmanager
def opened_up(path: str, status: os.stat_result) -> Iterator[None]:
    """Gives its owner all rights meanwhile. Only for what a command made, never a user's file."""
    closed = status.st_mode & 0o700 != 0o700
    if closed:
        os.chmod(path, status.st_mode | 0o700)
    try:
        yield
    finally:
        if closed:
            os.chmod(path, stat.S_IMODE(status.st_mode))


def holds_no_file(path: str) -> bool:
    """Whether nothing is there but directories."""
    try:
        return all(stat.S_ISDIR(status.st_mode) for _, status in below(path))
    except OSError:
        return False


def mount_within(directory: str) -> str | None:
    """A mount point at or below a directory whose path is free of links."""
    return next((point for point, _ in mount_table() if is_within(point, directory)), None)


def is_out_of_room(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def lack_of_room(directory: str, *, suspected: bool) -> OSError | None:
    """The error that a write there gets, if the disk is full or the user's quota is used up.

    Free blocks alone do not tell, for quotas and for blocks that only root may use, so it tries.
    """
    room = os.statvfs(directory)
    inodes = room.f_favail if room.f_files else _PLENTY_OF_INODES
    plenty = room.f_bavail * room.f_frsize >= _PLENTY_OF_BYTES and inodes >= _PLENTY_OF_INODES
    if plenty and not suspected:
        return None
    import tempfile

    try:
        with tempfile.TemporaryFile(dir=directory) as file:
            file.write(bytes(min(_SPARE_BYTES, room.f_blocks * room.f_frsize // 8)))
    except OSError as error:
        if is_out_of_room(error):
            return error
    return None
