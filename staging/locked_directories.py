"""Directories that belong to a live process. One whose lock is free is a dead run's leftover."""

import contextlib
import fcntl
import os
import re
import time

from spawnfs.staging.disk import is_private, status_of


def try_lock(directory: str) -> int | None:
    """A descriptor that marks `directory` as in use until it closes, or its process dies."""
    try:
        descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except OSError:
        return None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # Whoever held it before may have removed it.
        if os.path.samestat(os.fstat(descriptor), os.lstat(directory)):
            return descriptor
    except OSError:
        pass
    os.close(descriptor)
    return None


def make_locked(parent: str, prefix: str) -> tuple[str, int]:
    """A new directory, whose name sorts by age, and its lock."""
    while True:
        path = f"{parent}/{prefix}-{time.time_ns():016x}"
        with contextlib.suppress(FileExistsError):
            os.mkdir(path, 0o700)
            # Another run's sweep may take it for a leftover before it is locked.
            if (lock := try_lock(path)) is not None:
                return path, lock
            os.close(os.open(parent, os.O_RDONLY))  # Raises if descriptors have run out.


def made_in(parent: str, prefix: str) -> list[str]:
    """The directories that `make_locked` made, oldest first. A user's `run-2024` is not one."""
    names = filter(re.compile(f"{prefix}-[0-9a-f]{{16}}").fullmatch, sorted(os.listdir(parent)))
    paths = [f"{parent}/{name}" for name in names]
    return [path for path in paths if (status := status_of(path)) and is_private(status)]
