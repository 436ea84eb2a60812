"""An input tree read out in full, for the stagers that must make every entry on disk."""

import os
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from spawnfs.staging.files import copy_input, write_content
from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.errors import InputError
from spawnfs.vfs.folder import BackingError, Folder, OnDisk, find, input_mode, names, open_root
from spawnfs.vfs.freshness import Stamp, stamp
from spawnfs.vfs.tree import Content, Dir, File, Symlink

Entry: TypeAlias = str | File | Symlink | Content | None
"""A file's real path; a File, if it must be copied to get another mode; or None for a directory."""
Entries: TypeAlias = dict[str, Entry]
PlaceFile: TypeAlias = Callable[[str, str, int], None]
"""Makes the file whose real path is given, under a name, in an open directory."""


@dataclass
class Listing:
    directories: dict[str, Entries] = field(default_factory=dict)
    """By prefix ('' or 'a/b/'), parents first. Input sets' are shared: do not change one."""
    source_directories: set[str] = field(default_factory=set)
    states: list[dict[str, tuple[str, Stamp]]] = field(default_factory=list)
    """If asked for: each file's view path and stamp, by real path."""

    def entries(self) -> Iterator[tuple[str, Entry]]:
        for prefix, entries in self.directories.items():
            for name, entry in entries.items():
                yield prefix + name, entry

    def include(self, other: "Listing") -> None:
        self.directories.update(other.directories)
        self.source_directories |= other.source_directories
        self.states += other.states


class Lister:
    """Reads what comes from input sets once per batch, and the rest each time."""

    def __init__(self, off_limits: frozenset[str]) -> None:
        self._off_limits = off_limits
        self._batch: str | None = None
        self._shared: dict[tuple[str, int, str | None, bool], tuple[Folder, Listing]] = {}
        self._lock = threading.Lock()

    def forget(self) -> None:
        self._shared = {}

    def read(self, tree: Dir, batch: str | None = None, *, states: bool = False) -> Listing:
        with self._lock:
            if batch is None or batch != self._batch:
                self._batch, self._shared = batch, {}
        resolver, listing = Resolver(self._off_limits), Listing()
        self._add(listing, "", open_root(tree, resolver), resolver, states, sharing=True)
        return listing

    def _add(
        self, to: Listing, prefix: str, folder: Folder, resolver: Resolver, states: bool,
        *, sharing: bool,
    ) -> None:  # fmt: skip
        if sharing and folder.is_shared:
            known, key = self._shared, (prefix, id(folder.entries), folder.disk, states)
            if key not in known:
                part = Listing()
                self._add(part, prefix, folder, resolver, states, sharing=False)
                known[key] = (folder, part)  # The folder keeps its id from being reused.
            to.include(known[key][1])
            return
        entries = to.directories[prefix] = {}
        seen, below, name = {}, [], ""
        try:
            for name in names(folder):
                found = find(folder, name, resolver)
                if isinstance(found, OnDisk):
                    entries[name] = _file(found)
                    if states:
                        seen[found.path] = (prefix + name, stamp(found.status))
                elif isinstance(found, Folder):
                    entries[name] = None
                    below.append((f"{prefix}{name}/", found))
                elif found is not None:
                    entries[name] = found
        except BackingError as error:
            raise InputError(error.at((prefix + name).rstrip("/"))) from None
        to.source_directories.update(
            entry.rpartition("/")[0] for entry in entries.values() if type(entry) is str
        )
        if seen:
            to.states.append(seen)
        for child_prefix, child in below:
            self._add(to, child_prefix, child, resolver, states, sharing=sharing)


def _file(found: OnDisk) -> str | File:
    if isinstance(found.source, File) and found.source.executable is not None:
        executable = input_mode(found) == 0o555
        if executable != bool(found.status.st_mode & 0o111):
            return File(found.path, executable=executable)
    return found.path


def place(entry: Entry, name: str, directory: int, place_file: PlaceFile) -> None:
    """Makes one entry. It fails if the name is taken, so it never writes through a link."""
    if isinstance(entry, str):
        place_file(entry, name, directory)
    elif entry is None:
        os.mkdir(name, 0o755, dir_fd=directory)
    elif isinstance(entry, Symlink):
        os.symlink(entry.target, name, dir_fd=directory)
    elif isinstance(entry, Content):
        write_content(entry, name, directory)
    else:
        copy_input(entry.path, name, directory, 0o555 if entry.executable else 0o444)


def open_directory(path: str, parent: int | None = None) -> int:
    return os.open(path or ".", os.O_RDONLY | os.O_DIRECTORY, dir_fd=parent)


def build(listing: Listing, root: str, place_file: PlaceFile) -> None:
    """Makes every entry under `root`, where some of the directories may exist already."""
    top = open_directory(root)
    try:
        for prefix, entries in listing.directories.items():
            directory = open_directory(prefix, top)
            try:
                for name, entry in entries.items():
                    try:
                        place(entry, name, directory, place_file)
                    except FileExistsError:
                        if entry is not None:
                            raise
            finally:
                os.close(directory)
    finally:
        os.close(top)
