"""The files that requests come from and replies go to."""

import os
import queue
import select
import stat
import threading

from spawnfs.base.errors import InputError, describe


class Stream:
    """A path, or `-` for a standard stream.

    Opening a FIFO waits for its other end, which must hold up neither the mount nor the other
    stream. Anything else opens at once, so that a bad path is refused before the mount is made.
    """

    def __init__(self, path: str, *, output: bool) -> None:
        self._path = path
        self._flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC if output else os.O_RDONLY
        self._opened: queue.SimpleQueue[int | OSError] = queue.SimpleQueue()
        self._is_fifo = (
            path != "-" and os.path.exists(path) and stat.S_ISFIFO(os.stat(path).st_mode)
        )
        what = "--output" if output else "--input"
        if self._is_fifo:
            if not os.access(path, os.W_OK if output else os.R_OK):
                raise InputError(f"cannot open {what} {path}: Permission denied")
            return
        try:
            descriptor = os.dup(int(output)) if path == "-" else os.open(path, self._flags, 0o666)
        except OSError as error:
            raise InputError(f"cannot open {what} {describe(error)}") from None
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise InputError(f"cannot open {what} {path}: Is a directory")
        self._opened.put(descriptor)

    def connect(self) -> None:
        if self._is_fifo:
            threading.Thread(target=self._open_fifo, name="fifo", daemon=True).start()

    def wait(self) -> int:
        """The descriptor, for the caller to close."""
        opened = self._opened.get()
        if isinstance(opened, OSError):
            raise opened
        return opened

    def _open_fifo(self) -> None:
        try:
            self._opened.put(os.open(self._path, self._flags & os.O_ACCMODE))
        except OSError as error:
            self._opened.put(error)


def write_all(descriptor: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            select.select([], [descriptor], [])
