"""Extra daemons, so that one interpreter lock does not bound how many spawns can run at once.

Each is a whole daemon, with its own mounts and caches, in a directory of the home's state. The main
daemon starts them, and tells each client which to use. It fills the lowest first, so a small build
never meets an extra one, and a large one finds the same ones warm.
"""

import collections
import contextlib
import glob
import logging
import threading
from collections.abc import Iterator

from spawnfs.base import limits
from spawnfs.base.errors import SpawnfsError
from spawnfs.base.home import Home
from spawnfs.base.imitation import Imitation
from spawnfs.base.processes import JOBS_IN_A_PROCESS, most_processes
from spawnfs.daemon import wire
from spawnfs.daemon.client import DaemonClient
from spawnfs.daemon.mounts import DaemonMounts

_log = logging.getLogger(__name__)
_SUMMED = ("views", "sets", "set_inputs", "memory_bytes", "cpu_seconds", "descriptors", "inodes")
_PART = "extra-{}"


def extra_homes(home: Home) -> list[Home]:
    """Of those that have ever run in `home`."""
    return [Home(home.root, part) for part in glob.glob(_PART.format("*"), root_dir=home.state)]


class ExtraDaemons:
    def __init__(self, home: Home, idle_timeout: float, imitation: Imitation) -> None:
        self._home = home
        self._arguments = [str(idle_timeout)]
        self._jobs, daemons = JOBS_IN_A_PROCESS, most_processes()
        if imitation.mounts_each:  # pyfuse3 serves one mount in a process.
            self._jobs, daemons = 1, limits.VIEWS
        # The host process keeps its connections between builds. Counted with the rest, they would
        # send every other client to a cold daemon.
        self._seats = {is_companion: [0] * daemons for is_companion in (False, True)}
        self._seating = threading.Lock()
        self._lifelines: dict[int, DaemonClient] = {}
        """An extra daemon ends soon after its own closes."""
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def seat(self, *, is_companion: bool) -> Iterator[str]:
        """Room for one view at a time. It gives the part of the home, or '' for the main daemon."""
        seats = self._seats[is_companion]
        with self._seating:
            number = seats.index(min(seats, key=lambda taken: max(taken, self._jobs - 1)))
            seats[number] += 1
        try:
            yield self._started(number) if number else ""
        finally:
            with self._seating:
                seats[number] -= 1

    def _started(self, number: int) -> str:
        home = Home(self._home.root, _PART.format(number))
        try:
            with self._lock:
                if number not in self._lifelines or not self._lifelines[number].is_open():
                    arguments = [*self._arguments, home.part]
                    self._lifelines[number] = DaemonClient.open(home, arguments, companion=True)
        except (SpawnfsError, OSError) as error:
            _log.warning("serving in place of %s, which cannot start: %s", home.part, error)
            return ""
        return home.part

    def add_to(self, status: wire.Message) -> None:
        """Makes the main daemon's status that of them all."""
        status["extra_daemons"] = {}
        with self._lock:
            for number, lifeline in sorted(self._lifelines.items()):
                with contextlib.suppress(SpawnfsError):
                    theirs = lifeline.call(wire.GetStatus())
                    status["extra_daemons"][str(number)] = theirs["pid"]
                    status.update({key: status[key] + theirs[key] for key in _SUMMED})
                    for name, counts in theirs["requests"].items():
                        total = collections.Counter(status["requests"].get(name, {}))
                        status["requests"][name] = dict(total + collections.Counter(counts))

    def stop(self) -> None:
        """Also any that a killed main daemon has left, and the mounts of any that was killed."""
        for home in extra_homes(self._home):
            with contextlib.suppress(SpawnfsError, OSError):
                if client := DaemonClient.running(home):
                    with client:
                        client.stop()
            DaemonMounts(home).clear_leftovers()
