"""Making files: inline ones, and copies that share blocks where the filesystem can."""

import contextlib
import fcntl
import os
import stat
import sys

from spawnfs.base.descriptors import owning
from spawnfs.vfs.folder import BackingError, input_mode
from spawnfs.vfs.freshness import is_intact, stamp
from spawnfs.vfs.tree import Content

_NEW = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_FICLONE = 0x40049409
_cannot_clone: set[tuple[int, int]] = set()


def write_content(content: Content, path: str, directory: int | None = None, mode: int = 0) -> None:
    with open(os.open(path, _NEW, 0o600, dir_fd=directory), "wb") as file:
        file.write(content.data)
        os.chmod(file.fileno(), mode or input_mode(content))


def copy_input(
    source: str, path: str, directory: int | None = None, mode: int | None = None
) -> None:
    """A copy, all of one version of `source`. Without `mode`, it has the source's."""
    with owning(open_input(source)) as descriptor:
        copy_from(descriptor, os.fstat(descriptor), source, path, directory, mode)


def open_input(source: str) -> int:
    try:
        return os.open(source, os.O_RDONLY | os.O_NONBLOCK)
    except (FileNotFoundError, PermissionError) as error:
        raise BackingError(source, error) from None


def copy_from(
    descriptor: int, before: os.stat_result, source: str, path: str, directory: int | None,
    mode: int | None,
) -> None:  # fmt: skip
    """`copy_input`, for a source that is open, and whose status was `before`."""
    _copy(descriptor, before, path, directory, before.st_mode & 0o777 if mode is None else mode)
    if not is_intact(stamp(before), stamp(os.fstat(descriptor))):
        raise BackingError(source, "it changed while it was being copied")


def copy_output(source: str, path: str, *, attributes: bool = True) -> None:
    """A copy with the same mode and times, and with `attributes` all else that can be kept."""
    status = os.lstat(source)
    mode = stat.S_IMODE(status.st_mode)
    if not mode & stat.S_IRUSR:
        os.chmod(source, mode | stat.S_IRUSR)
    try:
        descriptor = os.open(source, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    finally:
        if not mode & stat.S_IRUSR:
            os.chmod(source, mode)  # It may be a hard link to a user's file.
    with owning(descriptor):
        _copy(descriptor, status, path, None, mode)
    if attributes:
        copy_attributes(source, path, status)


def copy_attributes(source: str, path: str, status: os.stat_result) -> None:
    """The owner, mode and times in `status`, and the extended attributes of `source`."""
    import shutil

    # A user may give a file to a group of their own, and only root to another user.
    with contextlib.suppress(OSError):
        os.chown(path, status.st_uid if os.geteuid() == 0 else -1, status.st_gid)
    os.chmod(path, 0o700)  # Setting an attribute takes the right to write.
    with contextlib.suppress(PermissionError):
        shutil.copystat(source, path)
    os.chmod(path, stat.S_IMODE(status.st_mode))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def _copy(source: int, status: os.stat_result, path: str, directory: int | None, mode: int) -> None:
    cloned = _clone_by_name(source, path, directory)
    with owning(os.open(path, os.O_RDONLY if cloned else _NEW, 0o600, dir_fd=directory)) as copy:
        if not cloned and status.st_size:
            _fill(source, copy, status)
        os.chmod(copy, mode)
        os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))


def _clone_by_name(source: int, path: str, directory: int | None) -> bool:
    if sys.platform == "darwin":
        import ctypes

        at = -2 if directory is None else directory  # AT_FDCWD
        return bool(ctypes.CDLL(None).fclonefileat(source, at, os.fsencode(path), 0) == 0)
    return False


def _fill(source: int, copy: int, status: os.stat_result) -> None:
    if sys.platform == "linux":
        devices = (status.st_dev, os.fstat(copy).st_dev)
        if devices not in _cannot_clone:
            try:
                fcntl.ioctl(copy, _FICLONE, source)
            except OSError:
                _cannot_clone.add(devices)
            else:
                return
        # After an error the plain copy below carries on from there, or meets the same error.
        with contextlib.suppress(OSError):
            while os.sendfile(copy, source, None, 1 << 30):
                pass
            return
    import shutil

    with open(source, "rb", closefd=False) as reader, open(copy, "wb", closefd=False) as writer:
        shutil.copyfileobj(reader, writer)
