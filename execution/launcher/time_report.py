"""How a short-lived process of ours tells `spawnfs bench` the processor time that it took.

Nothing outside can learn that: once a process is reaped, its time is lumped with its commands'.
"""

import os
import time

VARIABLE = "SPAWNFS_TIME_REPORTS"
"""Names an existing file. Each process appends a line to it, such as `0.021 launcher`."""


class TimeReport:
    """Does nothing unless VARIABLE is set. The file is opened at once, as a sandbox may hide it."""

    def __init__(self, role: str) -> None:
        self._role, self._file = role, -1
        self.before_fork = 0.0
        """Seconds to add, for a process that goes on as its own child, whose clock starts at 0."""
        if path := os.environ.get(VARIABLE):
            try:  # noqa: SIM105 (contextlib is slow to import)
                self._file = os.open(path, os.O_WRONLY | os.O_APPEND)
            except OSError:
                pass  # The sample that asked is over.

    def write(self) -> None:
        """Call it last, but before whoever waits for this process can tell that it is done."""
        if self._file >= 0:
            line = f"{self.before_fork + time.process_time()} {self._role}\n"
            os.write(self._file, line.encode())
