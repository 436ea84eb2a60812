"""Walking the same source trees again and again, at one `stat` for each unchanged directory."""

import os
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from spawnfs.vfs.freshness import Stamp, is_racy, stamp

_MOST_FILES = 1_000_000
_NO_SOURCES = frozenset([".git", ".hg", ".jj", ".svn"])


class _Listing(NamedTuple):
    stamp: Stamp | None
    files: list[str]
    directories: list[str]


class Listings:
    """A link to a directory is not followed: Bazel's own lead to its outputs, and back again."""

    def __init__(self, off_limits: Collection[str]) -> None:
        self._off_limits = off_limits
        self._known: dict[str, _Listing] = {}

    def walk(self, tops: Iterable[str]) -> Iterator[tuple[str, list[str]]]:
        """Each readable directory once, with the names of its files, up to a million of those."""
        pending, seen, files = list(tops)[::-1], dict[str, _Listing](), 0
        while pending and files < _MOST_FILES:
            directory = pending.pop()
            if directory in seen or directory in self._off_limits:
                continue
            try:
                listing = seen[directory] = self._list(directory)
            except OSError:
                continue
            files += len(listing.files)
            pending += listing.directories
            yield directory, listing.files
        self._known = seen if len(self._known) > 4 * len(seen) else self._known | seen

    def _list(self, directory: str) -> _Listing:
        now, known = stamp(os.stat(directory)), self._known.get(directory)
        if known is not None and known.stamp == now:
            return known
        listing = _Listing(None if is_racy(now) else now, [], [])
        with os.scandir(directory) as entries:
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    listing.files.append(entry.name)
                elif entry.name not in _NO_SOURCES:
                    listing.directories.append(entry.path)
        return listing
