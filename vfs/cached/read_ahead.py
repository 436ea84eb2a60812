"""Reading ahead of a command that reads whole directories, much as the kernel does within a file.

One cold file takes two round trips, and most of each is spent waking a processor. A second process
can list a directory in one trip and ask for its files without waiting, which keeps the request loop
busy instead. It cannot be a thread: a daemon killed while waiting on its own mount never ends.
"""

import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Callable

_SCRIPT = os.path.join(os.path.dirname(__file__), "prefetcher.py")
_SMALLEST_DIRECTORY = 4
_STREAK = 8
_WIDEST_WINDOW = 4096
_DYING_SECONDS = 0.2


class ReadAhead:
    """For one use of one slot. The window doubles each time that the command outruns it."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._prefix = ""
        self._read = 0
        self._names: int | None = None
        self._streak = 0
        self._stopped = False
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def owns(self, thread: int) -> bool:
        try:
            return self._process is not None and os.getpgid(thread) == self._process.pid
        except ProcessLookupError:
            return False

    def read_cold(self, prefix: str, count_names: Callable[[], int]) -> None:
        """The command looked up and read a file of the directory at `prefix`."""
        if prefix != self._prefix:
            if self._read != self._names and self._process is None:
                self._streak = 0
            self._prefix, self._read, self._names = prefix, 0, None
        self._read += 1
        if self._read == _SMALLEST_DIRECTORY:
            self._names = count_names()
        if self._read == self._names:
            self._streak += 1
            if self._streak >= _STREAK:
                self._ask(prefix, min(_WIDEST_WINDOW, 256 << min(8, self._streak - _STREAK)))

    def _ask(self, prefix: str, files: int) -> None:
        with self._lock, contextlib.suppress(OSError):  # It is only ever a help.
            if self._stopped:
                return
            if self._process is None:
                self._process = subprocess.Popen(
                    [sys.executable, "-I", "-S", _SCRIPT, self._root],
                    stdin=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    bufsize=0,
                    process_group=0,
                )
            assert self._process.stdin is not None
            os.set_blocking(self._process.stdin.fileno(), False)
            os.write(self._process.stdin.fileno(), os.fsencode(f"{files} {prefix}\0"))

    def stop(self) -> bool:
        """Whether the process, if there was one, has ended."""
        with self._lock:
            self._stopped = True
        if self._process is not None:
            self._process.kill()
            # In a lookup that waits for a slow disk, it cannot die until that answers.
            reaper = threading.Thread(target=self._process.communicate, daemon=True)
            reaper.start()
            reaper.join(_DYING_SECONDS)
            return not reaper.is_alive()
        return True
