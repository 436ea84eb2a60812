"""The descriptors that one view holds on its command's files.

With no OPEN and no RELEASE, nothing says which files the command has open.
"""

import errno
import os
import resource
from collections.abc import Callable

from spawnfs.base.errors import refuse
from spawnfs.vfs.direct.nodes import OwnFile

_RECENT = 32
_O_PATH: int = getattr(os, "O_PATH", 0)


class Descriptors:
    def __init__(self, lose_write: Callable[[OSError], None]) -> None:
        """`lose_write` hears of a `close` that fails, as on NFS it does for an earlier write."""
        self._lose_write = lose_write
        self.recent: dict[int, int] = {}
        """By the number of its inode, that of each file which was used of late."""
        self._pinned: set[OwnFile] = set()
        # The daemon has other views to serve, whatever this command keeps open.
        self._most_pinned = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4

    def of(self, node: OwnFile) -> int:
        """For reading and writing a regular file. It lasts until the next call."""
        descriptor = self.recent.get(node.inode.number)
        if descriptor is None:
            descriptor = os.open(node.path(), os.O_RDWR | (os.O_NOFOLLOW if node.places else 0))
            self.keep(node, descriptor)
        return descriptor

    def keep(self, node: OwnFile, descriptor: int) -> None:
        self.recent[node.inode.number] = descriptor
        if len(self.recent) > _RECENT:
            self._let_go(next(iter(self.recent)))

    def pin(self, node: OwnFile) -> None:
        """Before a file loses its last name: it may be open, and then it must stay usable."""
        if node not in self._pinned:
            if len(self._pinned) >= self._most_pinned:
                raise refuse(errno.ENFILE)
            node.pin = os.open(node.path(), _O_PATH | os.O_NOFOLLOW)
            self._pinned.add(node)

    def close(self, node: OwnFile) -> None:
        if node in self._pinned:
            self._pinned.remove(node)
            pin, node.pin = node.pin, -1
            os.close(pin)
        if node.inode.number in self.recent:
            self._let_go(node.inode.number)

    def close_all(self) -> None:
        for node in list(self._pinned):
            self.close(node)
        for number in list(self.recent):
            self._let_go(number)

    def _let_go(self, number: int) -> None:
        try:
            os.close(self.recent.pop(number))
        except OSError as error:
            self._lose_write(error)
