"""The file through which spawnfs gives the listener its settings, and gets each command's accesses.

It is a row of frames, each a length and that many bytes. The first holds the settings, and
listener/notes.c appends the rest. It has no name, so nothing is left of it however a build ends.
"""

import contextlib
import os
import re
import struct
from collections.abc import Container, Iterable, Iterator
from typing import Self

from spawnfs.base.home import Home, open_private
from spawnfs.base.paths import Locator

TYPE_CHECKING = False
if TYPE_CHECKING:
    from spawnfs.execution.tracing.accesses import Accesses

_LENGTH = struct.Struct("=I")
_SECTIONS = (
    "read", "missed", "listed", "searched", "followed", "written", "removed", "created", "reread",
    "locked",
)  # fmt: skip
_NUMBER = re.compile(r"\d{2,7}")


def path_from_outside(descriptor: int) -> str:
    """By which the user's other processes can open it."""
    return f"/proc/{os.readlink('/proc/self')}/fd/{descriptor}"


class HeardCommand:
    """One run of a command."""

    def __init__(self, sections: list[str]) -> None:
        self.command = sections[0][1:]
        """Under Make, the id of a recipe's line."""
        *flags, self.began_ns, first, last = map(int, sections[1][1:].split())
        self.has_failed, self._is_complete, self.lacks_headers = map(bool, flags)
        self._processes = range(first, last + 1)
        self._sections = dict(zip(_SECTIONS, sections[2:], strict=True))

    def paths(self, section: str) -> list[str]:
        return self._sections[section].split("\0")[1:]

    def without_paths(self) -> Self:
        """They take most of its room."""
        self._sections = {}
        return self

    def accesses(self, locate: Locator, names: Container[str]) -> "Accesses":
        """Of the many files that a compiler misses, only those with one of `names` are kept."""
        from spawnfs.execution.tracing.accesses import Accesses

        found = {name: self.paths(name) for name, text in self._sections.items() if len(text) > 1}
        missed = found.get("missed", ())
        found["missed"] = [locate(path) for path in missed if path[path.rfind("/") + 1 :] in names]
        # A scratch file such as /tmp/x.$$ is the command's alone, though another may get that id.
        if own := set(filter(self._has_own_id, found.get("removed", ()))):
            found = {name: [p for p in paths if p not in own] for name, paths in found.items()}
        sets = {name: frozenset(paths) for name, paths in found.items() if paths}
        return Accesses(is_complete=self._is_complete, **sets)

    def _has_own_id(self, path: str) -> bool:
        return any(int(n) in self._processes for n in _NUMBER.findall(os.path.basename(path)))


def nameless_file(home: Home, label: str) -> int:
    """Not `os.memfd_create`, which some of conda-forge's Pythons lack."""
    home.create()
    name = home.path(f"{label}-{os.urandom(8).hex()}")
    descriptor = open_private(name, os.O_RDWR | os.O_CREAT | os.O_EXCL)
    os.unlink(name)
    return descriptor


class Spool(contextlib.AbstractContextManager["Spool"]):
    def __init__(self, home: Home, settings: Iterable[tuple[str, str]]) -> None:
        """Each setting is a letter of `enum setting`, and a value."""
        self._descriptor = nameless_file(home, "spool")
        data = b"".join(os.fsencode(f"{letter}{value}\0") for letter, value in settings)
        self._start = os.write(self._descriptor, _LENGTH.pack(len(data)) + data)
        self._count, self._counted = 0, self._start
        self.path = path_from_outside(self._descriptor)

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)

    def __len__(self) -> int:
        """How many commands have ended."""
        while len(head := os.pread(self._descriptor, _LENGTH.size, self._counted)) == _LENGTH.size:
            self._counted += len(head) + _LENGTH.unpack(head)[0]
            self._count += 1
        return self._count

    def _frames(self, mark: bytes) -> Iterator[str]:
        """As far as they are whole. A full disk may have cut one short."""
        at = self._start
        while len(head := os.pread(self._descriptor, _LENGTH.size + 1, at)) > _LENGTH.size:
            (size,) = _LENGTH.unpack_from(head)
            at += _LENGTH.size
            if head.endswith(mark):
                if len(frame := os.pread(self._descriptor, size, at)) < size:
                    return
                yield os.fsdecode(frame)
            at += size

    def __iter__(self) -> Iterator[HeardCommand]:
        for frame in self._frames(b"-"):
            *sections, rest = frame.split("\0\0")
            if rest or len(sections) != 2 + len(_SECTIONS):
                return
            yield HeardCommand(sections)

    def from_make(self) -> Iterator[list[str]]:
        """What make_hook.c has appended: each a kind, and its items."""
        return (frame[1:].split("\0") for frame in self._frames(b"+"))
