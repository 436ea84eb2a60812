"""The SHA-256 of backing files, each hashed once for each version."""

import hashlib
import os
from collections.abc import Callable
from stat import S_ISREG

from spawnfs.base.descriptors import owning
from spawnfs.base.errors import InputError
from spawnfs.vfs.folder import BackingError, OnDisk
from spawnfs.vfs.freshness import Stamp, is_intact, is_settled, size_in, stamp

_REMEMBERED = 1_000_000
_CHUNK = 1 << 18


def sha256_of(descriptor: int, check: Callable[[], None] = lambda: None) -> tuple[str, int]:
    """The hash in hexadecimal, and the size. `check` is called between reads, and may raise."""
    hasher, size = hashlib.sha256(), 0
    while chunk := os.pread(descriptor, _CHUNK, size):
        check()
        hasher.update(chunk)
        size += len(chunk)
    return hasher.hexdigest(), size


def sha256_at(
    path: str, directory: int | None = None, check: Callable[[], None] = lambda: None
) -> tuple[str, int]:
    """`sha256_of` the file at a path, which may start at an open directory."""
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK, dir_fd=directory), "rb", 0) as file:
        return sha256_of(file.fileno(), check)


def check_copy(
    source: str, digest: str, copy: str, directory: int | None = None,
    check: Callable[[], None] = lambda: None,
) -> None:  # fmt: skip
    """Raises BackingError, which blames `source`, unless its copy has the hash `digest`."""
    if sha256_at(copy, directory, check)[0] != digest:
        raise BackingError(source, "it does not match its digest")


class FileDigests:
    """Threads share one."""

    def __init__(self) -> None:
        self._known: dict[Stamp, str] = {}

    def forget(self) -> None:
        self._known = {}

    def remember(self, seen: Stamp, digest: str) -> None:
        """For a file that the caller has just written, and that nobody is to write again."""
        if len(self._known) >= _REMEMBERED:
            self.forget()
        self._known[seen] = digest

    def of_path(self, path: str) -> tuple[str, int] | None:
        """The hash and the size. None unless a regular file is there, and holds still."""
        try:
            status = os.stat(path)
            seen = stamp(status)
            if digest := self._known.get(seen):
                return digest, status.st_size
            return (self.get(path, seen), status.st_size) if S_ISREG(status.st_mode) else None
        except (OSError, BackingError):
            return None

    def of_input(self, view_path: str, found: OnDisk, check: Callable[[], None]) -> str:
        try:
            return self.get(found.path, stamp(found.status), check)
        except BackingError as error:
            raise InputError(error.at(view_path)) from None

    def get(self, path: str, seen: Stamp, check: Callable[[], None] = lambda: None) -> str:
        """The hash of the file that had the stamp `seen`. Raises BackingError if that has gone."""
        digest = self._known.get(seen)
        if digest is not None:
            return digest
        try:
            with owning(os.open(path, os.O_RDONLY | os.O_NONBLOCK)) as descriptor:
                settled, size = is_settled(descriptor, seen), size_in(seen)
                # Most files are small, and for those the system calls are most of the cost.
                data = os.pread(descriptor, size + 1, 0) if size < _CHUNK else None
                if data is not None and len(data) == size:
                    digest = hashlib.sha256(data).hexdigest()
                else:
                    digest = sha256_of(descriptor, check)[0]
                after = stamp(os.fstat(descriptor))
        except OSError as error:
            raise BackingError(path, error) from None
        if not is_intact(seen, after, relinked=True):
            raise BackingError(path, "it changed while it was being read")
        if settled and after == seen:
            self.remember(seen, digest)
        return digest
