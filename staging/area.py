"""The directories of one run's sandboxes, and their removal, now or after a crash."""

import contextlib
import fcntl
import itertools
import os
import queue
import threading
import time

from spawnfs.daemon.home import Home, make_private_directory
from spawnfs.staging.removal import remove
from spawnfs.vfs.errors import describe

TEMPORARY_PREFIX = ".spawnfs-partial-"
_KEPT_RUNS = 8
_BACKLOG = 8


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
        path = f"{parent}/{prefix}-{time.time_ns():x}"
        with contextlib.suppress(FileExistsError):
            os.mkdir(path, 0o700)
            # Another run's sweep may take it for a leftover before it is locked.
            if (lock := try_lock(path)) is not None:
                return path, lock
            os.close(os.open(parent, os.O_RDONLY))  # Raises if descriptors have run out.


class Area:
    """`keep` leaves the sandboxes in place for debugging; the newest few such runs stay."""

    def __init__(self, home: Home, base: str | None = None, *, keep: bool = False) -> None:
        self.home = home
        self.keep = keep
        home.create()
        if base is None:
            self.base = home.path("sandboxes")
        else:
            self.base = os.path.join(os.path.realpath(base), f"spawnfs-{os.geteuid()}")
        make_private_directory(self.base)
        self.off_limits = frozenset([home.state, self.base])
        self.path, self._lock = make_locked(self.base, "debug" if keep else "run")
        self.problems: list[str] = []
        self._numbers = itertools.count()
        # Bounded, so that spawns cannot fill the disk faster than it is cleared.
        self._doomed: queue.Queue[str | None] = queue.Queue(_BACKLOG)
        self._remover = threading.Thread(target=self._remove_all, name="remover", daemon=True)
        self._remover.start()

    def new_sandbox(self) -> str:
        path = f"{self.path}/{next(self._numbers)}"
        os.mkdir(path, 0o700)
        return path

    def discard(self, path: str) -> None:
        """Removes `path` in the background."""
        self._doomed.put(path)

    def temporary_beside(self, destination: str) -> str:
        """A name to build `destination` under. If this run is killed, the next one removes it."""
        name = f"{TEMPORARY_PREFIX}{os.urandom(8).hex()}"
        path = os.path.join(os.path.dirname(destination), name)
        os.symlink(path, f"{self.path}/{name}")
        return path

    def drop_temporary(self, path: str) -> None:
        remove(path)
        os.unlink(f"{self.path}/{os.path.basename(path)}")

    def close(self) -> None:
        self._doomed.put(None)
        if not self.keep:
            with contextlib.suppress(OSError):  # The two may trip over each other where they meet.
                remove(self.path, backwards=True)
        self._remover.join()
        if self.keep:
            with contextlib.suppress(OSError):
                os.rmdir(self.path)
        else:
            self._remove(self.path)
        os.close(self._lock)

    def _remove_all(self) -> None:
        with contextlib.suppress(OSError):
            self._sweep()
        while (path := self._doomed.get()) is not None:
            # What fails here is tried again, and reported, at the end.
            with contextlib.suppress(OSError):
                remove(path)

    def _remove(self, path: str) -> None:
        try:
            remove(path)
        except OSError as error:
            self.problems.append(f"could not remove {path}: {describe(error)}")

    def _sweep(self) -> None:
        names = sorted(os.listdir(self.base))
        kept = [name for name in names if name.startswith("debug-")][-_KEPT_RUNS:]
        for name in [name for name in names if name.startswith(("run-", "debug-"))]:
            path = f"{self.base}/{name}"
            lock = try_lock(path)
            if lock is None:
                continue
            try:
                for note in os.listdir(path):
                    if note.startswith(TEMPORARY_PREFIX):
                        target = os.readlink(f"{path}/{note}")
                        if os.path.basename(target) == note:
                            self._remove(target)
                if name not in kept:
                    self._remove(path)
            finally:
                os.close(lock)
