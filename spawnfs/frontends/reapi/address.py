"""Where `spawnfs serve` listens."""

import contextlib
import os
import re
import socket
import stat
from collections.abc import Iterator
from dataclasses import dataclass

from spawnfs.base.errors import InputError
from spawnfs.base.home import Home
from spawnfs.base.services.service import short_address
from spawnfs.staging.area import Area

SERVE_SOCKET, BAZEL_SOCKET = "serve.sock", "bazel.sock"
"""In the home's state: where `serve` listens by default, and where `spawnfs bazel` does."""
_LONGEST_PATH = 103


@dataclass(frozen=True)
class Address:
    """A Unix socket's path, or a host and port."""

    where: str | tuple[str, int]

    @classmethod
    def parse(cls, text: str, option: str = "--listen") -> "Address":
        if found := re.fullmatch("unix:(?://)?(.+)", text):
            path = os.path.abspath(found[1])
            if len(os.fsencode(path)) > _LONGEST_PATH:
                raise InputError(
                    f"{option}: a socket's path can have at most {_LONGEST_PATH} bytes"
                )
            return cls(path)
        found = re.fullmatch(r"(?:grpc://)?([\w.-]+|\[[\da-fA-F:.]+\]):(\d+)", text)
        if found is None or found[1] == "unix-abstract" or not 0 < int(found[2]) < 1 << 16:
            raise InputError(f"{option}: {text!r} is not unix:PATH or HOST:PORT")
        return cls((found[1], int(found[2])))

    def __str__(self) -> str:
        where = self.where
        return f"unix:{where}" if isinstance(where, str) else f"{where[0]}:{where[1]}"

    @property
    def url(self) -> str:
        return f"unix://{self.where}" if isinstance(self.where, str) else f"grpc://{self}"

    def answers(self) -> bool:
        try:
            if isinstance(self.where, str):
                with socket.socket(socket.AF_UNIX) as probe:
                    probe.connect(self.where)
            else:
                socket.create_connection((self.where[0].strip("[]"), self.where[1]), 1).close()
        except OSError:
            return False
        return True

    def check_free(self) -> None:
        """gRPC would replace a live socket without a word."""
        if self.answers():
            raise InputError(f"--listen: a server already listens at {self}")
        if isinstance(self.where, str):
            if os.path.lexists(self.where) and not stat.S_ISSOCK(os.lstat(self.where).st_mode):
                raise InputError(f"--listen: {self.where} exists and is not a socket")
            os.makedirs(os.path.dirname(self.where), 0o700, exist_ok=True)

    def withdraw(self) -> None:
        """Removes a socket at which nobody listens any more."""
        if isinstance(self.where, str) and not self.answers():
            with contextlib.suppress(FileNotFoundError):
                if stat.S_ISSOCK(os.lstat(self.where).st_mode):
                    os.unlink(self.where)


@contextlib.contextmanager
def shared_short_address(path: str) -> Iterator[str]:
    """A name for a socket, however long `path` is, that our user's other processes can use too.

    It can stand in a URL. Bazel cannot reach a socket below /home/josé by that name.
    """
    with short_address(path, may_stay=bool(re.fullmatch(r"[\w./-]+", path, re.ASCII))) as short:
        yield short.replace("/proc/self/", f"/proc/{os.getpid()}/")


@contextlib.contextmanager
def private_address(home: Home) -> Iterator[Address]:
    """For a socket behind the one that clients are given. No other user can reach it."""
    with contextlib.closing(Area(home)) as area, shared_short_address(f"{area.path}/s") as path:
        yield Address(path)
