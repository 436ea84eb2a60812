"""Listing a directory that the command may change while it reads it.

With no OPENDIR there is no handle on which to keep a reader's place, only the offset that the
kernel sends. So a name keeps its offset for as long as it exists, and a new one comes after all.
"""

import bisect
import itertools
from collections.abc import Iterable, Iterator

DOTS = (".", "..")


class Listing:
    """An offset is a name's place counted from 1, which is where a reader goes on after it."""

    def __init__(self, inputs: Iterable[str]) -> None:
        """`inputs` have the offsets that their slot gave them, as a reader may be among those."""
        self._offsets = {name: place for place, name in enumerate((*DOTS, *inputs), 1)}
        self._fixed = len(self._offsets)
        self._next = itertools.count(self._fixed + 1)
        self._rows = [(offset, name) for name, offset in self._offsets.items()]

    def refresh(self, own: Iterable[str]) -> None:
        """For a reader that begins. One that is under way need not see newer names."""
        names = set(own)
        for _, name in self._rows[self._fixed :]:
            if name not in names:
                del self._offsets[name]
        for name in sorted(names.difference(self._offsets)):
            self._offsets[name] = next(self._next)
        self._rows = [(offset, name) for name, offset in self._offsets.items()]

    def after(self, offset: int) -> Iterator[tuple[int, str]]:
        """Each later offset with its name, which may have been removed since."""
        rows = self._rows
        return map(rows.__getitem__, range(bisect.bisect_left(rows, (offset + 1,)), len(rows)))
