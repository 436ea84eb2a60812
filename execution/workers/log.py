"""A worker's standard error: on disk for people to read, and its tail in memory for errors."""

import contextlib
import os
import re
import time

from spawnfs.base import limits
from spawnfs.base.home import Home, make_private_directory, open_private

_KEPT_LOGS = 32
_LARGEST = limits.MIB
_TAIL_BYTES = 4096
_TAIL_LINES = 20
_NAME = re.compile(r"[0-9a-f]{16}-\w{0,40}\.log")


class WorkerLog:
    def __init__(self, home: Home, mnemonic: str) -> None:
        directory = home.path("worker-logs")
        make_private_directory(directory)
        for name in sorted(filter(_NAME.fullmatch, os.listdir(directory)))[: 1 - _KEPT_LOGS]:
            with contextlib.suppress(OSError):
                os.unlink(f"{directory}/{name}")
        label = re.sub(r"[^A-Za-z0-9]", "_", mnemonic)[:40]
        self.path = f"{directory}/{time.time_ns():x}-{label}.log"
        self.tail = b""
        self._size = 0
        self.write(b"")

    def write(self, data: bytes) -> None:
        """A full log starts again from its tail. A full disk must not fail the worker."""
        full = self._size + len(data) > _LARGEST
        mode = "wb" if full else "ab"
        with contextlib.suppress(OSError), open(self.path, mode, opener=open_private) as file:
            file.write(self.tail + data if full else data)
            self._size = file.tell()
        self.tail = (self.tail + data)[-_TAIL_BYTES:]

    def ending(self) -> str:
        lines = self.tail.decode(errors="replace").splitlines()[-_TAIL_LINES:]
        if not lines:
            return "its log is empty"
        return "\n  ".join([f"its log, {self.path}, ends:", *lines])
