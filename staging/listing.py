"""An input tree read out in full, for the stagers that must make every entry on disk."""

import os
from collections.abc import Callable, Iterator
from typing import TypeAlias

from msgspec import Struct, field

from spawnfs.staging.files import copy_input, write_content
from spawnfs.staging.layout import Layout
from spawnfs.vfs.folder import (
    Folder,
    Found,
    OnDisk,
    input_mode,
)
from spawnfs.vfs.freshness import Stamp, stamp
from spawnfs.vfs.tree import Content, File, Symlink
from spawnfs.vfs.walk import Summarise

Entry: TypeAlias = str | File | Symlink | Content | None
"""A file's real path; a File, if it must be copied to get another mode; or None for a directory."""
Entries: TypeAlias = dict[str, Entry]
PlaceFile: TypeAlias = Callable[[str, str, int], None]
"""Makes the file whose real path is given, under a name, in an open directory."""


class Listing(Struct):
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


def listing_of(prefix: str, found: dict[str, Found], below: dict[str, Listing]) -> Listing:
    entries: Entries = {
        name: _file(each)
        if isinstance(each, OnDisk)
        else None
        if isinstance(each, Folder)
        else each
        for name, each in found.items()
    }
    sources = {entry.rpartition("/")[0] for entry in entries.values() if type(entry) is str}
    listing = Listing({prefix: entries}, sources)
    for each in below.values():
        listing.include(each)
    return listing


def stamped_listing_of(prefix: str, found: dict[str, Found], below: dict[str, Listing]) -> Listing:
    listing = listing_of(prefix, found, below)
    files = ((prefix + name, each) for name, each in found.items() if isinstance(each, OnDisk))
    listing.states.append({each.path: (path, stamp(each.status)) for path, each in files})
    return listing


def with_links_rerouted(
    layout: Layout, summarise: Summarise[Listing], prefix: str, found: dict[str, Found],
    below: dict[str, Listing],
) -> Listing:  # fmt: skip
    """Where the view covers a source, a link to the source's own path would lead to itself."""
    listing, covered = (
        summarise(prefix, found, below),
        tuple(f"{p.host_path}/" for p in layout.places),
    )
    entries = listing.directories[prefix]
    for name, entry in entries.items():
        if type(entry) is str and entry.startswith(covered):
            entries[name] = layout.link_prefix + entry
    return listing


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
