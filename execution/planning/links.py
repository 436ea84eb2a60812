"""Following backing paths on disk, one link at a time, as far as the first output on the way.

`realpath` would not do: it goes on through an output, which is about to be replaced.
"""

import collections
import itertools
import os
from collections.abc import Callable, Container, Iterable, Iterator, Sequence

from msgspec import Struct

from spawnfs.base import limits

# Listing this many names costs about as much as asking for one.
_NAMES_PER_QUESTION = 8
_FEW = 4
_NO_LINKS: set[str] = set()


class End(Struct, frozen=True, gc=False):
    path: str
    """Free of links, but for its last name if that is an output. The root is ''."""
    rest: str | None = None
    """If `path` is an output, what was left to follow: '' or '/a/b'."""


class LinkFollower:
    """Remembers what it has seen on disk, so it must not outlive the plan that it serves."""

    def __init__(self, is_output: Callable[[str], bool]) -> None:
        self._is_output = is_output
        self._ends = {"": End("")}
        self._links_in: dict[str, set[str] | None] = {}
        self._cleared: set[str] = set()
        """The directories in which `follow_many` has found no link and no output."""
        self.passed: list[str] = []
        """The links that were followed, in order."""

    def follow(self, path: str) -> End:
        """Where an absolute path leads. Names that do not exist are taken as they are."""
        missing = []
        while (end := self._ends.get(path)) is None:
            above, _, name = path.rpartition("/")
            missing.append((path, name))
            path = above
        for path, name in reversed(missing):
            end = self._ends[path] = self._step(end, name)
        return end

    def follow_many(
        self, paths: Sequence[str], holders: Container[str], *, find_links: bool = True
    ) -> Iterator[End]:
        """The ends of those paths that may meet an output, or one of the directories `holders`.

        Any path may be a link, but a system call for each would cost more than the rest of
        planning. One listing answers for a directory, and most have no link and no output.
        """
        suspect, directories = set(), _parents(paths)
        unknown = [above for above in directories if above not in self._cleared]
        for above, count in _parents(unknown).items():
            if count > _FEW:  # The same saving, for the directories themselves.
                self._list(self.follow(above), count)
        for above in unknown:
            end = self.follow(above)
            if find_links:
                self._list(end, directories[above])
            if end.rest is not None or end.path in holders:
                suspect.add(above)
            elif find_links:
                (self._cleared if self._links_in[end.path] == _NO_LINKS else suspect).add(above)
        dotted = "/..\0" in "\0".join(paths) + "\0"
        for path in paths if suspect or dotted else ():
            above, _, name = path.rpartition("/")
            if above in suspect or name == "..":
                yield self.follow(path)

    def _list(self, directory: End, wanted: int) -> None:
        if directory.rest is None and directory.path not in self._links_in:
            most = (wanted + _FEW) * _NAMES_PER_QUESTION
            self._links_in[directory.path] = _list_links(directory.path, most)

    def _step(self, start: End, name: str) -> End:
        if start.rest is not None:
            return End(start.path, f"{start.rest}/{name}")
        place, known = f"{start.path}/{name}", self._links_in.get(start.path)
        if known == _NO_LINKS and name not in ("", ".", "..") and not self._is_output(place):
            return End(place)
        real, pending, links = start.path, [name], 0
        while pending and links <= limits.LINKS:
            name = pending.pop()
            if name in ("", ".", ".."):
                real = real.rpartition("/")[0] if name == ".." else real
                continue
            place = f"{real}/{name}"
            if self._is_output(place):
                return End(place, "/".join(["", *reversed(pending)]))
            known = self._links_in.get(real)
            target = _target(place) if known is None or name in known else None
            if target is None:
                real = place
            else:
                self.passed.append(place)
                real, links = "" if target.startswith("/") else real, links + 1
                pending += reversed(target.split("/"))
        return End(real)


def _parents(paths: Iterable[str]) -> dict[str, int]:
    return collections.Counter([path.rpartition("/")[0] for path in paths])


def _target(path: str) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None


def _list_links(directory: str, most: int) -> set[str] | None:
    """None if the directory cannot be listed, or has over `most` names."""
    try:
        with os.scandir(directory or "/") as listing:
            entries = list(itertools.islice(listing, most + 1))
            if len(entries) <= most:
                return {entry.name for entry in filter(os.DirEntry.is_symlink, entries)}
    except OSError:
        pass
    return None
