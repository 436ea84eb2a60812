"""What the benchmark lab makes one of its own homes imitate: slower machines, and older designs.

The settings are a file in the home. So they reach every process that uses the home, and no other.
"""

import contextlib
import os
import threading
import time

import msgspec

from spawnfs.base import stalls
from spawnfs.base.home import Home

_MOST_CREDIT = 0.0005


class Imitation(msgspec.Struct, frozen=True):
    entry_latency: float = 0
    """Seconds, for each link, directory or file that a stager makes or removes."""
    request_latency: float = 0
    """Seconds, for each FUSE request. A mount answers one at a time, so they do not overlap."""
    deletes_at_once: bool = False
    """A sandbox is removed before its spawn ends, and not in the background."""
    mounts_each: bool = False
    """Each `fuse` view has a mount of its own, which starts with nothing cached."""


class Delay:
    """Each call takes `seconds` on average, until the home's imitation is lifted.

    A sleep overshoots by about 0.1 ms, which is more than many delays are. So each thread takes
    what it overslept off its next calls. A hot loop looks at `seconds` first: a forest is made and
    removed by two threads at once, and even an empty call has them wait for each other more.
    """

    def __init__(self, seconds: float = 0, home: Home | None = None) -> None:
        self.seconds = seconds
        self._file = home and _file(home)
        self._thread = threading.local()

    def __call__(self) -> None:
        if not self.seconds:
            return
        owed = getattr(self._thread, "owed", 0) + self.seconds
        if owed > 0:
            began = time.perf_counter()
            if self._file and not os.path.exists(self._file):
                self.seconds = 0
                return
            time.sleep(owed)
            stalls.current().renew()  # It stands for work, which no timeout cuts short.
            owed = max(owed - (time.perf_counter() - began), -_MOST_CREDIT)
        self._thread.owed = owed


NO_DELAY = Delay()


def _file(home: Home) -> str:
    return f"{home.state}/spawnfs-imitation"


def imitation_in(home: Home) -> Imitation:
    try:
        with open(_file(home), "rb") as file:
            return msgspec.json.decode(file.read(), type=Imitation)
    except FileNotFoundError:
        return Imitation()


def impose(home: Home, imitation: Imitation) -> None:
    """Call before anything uses the home."""
    home.create()
    with open(_file(home), "wb") as file:
        file.write(msgspec.json.encode(imitation))


def lift(home: Home) -> None:
    """Ends the delays at once, so that Ctrl-C does not wait for a large forest."""
    with contextlib.suppress(FileNotFoundError):
        os.unlink(_file(home))
