"""Caching missing names on a kernel that cannot be told to drop one: see `negative_entries`.

It can drop the whole directory, but the pages below go with it. So missing names are cached only in
input sets, which seldom change, and no longer at a view path where that has once been needed.
"""

import weakref
from collections.abc import Iterable, Iterator

from spawnfs.base import limits
from spawnfs.vfs.cached import codec
from spawnfs.vfs.cached.directory import SlotDirectory


class MissingNames:
    """The missing names that one mount has let the kernel cache."""

    def __init__(self) -> None:
        self._directories = weakref.WeakValueDictionary[int, SlotDirectory]()
        self._cached = weakref.WeakKeyDictionary[SlotDirectory, set[str]]()
        # Dropping a slot's root would leave nothing warm.
        self._changing = {""}

    def reply(self, directory: SlotDirectory, name: str) -> bytes:
        """To a LOOKUP that found nothing."""
        is_steady = directory.folder.is_shared and directory.prefix not in self._changing
        if not is_steady or len(self._changing) > limits.RESERVE_NAMES:
            return codec.NO_ENTRY
        self._cached.setdefault(directory, set()).add(name)
        self._directories[directory.number] = directory
        return codec.MISSING

    def widen(self, notices: Iterable[bytes]) -> Iterator[bytes]:
        """Replaces each notice about a cached missing name with one that drops its directory."""
        for notice in notices:
            number, name = codec.entry_of(notice) or (0, "")
            directory = self._directories.get(number)
            if directory is not None and name in self._cached.get(directory, ()):
                self._changing.add(directory.prefix)
                self._cached.pop(directory, None)
                yield codec.invalidate_entry(directory.above, directory.prefix.split("/")[-2])
            else:
                yield notice
