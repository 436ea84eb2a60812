"""A forest that outlives its spawn, and the record that says what it holds."""

import contextlib
import errno
import functools
import itertools
import os
import stat
import time
from collections.abc import Set
from typing import Any

from spawnfs.base.descriptors import open_directory, owning
from spawnfs.base.errors import InputError
from spawnfs.base.imitation import Delay
from spawnfs.daemon import wire
from spawnfs.staging.disk import mount_within
from spawnfs.staging.forests.listing import CopyWithMode, Entries, Entry, Listing, place
from spawnfs.staging.removal import remove
from spawnfs.vfs.folder import PLAIN_DIRECTORY
from spawnfs.vfs.freshness import is_racy, stamp
from spawnfs.vfs.tree import Content, Symlink

Sample = list[tuple[str, str, Entry]]
_RECORD_FORMAT = 2
_SAMPLE_SIZE = 32
_UNSURE = 0


class KeptTree:
    """Between spawns, `held` says exactly what is on disk.

    A directory whose ctime has not moved still has the entries that it had. Inline files and copies
    can change without moving it, so they are never kept.
    """

    def __init__(self, path: str, lock: int, delay: Delay) -> None:
        self.path = path
        self.lock = lock
        self._delay = delay
        self.root = f"{path}/execroot"
        self.held: dict[str, Entries] = {"": {}}
        self._ctimes: dict[str, int] = {}
        self._modes: dict[str, int] = {}
        self._with_files: set[str] = set()

    def close(self) -> None:
        os.close(self.lock)

    def size(self) -> int:
        return sum(map(len, self.held.values()))

    def weight(self) -> int:
        """The bytes in the files that it keeps."""
        return 0

    def may_be_written(self) -> bool:
        """Whether a command may have written to one of its files."""
        return True

    def sample(self) -> Sample:
        """A few entries, spread over the tree, to judge how near it is to another."""
        step = max(1, len(self.held) // _SAMPLE_SIZE)
        chosen = list(itertools.islice(self.held.items(), 0, None, step))
        each = max(1, _SAMPLE_SIZE // len(chosen))
        return [
            (prefix, name, entry)
            for prefix, entries in chosen
            for name, entry in itertools.islice(entries.items(), 0, None, len(entries) // each or 1)
            if entry is None or isinstance(entry, str)
        ]

    def reconcile(self, listing: Listing, *, in_use: bool = False) -> None:
        """Makes the tree hold `listing`, touching only what differs. A worker keeps it `in_use`."""
        held, old, self._modes = self.held, self._modes, listing.modes
        with owning(open_directory(self.root)) as top:
            for prefix, wanted in listing.directories.items():
                have = held.get(prefix)
                if have is not wanted:
                    if have != wanted:
                        self._edit(top, prefix, have or {}, wanted)
                    held[prefix] = wanted
            for prefix, _ in () if old == self._modes else old.items() ^ self._modes.items():
                if prefix in held:
                    self._edit(top, prefix, {}, {})

    def _edit(self, top: int, prefix: str, have: Entries, wanted: Entries) -> None:
        place_file = functools.partial(self._place_file, prefix)
        with owning(open_directory(prefix, top)) as directory:
            for name, entry in have.items():
                if wanted.get(name, False) != entry:
                    if entry is None:
                        self._drop(f"{prefix}{name}/")
                        remove(f"{self.root}/{prefix}{name}", self._delay)
                    else:
                        os.unlink(name, dir_fd=directory)
                        self._delay()
            for name, entry in wanted.items():
                if have.get(name, False) != entry:
                    place(entry, name, directory, place_file, self._delay)
                    if isinstance(entry, Content | CopyWithMode):
                        self._with_files.add(prefix)
            self._seal(prefix, directory)

    def _seal(self, prefix: str, directory: int) -> None:
        """Gives a directory its mode, and notes the ctime by which a change will show."""
        status, mode = os.fstat(directory), self._modes.get(prefix, PLAIN_DIRECTORY)
        if stat.S_IMODE(status.st_mode) != mode:
            os.chmod(directory, mode)
            status = os.fstat(directory)
        self._ctimes[prefix] = _UNSURE if is_racy(stamp(status)) else status.st_ctime_ns

    def _place_file(self, prefix: str, entry: str, name: str, directory: int) -> None:
        os.symlink(entry, name, dir_fd=directory)

    def _is_intact(self, item: os.DirEntry[str], entry: Entry, directory: int) -> bool:
        if item.is_symlink():
            target = entry.target if isinstance(entry, Symlink) else entry
            return os.readlink(item.name, dir_fd=directory) == target
        return entry is None and item.is_dir()

    def _drop(self, prefix: str) -> None:
        self._ctimes.pop(prefix, None)
        for name, entry in self.held.pop(prefix, {}).items():
            if entry is None:
                self._drop(f"{prefix}{name}/")

    def changed(self, sealed: tuple[str, ...] = ()) -> set[str]:
        """The directories that may differ from the record, but for those below `sealed`."""
        try:
            found, ctimes, top = set(), self._ctimes, open_directory(self.root)
        except OSError:
            return {""}
        for prefix in self.held:
            try:
                if not prefix.startswith(sealed) and (
                    os.stat(prefix or ".", dir_fd=top).st_ctime_ns != ctimes.get(prefix)
                ):
                    found.add(prefix)
            except OSError:
                found.add(prefix)
        os.close(top)
        return found

    def clean(self, changed: Set[str] | None = None) -> None:
        """Removes all that the command added or changed, and drops it from the record."""
        status = os.lstat(self.root)
        if not stat.S_ISDIR(status.st_mode):
            raise NotADirectoryError(self.root)
        if point := mount_within(self.root):
            raise OSError(errno.EBUSY, "something is mounted there", point)
        if status.st_mode & 0o700 != 0o700:
            os.chmod(self.root, 0o700)
        suspects = self._with_files.union(self.changed() if changed is None else changed)
        self._with_files = set()
        with owning(open_directory(self.root)) as top:
            # Parents come first, so by now every directory on the way is known to be one.
            for prefix in sorted(suspects):
                if prefix in self.held:
                    self._relist(top, prefix)

    def _relist(self, top: int, prefix: str) -> None:
        path = f"{self.root}/{prefix}"
        if os.stat(prefix or ".", dir_fd=top).st_mode & 0o700 != 0o700:
            os.chmod(prefix or ".", 0o700, dir_fd=top)
        expected, intact = self.held[prefix], {}
        with owning(open_directory(prefix, top)) as directory:
            with os.scandir(directory) as listing:
                found = list(listing)
            for item in found:
                if item.name in expected and self._is_intact(item, expected[item.name], directory):
                    intact[item.name] = expected[item.name]
                else:
                    remove(path + item.name, self._delay)
            self._seal(prefix, directory)
        if len(intact) != len(expected):
            for name in expected.keys() - intact.keys():
                self._drop(f"{prefix}{name}/")
            self.held[prefix] = intact

    def save(self) -> None:
        """The summary goes last: a tree without one is a leftover."""
        _write(f"{self.path}/record", self._record())
        summary = {"size": self.size(), "weight": self.weight(), "sample": self.sample()}
        _write(f"{self.path}/summary", {**summary, "used": time.time()})

    def _record(self) -> dict[str, Any]:
        return {"held": self.held, "ctimes": self._ctimes, "modes": self._modes}

    def load(self) -> None:
        os.unlink(f"{self.path}/summary")
        self._restore(_read(f"{self.path}/record"))
        self.clean()

    def _restore(self, record: dict[str, Any]) -> None:
        self.held, self._ctimes, self._modes = record["held"], record["ctimes"], record["modes"]
        for entries in self.held.values():
            if tuple in set(map(type, entries.values())):
                for name, entry in entries.items():
                    if isinstance(entry, tuple):
                        entries[name] = wire.decode_source(entry)


def read_summary(path: str) -> dict[str, Any] | None:
    with contextlib.suppress(OSError, InputError):
        return _read(f"{path}/summary")
    return None


def _write(path: str, fields: dict[str, Any]) -> None:
    with open(path, "wb") as file:
        file.write(wire.pack({"format": _RECORD_FORMAT, **fields}))


def _read(path: str) -> dict[str, Any]:
    with open(path, "rb") as file:
        fields = wire.unpack(file.read())
    if fields.get("format") != _RECORD_FORMAT:
        raise InputError(f"{path} is in another format")
    return fields
