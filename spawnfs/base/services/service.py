"""A background process, one for each home, that starts on first use and listens on a socket."""

import contextlib
import fcntl
import io
import os
import socket
import stat
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence

from spawnfs.base import stalls
from spawnfs.base.descriptors import open_directory, owning, wait_for
from spawnfs.base.errors import SpawnfsError, describe
from spawnfs.base.home import Home, not_ours, open_private
from spawnfs.base.python import python_command
from spawnfs.base.services.resources import reset_process, service_environment

_WAIT_SECONDS = 60
_START_SECONDS = 10
_LOG_BYTES = 1 << 20
_LONGEST_ADDRESS = 100


@contextlib.contextmanager
def short_address(path: str, *, may_stay: bool = True) -> Iterator[str]:
    """A name for the socket at `path` that fits in `sockaddr_un`, however long `path` is."""
    directory, name = os.path.split(path)
    if may_stay and len(os.fsencode(path)) <= _LONGEST_ADDRESS:
        yield path
    elif os.path.isdir("/proc/self/fd"):
        with owning(open_directory(directory)) as descriptor:
            yield f"/proc/self/fd/{descriptor}/{name}"
    else:
        import tempfile

        with tempfile.TemporaryDirectory(dir="/tmp") as holder:
            os.symlink(directory, f"{holder}/d")
            yield f"{holder}/d/{name}"


def listen_at(path: str) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    try:
        with short_address(path) as address:
            listener.bind(address)
        os.chmod(path, 0o600)
        listener.listen(1024)
    except OSError as error:
        listener.close()
        raise SpawnfsError(f"cannot listen at {path}: {describe(error)}") from None
    return listener


class Service:
    """`module` is run with the home's root as its first argument, and must call `listen`."""

    def __init__(self, home: Home, name: str, module: str) -> None:
        self.home = home
        self.name = name
        self._module = module
        self.socket_path = home.path(f"{name}.sock")
        self._lock_path = home.path(f"{name}.lock")
        self.log_path = home.path(f"{name}.log")
        self._errors_path = home.path(f"{name}.stderr")
        self._turn_path = home.path(f"{name}.starting")

    def connect(self) -> socket.socket | None:
        """A connection, or None if the service is not running."""
        connection = socket.socket(socket.AF_UNIX)
        try:
            with short_address(self.socket_path) as address:
                connection.connect(address)
        except OSError as error:
            connection.close()
            if isinstance(error, FileNotFoundError | ConnectionRefusedError):
                return None
            raise SpawnfsError(f"cannot reach {self.socket_path}: {describe(error)}") from None
        return connection

    def connect_or_start(self, arguments: Sequence[str] = ()) -> socket.socket:
        self.home.create()
        connection = self.connect()
        if connection is None:
            self._check_names()
            with (
                stalls.awaiting(f"the {self.name} to start", _START_SECONDS),
                open(self._turn_path, "ab", opener=open_private) as turn,
            ):
                fcntl.flock(turn, fcntl.LOCK_EX)
                connection = self.connect() or self._start(arguments)
        return connection

    def _check_names(self) -> None:
        """The files that a start overwrites are ours only if a start has left its empty marks."""
        logs = (self.log_path, f"{self.log_path}.1", self._errors_path)
        taken = next(filter(os.path.lexists, logs), None)
        marks = filter(os.path.isfile, (self._turn_path, self._lock_path))
        if taken and all(map(os.path.getsize, marks)):
            raise not_ours(taken)
        with contextlib.suppress(FileNotFoundError):
            if not stat.S_ISSOCK(os.lstat(self.socket_path).st_mode):
                raise not_ours(self.socket_path)

    def _start(self, arguments: Sequence[str]) -> socket.socket:
        command, extra = python_command(self._module)
        # Keeps a line that a broken installation prints before it can log.
        with open(self._errors_path, "wb+", opener=open_private) as errors:
            with subprocess.Popen(
                [*command, self.home.root, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                cwd="/",
                env={**service_environment(), **extra},
                start_new_session=True,
            ) as starter:
                # Standard output closes once the service listens, or when it dies.
                if not wait_for(starter.stdout, seconds=_WAIT_SECONDS):
                    starter.kill()
            connection = self.connect()
            if connection is None:
                errors.seek(0)
                said = errors.read(1 << 16).decode(errors="replace").strip().rpartition("\n")[2]
                raise SpawnfsError(f"the {self.name} did not start: {said or 'it gave no reason'}")
        return connection

    def listen(self) -> socket.socket:
        """In the service's process: detaches it, makes it the only one, and starts its log."""
        if os.fork():
            os._exit(0)
        reset_process()
        self.home.create()
        # Never closed: the lock ends with the process, however that ends.
        lock = os.open(self._lock_path, os.O_RDWR | os.O_CREAT, 0o600)
        if not _lock_within(lock, _WAIT_SECONDS / 2):
            sys.exit(f"another {self.name} holds {self._lock_path} and does not answer")
        self._start_log()
        self.withdraw()
        listener = listen_at(self.socket_path)
        os.dup2(0, 1)
        return listener

    def withdraw(self) -> None:
        """In the service's process: the next client is to start another."""
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self.socket_path)

    def wait_until_gone(self) -> None:
        with contextlib.suppress(FileNotFoundError), open(self._lock_path, "rb") as lock:
            if not _lock_within(lock.fileno(), _WAIT_SECONDS):
                raise SpawnfsError(f"the {self.name} did not stop; see {self.log_path}")

    def _start_log(self) -> None:
        import logging.handlers

        class PrivateLog(logging.handlers.RotatingFileHandler):
            def _open(self) -> io.TextIOWrapper:
                return open(self.baseFilename, "a", errors="backslashreplace", opener=open_private)

        handler = PrivateLog(self.log_path, maxBytes=_LOG_BYTES, backupCount=1)
        logging.raiseExceptions = False  # A full disk must not turn into noise on stderr.
        logging.basicConfig(
            level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s", handlers=[handler]
        )


def _lock_within(descriptor: int, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.005)
        else:
            return True
