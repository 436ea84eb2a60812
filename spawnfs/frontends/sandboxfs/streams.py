"""The files that requests come from and replies go to."""

import errno
import os
import select
import stat
import threading
from concurrent.futures import Future

from spawnfs.base.errors import InputError, refuse
from spawnfs.frontends.sandboxfs.wording import bare


class Stream:
    """A path, or `-` for a standard stream.

    Opening a FIFO waits for its other end, which must hold up neither the mount nor the other
    stream. Anything else opens at once, so that a bad path is refused before the mount is made.
    """

    def __init__(self, path: str, *, output: bool) -> None:
        self._path = path
        self._flags = os.O_WRONLY | os.O_CREAT if output else os.O_RDONLY
        self.descriptor: Future[int] = Future()
        """For the caller to close. A FIFO's comes only after `connect`."""
        self._output_file: int | None = None
        self._is_fifo = (
            path != "-" and os.path.exists(path) and stat.S_ISFIFO(os.stat(path).st_mode)
        )
        try:
            if not self._is_fifo:
                self._open_now(output)
            elif not os.access(path, os.W_OK if output else os.R_OK):
                raise refuse(errno.EACCES)
        except OSError as error:
            what = "output" if output else "input"
            raise InputError(
                f"Failed to open reconfiguration {what} '{bare(path)}': {error.strerror} (--{what})"
            ) from None

    def _open_now(self, output: bool) -> None:
        named = self._path != "-"
        descriptor = os.open(self._path, self._flags, 0o666) if named else os.dup(int(output))
        mode = os.fstat(descriptor).st_mode
        if stat.S_ISDIR(mode):
            raise refuse(errno.EISDIR)
        if named and output and stat.S_ISREG(mode):
            self._output_file = descriptor
        self.descriptor.set_result(descriptor)

    def truncate(self) -> None:
        """Not on opening: a second start by mistake must not wipe the replies of the first."""
        if self._output_file is not None:
            os.ftruncate(self._output_file, 0)

    def connect(self) -> None:
        if self._is_fifo:
            threading.Thread(target=self._open_fifo, name="fifo", daemon=True).start()

    def _open_fifo(self) -> None:
        try:
            self.descriptor.set_result(os.open(self._path, self._flags & os.O_ACCMODE))
        except OSError as error:
            self.descriptor.set_exception(error)


def write_all(descriptor: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            select.select([], [descriptor], [])
