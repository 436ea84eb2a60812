"""Which files in an execroot spawnfs itself put there.

An earlier output and a user's directory of sources look alike, yet one may be cleared out of a new
output's way and the other must not. A mark on the file would show in the output, so the record is
kept in the home. It has a fixed size. What drops out of it counts as the user's, which is the safe
mistake.
"""

import contextlib
import os
import stat
import struct
import time
from collections.abc import Generator
from typing import NamedTuple

from spawnfs.base.descriptors import owning
from spawnfs.base.home import open_private
from spawnfs.base.paths import ancestors
from spawnfs.staging.disk import opened_up, status_of
from spawnfs.vfs.freshness import outlast

# A hash of the path; the inode; and a file's mtime, or the time at which a directory landed.
_RECORD = struct.Struct("<8sQq")
# If the output's modes were the command's own, the inode's top bits are flipped by this and those.
_OWN_MODE, _MODE_SHIFT = 0o1000, 54
_PAGES, _PAGE_BYTES = 1024, 4096
_RECORDS = _PAGE_BYTES // _RECORD.size
_UNUSED = bytes(8)


class Foreign(NamedTuple):
    """Something that is not an earlier output's, or has changed since."""

    path: str
    is_leaf: bool
    """False for a directory that could be listed. Only the files in it are worth keeping."""


class Ledger:
    """A hash table in a file, with one page for each bucket. Paths must be free of links."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._last_directory = 0

    def record(self, output: str, *, has_own_modes: bool = True) -> None:
        with contextlib.suppress(OSError):
            status = os.lstat(output)
            inode = status.st_ino ^ (_mode_mark(status) << _MODE_SHIFT if has_own_modes else 0)
            moment = status.st_mtime_ns
            if stat.S_ISDIR(status.st_mode):
                moment = self._last_directory = time.time_ns()
            with owning(open_private(self._path, os.O_RDWR | os.O_CREAT)) as descriptor:
                key, offset = _find(descriptor, output)
                os.pwrite(descriptor, _RECORD.pack(key, inode, _fitted(moment)), offset)

    def let_time_pass(self) -> None:
        """Before a program gets control back. A file that it then puts in a directory which has
        just landed must not seem older than that, or it would count as spawnfs's."""
        outlast(self._last_directory)

    def covers(self, directory: str) -> bool:
        """Whether a directory is an earlier output, or lies in one."""
        return self._landed_with(directory) > 0

    def made(self, path: str, now_at: str | None = None) -> bool:
        """Whether each file at or below `path` is an earlier output's, and unchanged since."""
        with contextlib.closing(self.foreign(path, now_at)) as found:
            return not any(each.is_leaf for each in found)

    def is_untouched_file(self, path: str, now_at: str) -> bool:
        """Whether it is an earlier output with the command's own mode. This takes one lookup."""
        status = os.lstat(now_at)
        as_landed = (_mode_mark(status), _fitted(status.st_mtime_ns))
        return not stat.S_ISDIR(status.st_mode) and self._record_of(path, status) == as_landed

    def has_own_modes(self, path: str, now_at: str) -> bool:
        """For an earlier output: whether its mode is the command's choice, and not the user's."""
        status = os.lstat(now_at)
        record = self._record_of(path, status)
        return record is None or record[0] == _mode_mark(status)

    def foreign(self, path: str, now_at: str | None = None) -> Generator[Foreign, None, None]:
        """All at or below `path` that spawnfs did not make, by where it is now."""
        pending = [(path, now_at or path, self._landed_with(os.path.dirname(path)))]
        with contextlib.ExitStack() as opened:
            while pending:
                path, place, until = pending.pop()
                status = os.lstat(place)
                if status.st_ctime_ns > until:
                    until = self._landed(path, status)
                if not stat.S_ISDIR(status.st_mode):
                    if not until:
                        yield Foreign(place, is_leaf=True)
                    continue
                if not os.access(place, os.R_OK | os.X_OK):
                    if not (until or self.covers(path)):
                        yield Foreign(place, is_leaf=True)
                        continue
                    opened.enter_context(opened_up(place, status))
                if not until:
                    yield Foreign(place, is_leaf=False)
                pending += [(f"{path}/{n}", f"{place}/{n}", until) for n in os.listdir(place)]

    def _landed_with(self, directory: str) -> int:
        for path in (directory, *reversed(ancestors(directory))):
            if (status := status_of(path)) and (moment := self._landed(path, status)):
                return moment
        return 0

    def _landed(self, path: str, status: os.stat_result) -> int:
        """A time at which `path` was as spawnfs left it, or 0 if it is no output."""
        if (record := self._record_of(path, status)) is None:
            return 0
        if stat.S_ISDIR(status.st_mode):
            return record[1]
        return status.st_ctime_ns if record[1] == _fitted(status.st_mtime_ns) else 0

    def _record_of(self, path: str, status: os.stat_result) -> tuple[int, int] | None:
        """Its mark of the mode, and its time."""
        try:
            with open(self._path, "rb", 0) as file:
                key, offset = _find(file.fileno(), path)
                found, inode, moment = _RECORD.unpack(os.pread(file.fileno(), _RECORD.size, offset))
        except (OSError, struct.error):
            return None
        mark, other_bits = divmod(inode ^ status.st_ino, 1 << _MODE_SHIFT)
        return (mark, moment) if found == key and not other_bits else None


def _mode_mark(status: os.stat_result) -> int:
    return _OWN_MODE | status.st_mode & 0o777


def _fitted(nanoseconds: int) -> int:
    return nanoseconds % (1 << 63)


def _find(descriptor: int, path: str) -> tuple[bytes, int]:
    """The key for `path`, and the offset at which its record is or should go."""
    import hashlib

    key = hashlib.sha256(os.fsencode(path)).digest()[:8]
    first, page = divmod(int.from_bytes(key), _PAGES)
    start = page * _PAGE_BYTES
    data = os.pread(descriptor, _PAGE_BYTES, start).ljust(_PAGE_BYTES, b"\0")
    for step in range(_RECORDS):
        at = (first + step) % _RECORDS * _RECORD.size
        if data[at : at + 8] in (key, _UNUSED):
            break
    return key, start + at
