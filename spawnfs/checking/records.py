"""Keeps each step's accesses from one build to the next, so that its findings last.

They are in the home, as the build directory must hold just what the build tool put there. Each
build directory has one file: a line with the format and its version, a checksum, and MessagePack.
"""

import contextlib
import hashlib
import os
import zlib
from collections.abc import Callable
from typing import Any, TypeVar

import msgpack
import msgspec
from msgspec import Struct

from spawnfs.base.errors import SpawnfsError, describe
from spawnfs.base.home import Home, make_private_directory, open_private
from spawnfs.checking.verdict import Verdict
from spawnfs.execution.tracing.accesses import NONE, Accesses, Paths
from spawnfs.vfs.freshness import Stamp

_T = TypeVar("_T")
_FORMAT, _VERSION = b"spawnfs-records ", b"1"
_BYTES: dict[str, Any] = {"unicode_errors": "surrogateescape"}  # A file name may hold any bytes.
_DAMAGE = (ValueError, TypeError, msgspec.ValidationError, msgpack.UnpackException)


class StepRecord(Struct, omit_defaults=True, gc=False):
    """Of one step's last run under spawnfs."""

    runs: list[str]
    """The record holds while `Project.last_run` is one of these. Empty if the step failed."""
    command: int
    """A checksum of the step's command."""
    began_ns: int
    accesses: Accesses
    needs: Paths = NONE
    """The files whose mere presence changed its result in a replay."""
    proved: str = ""
    """`Suspects.fingerprint` at that replay, if there was one."""
    trouble: str = ""
    """Why that replay was no evidence, if it was not."""
    not_copies: Paths = NONE
    """Inputs that look like a copy's destination, and that a replay has shown to be none."""


class Situation(Struct):
    """All that a verdict depends on, so long as no step runs."""

    asked: str
    """The version of spawnfs, the targets and the options."""
    stamps: dict[str, Stamp | None]
    """Of the build files and the build tool's logs."""


class LastVerdict(Struct):
    situation: Situation
    verdict: Verdict


class _Contents(Struct, array_like=True):
    last: LastVerdict | None
    records: bytes
    """Unpacked only if the verdict is out of date."""
    extra: bytes = b""
    """What the build tool's front end keeps besides."""


def _pack(value: object) -> bytes:
    packed: bytes = msgpack.packb(msgspec.to_builtins(value, builtin_types=[bytes]), **_BYTES)
    return packed


class RecordFile:
    def __init__(self, home: Home, manifest: str, warn: Callable[[str], None]) -> None:
        self._manifest, self._warn = os.fsencode(manifest), warn
        self._folder = home.path("records")
        self._path = f"{self._folder}/{hashlib.sha256(self._manifest).hexdigest()[:32]}"
        self._contents = _Contents(None, _pack({}))
        self._is_new = False
        try:
            with open(self._path, "rb") as file:
                self._read(file.readline(100), file.read())
        except FileNotFoundError:
            self._is_new = True
        except OSError as error:
            self._lose(f"cannot be read ({describe(error)})")
        except _DAMAGE:
            self._lose("are damaged")
        self.last = self._contents.last

    def _lose(self, why: str) -> None:
        self._warn(f"the records in {self._path} {why}, so earlier builds count as unchecked")

    def _read(self, first_line: bytes, rest: bytes) -> None:
        version, body = first_line.removeprefix(_FORMAT).strip(), rest[4:]
        if version != _VERSION and version.isdigit():
            self._lose(f"have version {version.decode()}, which this spawnfs does not know")
        elif version != _VERSION or rest[:4] != zlib.crc32(body).to_bytes(4):
            raise ValueError
        else:
            packed = body.partition(b"\0")[2]
            self._contents = msgspec.convert(msgpack.unpackb(packed, **_BYTES), _Contents)

    def records(self) -> dict[str, StepRecord]:
        """By the step's id."""
        try:
            return msgspec.convert(
                msgpack.unpackb(self._contents.records, **_BYTES), dict[str, StepRecord]
            )
        except _DAMAGE:
            self._lose("are damaged")
            return {}

    def extra(self, kind: type[_T]) -> _T:
        """What `save` was given, or else a new one."""
        with contextlib.suppress(*_DAMAGE):
            return msgspec.convert(msgpack.unpackb(self._contents.extra, **_BYTES), kind)
        return kind()

    def save(
        self, records: dict[str, StepRecord], last: LastVerdict | None = None, extra: object = None
    ) -> None:
        body = self._manifest + b"\0" + _pack(_Contents(last, _pack(records), _pack(extra)))
        draft = f"{self._path}.{os.getpid()}"
        try:
            make_private_directory(self._folder)
            with open(draft, "wb", opener=open_private) as file:
                file.write(_FORMAT + _VERSION + b"\n" + zlib.crc32(body).to_bytes(4) + body)
            os.replace(draft, self._path)
            if self._is_new:
                self._sweep()
        except (OSError, SpawnfsError) as error:
            self._warn(
                f"cannot keep this build's records, so the next lacks them: {describe(error)}"
            )
        finally:
            with contextlib.suppress(OSError):
                os.unlink(draft)

    def _sweep(self) -> None:
        """Removes the records of build directories that have gone."""
        for name in os.listdir(self._folder):
            with contextlib.suppress(OSError), open(f"{self._folder}/{name}", "rb") as file:
                is_ours = file.readline(100) == _FORMAT + _VERSION + b"\n"
                manifest = file.read(5000)[4:].partition(b"\0")[0]
                if is_ours and not os.path.lexists(manifest):
                    os.unlink(file.name)
