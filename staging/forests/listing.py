"""An input tree read out in full, for the stagers that must make every entry on disk."""

import os
from collections.abc import Callable, Iterator
from typing import TypeAlias

from msgspec import Struct, field

from spawnfs.base.descriptors import open_directory, owning
from spawnfs.base.imitation import Delay
from spawnfs.staging.files import copy_input, write_content
from spawnfs.staging.layout import Layout
from spawnfs.vfs.folder import PLAIN_DIRECTORY, Folder, Found, OnDisk, input_mode
from spawnfs.vfs.freshness import Stamp, stamp
from spawnfs.vfs.tree import Content, Symlink
from spawnfs.vfs.walk import Summarise


class CopyWithMode(Struct, frozen=True):
    """A file that must be copied, since it is to have another mode than its source."""

    path: str
    mode: int


Entry: TypeAlias = str | CopyWithMode | Symlink | Content | None
"""A string is a file's real path, and None is a directory."""
Entries: TypeAlias = dict[str, Entry]
PlaceFile: TypeAlias = Callable[[str, str, int], None]
"""Makes the file whose real path is given, under a name, in an open directory."""


class Listing(Struct):
    directories: dict[str, Entries] = field(default_factory=dict)
    """By prefix ('' or 'a/b/'), parents first. Input sets' are shared: do not change one."""
    source_directories: set[str] = field(default_factory=set)
    states: list[dict[str, tuple[str, Stamp]]] = field(default_factory=list)
    """If asked for: each file's view path and stamp, by real path."""
    modes: dict[str, int] = field(default_factory=dict)
    """Of the directories that have not the plain one, by prefix."""

    def entries(self) -> Iterator[tuple[str, Entry]]:
        for prefix, entries in self.directories.items():
            for name, entry in entries.items():
                yield prefix + name, entry

    def include(self, other: "Listing") -> None:
        self.directories.update(other.directories)
        self.source_directories |= other.source_directories
        self.states += other.states
        self.modes.update(other.modes)


def listing_of(prefix: str, found: dict[str, Found], below: dict[str, Listing]) -> Listing:
    entries = {name: _entry(each) for name, each in found.items()}
    sources = {entry.rpartition("/")[0] for entry in entries.values() if type(entry) is str}
    listing = Listing({prefix: entries}, sources)
    for name, each in below.items():
        listing.include(each)
        if isinstance(folder := found[name], Folder) and folder.mode != PLAIN_DIRECTORY:
            listing.modes[f"{prefix}{name}/"] = folder.mode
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
    listing = summarise(prefix, found, below)
    covered = tuple(f"{p.host_path}/" for p in layout.exposure.places)
    entries = listing.directories[prefix]
    for name, entry in entries.items():
        if type(entry) is str and entry.startswith(covered):
            entries[name] = layout.exposure.link_prefix + entry
    return listing


def _entry(found: Found) -> Entry:
    if not isinstance(found, OnDisk):
        return None if isinstance(found, Folder) else found
    if type(found.source) is str or (mode := input_mode(found)) == found.status.st_mode & 0o777:
        return found.path
    return CopyWithMode(found.path, mode)


def place(entry: Entry, name: str, directory: int, place_file: PlaceFile, delay: Delay) -> None:
    """Makes one entry. It fails if the name is taken, so it never writes through a link."""
    if isinstance(entry, str):
        place_file(entry, name, directory)
    elif entry is None:
        os.mkdir(name, PLAIN_DIRECTORY, dir_fd=directory)
    elif isinstance(entry, Symlink):
        os.symlink(entry.target, name, dir_fd=directory)
    elif isinstance(entry, Content):
        write_content(entry, name, directory)
    else:
        copy_input(entry.path, name, directory, entry.mode)
    if delay.seconds:
        delay()


def build(listing: Listing, root: str, place_file: PlaceFile, delay: Delay) -> None:
    """Makes every entry under `root`, where some of the directories may exist already."""
    with owning(open_directory(root)) as top:
        for prefix, entries in listing.directories.items():
            with owning(open_directory(prefix, top)) as directory:
                os.chmod(directory, listing.modes.get(prefix, PLAIN_DIRECTORY))
                for name, entry in entries.items():
                    try:
                        place(entry, name, directory, place_file, delay)
                    except FileExistsError:
                        if entry is not None:
                            raise
