"""The quick way from a manifest to a tree, for the usual one: tidy paths, backed by plain paths."""

import itertools
import operator
from typing import TypeAlias

from msgspec import Struct

from spawnfs.vfs.tree import Dir, Shared, backing_paths

_NOT_NAMES = ("", ".", "..")
_FEWEST = 8
"""A directory with fewer paths is as quickly built again."""


class _Built(Struct, gc=False):
    """A directory of a tree, and where its first path stands in that tree's manifest."""

    entries: Dir
    paths: list[str]
    sources: list[str]
    start: int
    count: int | None = None
    """Of its paths, or 0 if they do not stand together."""

    def repeated_at(self, prefix: str, paths: list[str], sources: list[str], start: int) -> int:
        """How many of `paths`, from `start`, make just this directory again. 0 if they do not."""
        if paths[start] != self.paths[self.start]:
            return 0
        if self.count is None:
            own = self.paths[self.start : self.start + len(backing_paths(self.entries))]
            self.count = len(own) * (min(own).startswith(prefix) and max(own).startswith(prefix))
        end = start + self.count
        if end < len(paths) and paths[end].startswith(prefix):
            return 0
        old = slice(self.start, self.start + self.count)
        are_lists = sources is paths and self.sources is self.paths
        is_same = paths[start:end] == self.paths[old]
        return self.count * (is_same and (are_lists or sources[start:end] == self.sources[old]))


Earlier: TypeAlias = dict[str, _Built]
"""The first directory that was built at each path. Comparing a stretch of two manifests is far
quicker than building it again."""


def plain_tree(
    paths: list[str], sources: list[str], root: str, shared: bool, earlier: Earlier | None
) -> Dir | None:
    """None if a path is untidy, is given twice, or lies in another. `root` ends in a slash."""
    kind: type[Dir] = Shared if shared else dict
    directories, starts = {"": kind()}, {}
    last_start = len(paths) - _FEWEST + 1
    inputs, skipped = enumerate(zip(paths, sources, strict=True)), 0

    def enter(path: str, index: int) -> Dir | None:
        """None if it, or one above, came whole from `earlier`."""
        nonlocal skipped
        above, _, name = path.rpartition("/")
        parent = directories.get(above)
        if parent is None and (parent := enter(above, index)) is None:
            return None
        if earlier is not None:
            if (built := earlier.get(path)) is None:
                if index < last_start and paths[index + _FEWEST - 1].startswith(path):
                    starts[path] = index
            elif count := built.repeated_at(f"{path}/", paths, sources, index):
                parent[name] = built.entries
                next(itertools.islice(inputs, count - 1, count - 1), None)
                skipped += count - 1
                return None
        entries = directories[path] = parent[name] = kind()
        return entries

    last, entries = None, directories[""]
    for index, (path, source) in inputs:
        above, _, name = path.rpartition("/")
        if above != last:
            if path[:1] == "/":
                return None
            found = directories.get(above)
            if found is None and (found := enter(above, index)) is None:
                continue
            last, entries = above or None, found  # Both `a` and `/a` have nothing above.
        entries[name] = root + source if source is path or source[0] != "/" else source

    every = directories.values()
    is_untidy = any(any(map(operator.contains, every, itertools.repeat(n))) for n in _NOT_NAMES)
    if is_untidy or sum(map(len, every)) + skipped != len(paths) + len(directories) - 1:
        return None
    if earlier is not None:
        earlier.update((p, _Built(directories[p], paths, sources, at)) for p, at in starts.items())
    return directories[""]
