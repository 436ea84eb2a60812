"""Reading .ninja_log and .ninja_deps. Ninja's own tools would first load the manifest again."""

import os
from typing import NamedTuple

from spawnfs.frontends.ninja import syntax
from spawnfs.frontends.watched.depfile_words import depfile_paths

_DEPS_HEADER, _IS_LIST = 16, 1 << 31
_DEPS_VERSION = b"# ninjadeps\n\4\0\0\0"


class LogEntry(NamedTuple):
    """Of an edge's last run that succeeded."""

    start_ms: str
    end_ms: str
    mtime: str
    output: str
    command_hash: str


def _contents(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return b""


def read_log(path: str) -> dict[str, LogEntry]:
    """By each output's spelling."""
    lines = (line.split("\t") for line in os.fsdecode(_contents(path)).split("\n")[1:-1])
    return {
        fields[3]: LogEntry(*fields) for fields in lines if len(fields) == len(LogEntry._fields)
    }


class Deps:
    """A row of records, each a size and then either a path, which takes the next number, or the
    numbers of an output and of what it depends on. A later list replaces an earlier one."""

    def __init__(self, path: str) -> None:
        data = _contents(path)
        if not data.startswith(_DEPS_VERSION):
            data = b""
        words = memoryview(data)[: len(data) // 4 * 4].cast("I")
        self.spellings: list[str] = []
        lists: dict[int, memoryview] = {}
        at, count = _DEPS_HEADER // 4, len(words)
        while at < count and at + 1 < (end := at + 1 + words[at] % _IS_LIST // 4) <= count:
            if words[at] & _IS_LIST:
                lists[words[at + 1]] = words[at + 4 : end]  # A time takes two words.
            else:
                self.spellings.append(os.fsdecode(data[4 * at + 4 : 4 * end - 4].rstrip(b"\0")))
            at = end
        known = len(self.spellings)
        self._lists = {self.spellings[n]: each for n, each in lists.items() if n < known}

    def of(self, output: str) -> list[str]:
        known = self.spellings
        return [known[n] for n in self._lists.get(output, ()) if n < len(known)]


def in_depfile(path: str) -> list[str]:
    """For an edge without `deps`, whose depfile Ninja leaves on disk."""
    text = os.fsdecode(_contents(path)).replace("\r\n", "\n")
    return [syntax.canonical(each) for each in depfile_paths(text)]
