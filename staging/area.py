"""The directories of one run's sandboxes, and their removal, now or after a crash."""

import contextlib
import fcntl
import itertools
import os
import queue
import re
import threading
import time
from collections.abc import Iterable

from spawnfs.base.errors import SpawnfsError, describe
from spawnfs.base.home import Home, make_private_directory
from spawnfs.base.paths import AnyPath
from spawnfs.base.umask import current_umask
from spawnfs.staging.disk import is_private, lack_of_room, status_of
from spawnfs.staging.outputs.journal import Journal
from spawnfs.staging.outputs.ledger import Ledger
from spawnfs.staging.outputs.parents import OutputParents
from spawnfs.staging.outputs.replaced import Replaced
from spawnfs.staging.removal import remove

_KEPT_RUNS = 8
_BACKLOG = 8


class DiskFullError(SpawnfsError):
    pass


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


class Area:
    """`keep` leaves the sandboxes in place for debugging; the newest few such runs stay."""

    def __init__(self, home: Home, base: AnyPath | None = None, *, keep: bool = False) -> None:
        self.home = home
        self.keep = keep
        self.umask = current_umask()
        home.create()
        if base is None:
            self.base = home.path("sandboxes")
        else:
            self.base = os.path.join(os.path.realpath(base), f"spawnfs-{os.geteuid()}")
        make_private_directory(self.base)
        self.off_limits = frozenset([home.state, self.base])
        self.problems: list[str] = []
        self.ledger = Ledger(home.path("spawnfs-ledger"))
        self.replaced = Replaced(home)
        # Not in the background: a spawn of this run may read what a killed one had set aside.
        leftovers = self._recover()
        self.path, self._lock = make_locked(self.base, "debug" if keep else "run")
        self.journal = Journal(self.path, self.ledger, self.discard)
        self.parents = OutputParents(self.journal, self.ledger)
        self._numbers = itertools.count()
        self._alias: str | None = None
        self._making_alias = threading.Lock()
        self._last_full: tuple[float, str] = (0, "")
        # Bounded, so that spawns cannot fill the disk faster than it is cleared.
        self._doomed: queue.Queue[str | None] = queue.Queue(_BACKLOG)
        self._remover = threading.Thread(
            target=self._remove_all, args=[leftovers], name="remover", daemon=True
        )
        self._remover.start()

    def new_sandbox(self, mode: int = 0o700) -> str:
        path = f"{self.path}/{next(self._numbers)}"
        os.mkdir(path, mode)
        return path

    def shortened(self, sandbox: str) -> str:
        """Another name for a sandbox, by way of a link in /tmp if one can be made there.

        Tools make sockets in TMPDIR, and a socket's whole path must fit in about a hundred bytes.
        """
        with self._making_alias, contextlib.suppress(OSError):
            if not self.keep and not (self._alias and os.path.islink(self._alias)):
                self._alias, alias = None, self.journal.temporary_beside("/tmp/")
                os.symlink(self.path, alias)
                self._alias = alias
        return f"{self._alias or self.path}/{os.path.basename(sandbox)}"

    def doomed(self, sandbox: str) -> list[str]:
        """The directories that do not outlast a view in `sandbox`."""
        return [sandbox, self.path, self._alias or self.path]

    def discard(self, path: str) -> None:
        """Removes `path` in the background. Once the area has closed, it has gone with that."""
        if self._remover.is_alive():
            self._doomed.put(path)

    def require_room(self, directories: Iterable[str], since: float, *, suspected: bool) -> None:
        """Raises DiskFullError if a command that wrote there may have had its writes cut off.

        That includes a disk that another spawn found full after `since`, on the monotonic clock:
        removing that spawn's sandbox has made room again.
        """
        for directory in directories:
            if error := lack_of_room(directory, suspected=suspected):
                self._last_full = (time.monotonic(), f"{error.strerror} at {directory}")
        when, cause = self._last_full
        if when >= since:
            raise DiskFullError(f"{cause}, so the outputs may be cut off, and none has landed")

    def close(self) -> None:
        settled = self._settle(self.journal)
        self._doomed.put(None)
        if settled and not self.keep:
            with contextlib.suppress(OSError):  # The two may trip over each other where they meet.
                remove(self.path, backwards=True)
        self._remover.join()
        if self.keep:
            with contextlib.suppress(OSError):
                for name in os.listdir(self.path):
                    if not name.isdigit() and settled:
                        remove(f"{self.path}/{name}")
                os.rmdir(self.path)
        elif settled:
            self._remove(self.path)
        os.close(self._lock)
        self.ledger.let_time_pass()

    def _settle(self, journal: Journal) -> bool:
        try:
            return journal.recover(self.problems.append)
        except FileNotFoundError:
            return True
        except OSError:
            return False

    def _recover(self) -> list[str]:
        """Settles what ended runs left unfinished, and returns the directories that can go."""
        debug, leftovers = made_in(self.base, "debug"), []
        kept = debug[self.keep - _KEPT_RUNS :]  # This run may be one of the few.
        for path in (*made_in(self.base, "run"), *debug):
            if (lock := try_lock(path)) is not None:
                if self._settle(Journal(path, self.ledger)) and path not in kept:
                    leftovers.append(path)
                os.close(lock)
        return leftovers

    def _remove_all(self, leftovers: list[str]) -> None:
        self.replaced.expire()
        for leftover in leftovers:
            if (lock := try_lock(leftover)) is not None:
                self._remove(leftover)
                os.close(lock)
        while (path := self._doomed.get()) is not None:
            # What fails here is tried again, and reported, at the end.
            with contextlib.suppress(OSError):
                remove(path)

    def _remove(self, path: str) -> None:
        try:
            remove(path)
        except OSError as error:
            self.problems.append(f"could not remove {path}: {describe(error)}")
