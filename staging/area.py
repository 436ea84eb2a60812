"""The directories of one run's sandboxes, and their removal, now or after a crash."""

import contextlib
import itertools
import os
import queue
import threading

from spawnfs.base.errors import describe
from spawnfs.base.home import Home, make_private_directory
from spawnfs.base.imitation import Delay, imitation_in
from spawnfs.base.paths import AnyPath
from spawnfs.base.umask import current_umask
from spawnfs.staging.locked_directories import made_in, make_locked, try_lock
from spawnfs.staging.outputs.journal import Journal
from spawnfs.staging.outputs.ledger import Ledger
from spawnfs.staging.outputs.state import LandingState
from spawnfs.staging.removal import remove

_KEPT_RUNS = 8
_BACKLOG = 8


class Area:
    """One run's directory, such as `sandboxes/run-18c3…`, which holds its sandboxes and journal.

    `keep` leaves the sandboxes in place for debugging; the newest few such runs stay.
    """

    def __init__(self, home: Home, base: AnyPath | None = None, *, keep: bool = False) -> None:
        self.home = home
        self.keep = keep
        self.umask = current_umask()
        home.create()
        self._imitation = imitation_in(home)
        self.entry_delay = Delay(self._imitation.entry_latency, home)
        """A stager calls it for each link, directory or file that it makes or removes."""
        if base is None:
            self.base = home.path("sandboxes")
        else:
            self.base = os.path.join(os.path.realpath(base), f"spawnfs-{os.geteuid()}")
        make_private_directory(self.base)
        self.off_limits = frozenset([home.state, self.base])
        self.problems: list[str] = []
        ledger = Ledger(home.path("spawnfs-ledger"))
        # Not in the background: a spawn of this run may read what a killed one had set aside.
        leftovers = self._recover(ledger)
        self.path, self._lock = make_locked(self.base, "debug" if keep else "run")
        self._journal = Journal(self.path, ledger, self.discard)
        self.landings = LandingState(home, self._journal, self.off_limits, keeps_sandboxes=keep)
        self._numbers = itertools.count()
        self._alias: str | None = None
        self._making_alias = threading.Lock()
        # Bounded, so that spawns cannot fill the disk faster than it is cleared.
        self._doomed: queue.Queue[str | None] = queue.Queue(_BACKLOG)
        self._remover = threading.Thread(
            target=self._remove_all, args=[leftovers], name="remover", daemon=True
        )
        self._remover.start()

    def new_sandbox(self, mode: int = 0o700) -> str:
        path = f"{self.path}/{next(self._numbers)}"
        os.mkdir(path, mode)
        self.entry_delay()
        return path

    def shortened(self, sandbox: str) -> str:
        """Another name for a sandbox, by way of a link in /tmp if one can be made there.

        Tools make sockets in TMPDIR, and a socket's whole path must fit in about a hundred bytes.
        """
        with self._making_alias, contextlib.suppress(OSError):
            if not self.keep and not (self._alias and os.path.islink(self._alias)):
                self._alias, alias = None, self._journal.temporary_beside("/tmp/")
                os.symlink(self.path, alias)
                self._alias = alias
        return f"{self._alias or self.path}/{os.path.basename(sandbox)}"

    def doomed(self, sandbox: str) -> list[str]:
        """The directories that do not outlast a view in `sandbox`."""
        return [sandbox, self.path, self._alias or self.path]

    def discard(self, path: str) -> None:
        """Removes `path` in the background. Once the area has closed, it has gone with that."""
        if self._imitation.deletes_at_once:
            self._try_removing(path)
        elif self._remover.is_alive():
            self._doomed.put(path)

    def close(self) -> None:
        settled = self._settle(self._journal)
        self._doomed.put(None)
        if settled and not self.keep:
            with contextlib.suppress(OSError):  # The two may trip over each other where they meet.
                remove(self.path, self.entry_delay, backwards=True)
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
        self.landings.ledger.let_time_pass()

    def _settle(self, journal: Journal) -> bool:
        try:
            return journal.recover(self.problems.append)
        except FileNotFoundError:
            return True
        except OSError:
            return False

    def _recover(self, ledger: Ledger) -> list[str]:
        """Settles what ended runs left unfinished, and returns the directories that can go."""
        debug, leftovers = made_in(self.base, "debug"), []
        kept = debug[self.keep - _KEPT_RUNS :]  # This run may be one of the few.
        for path in (*made_in(self.base, "run"), *debug):
            if (lock := try_lock(path)) is not None:
                if self._settle(Journal(path, ledger)) and path not in kept:
                    leftovers.append(path)
                os.close(lock)
        return leftovers

    def _remove_all(self, leftovers: list[str]) -> None:
        self.landings.replaced.expire()
        for leftover in leftovers:
            if (lock := try_lock(leftover)) is not None:
                self._remove(leftover)
                os.close(lock)
        while (path := self._doomed.get()) is not None:
            self._try_removing(path)

    def _try_removing(self, path: str) -> None:
        """What fails here is tried again, and reported, at the end."""
        with contextlib.suppress(OSError):
            remove(path, self.entry_delay)

    def _remove(self, path: str) -> None:
        try:
            remove(path, self.entry_delay)
        except OSError as error:
            self.problems.append(f"could not remove {path}: {describe(error)}")
