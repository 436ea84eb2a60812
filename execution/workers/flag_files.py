"""Splitting a command line into the worker's arguments and the request's, as Bazel does."""

import os
import re
from collections.abc import Sequence

from spawnfs.base import limits
from spawnfs.base.errors import InputError, describe, quote
from spawnfs.execution.workers.lookup import trace
from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.folder import OnDisk
from spawnfs.vfs.tree import Content, Dir

_FLAG_FILE = re.compile(r"(?:@|--?flagfile=).+", re.DOTALL)
# `@@x` is an escape, and `@repo//x` a label.
_EXPANDED = re.compile(r"@(?!@|.*//).+", re.DOTALL)


def split(argv: Sequence[str]) -> tuple[list[str], list[str]]:
    """The command that starts the worker, and the flag files."""
    flag_files = [word for word in argv[1:] if _FLAG_FILE.fullmatch(word)]
    others = [word for word in argv[1:] if not _FLAG_FILE.fullmatch(word)]
    return [argv[0], *others, "--persistent_worker"], flag_files


class FlagFiles:
    """Reads them from a spawn's inputs; with `execroot`, undeclared ones too."""

    def __init__(self, tree: Dir, resolver: Resolver, execroot: str | None) -> None:
        self._tree = tree
        self._resolver = resolver
        self._execroot = execroot
        self._room = limits.CAPTURED_BYTES
        self.read: list[str] = []

    def expand(self, words: Sequence[str], inside: tuple[str, ...] = ()) -> list[str]:
        """`@f` gives one argument for each line of `f`. `--flagfile=f` is the worker's to read."""
        arguments = []
        for word in words:
            if not _EXPANDED.fullmatch(word):
                arguments.append(word)
                continue
            path = os.path.normpath(word[1:])
            if path in inside or len(inside) >= limits.NESTING:
                raise InputError(f"flag file {quote(path)} includes itself, or nests too deeply")
            data = self._contents(path)
            self._room -= len(data)
            if self._room < 0:
                raise InputError(f"the flag files hold over {limits.CAPTURED_BYTES:,} bytes")
            self.read.append(path)
            arguments += self.expand(list(map(os.fsdecode, data.splitlines())), (*inside, path))
        return arguments

    def _contents(self, path: str) -> bytes:
        if "\0" in path:
            raise InputError(f"flag file {quote(path)} has a NUL in its name")
        steps = trace(self._tree, path, self._resolver)
        found = steps[-1][1] if steps else None
        if isinstance(found, Content):
            return found.data
        if isinstance(found, OnDisk):
            source = found.path
        else:
            source = os.path.join(self._execroot or "", path)
            if not source.startswith("/") or not os.path.isfile(source):
                raise InputError(f"flag file {quote(path)} is not among the input files")
        try:
            with open(source, "rb") as file:
                return file.read(min(self._room, os.fstat(file.fileno()).st_size) + 1)
        except OSError as error:
            raise InputError(f"flag file {quote(path)}: {describe(error)}") from None
