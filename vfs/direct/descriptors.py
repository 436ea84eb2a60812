"""The descriptors that one view holds on its command's files.

With no OPEN and no RELEASE, nothing says which files the command has open.
"""

import errno
import os
import resource

from spawnfs.base.errors import refuse
from spawnfs.vfs.direct.nodes import OwnFile

_RECENT = 32
_O_PATH: int = getattr(os, "O_PATH", 0)


class Descriptors:
    def __init__(self) -> None:
        self._recent: dict[OwnFile, int] = {}
        self._pinned: set[OwnFile] = set()
        # The daemon has other views to serve, whatever this command keeps open.
        self._most_pinned = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4

    def of(self, node: OwnFile) -> int:
        """For reading and writing a regular file. It lasts until the next call."""
        descriptor = self._recent.get(node)
        if descriptor is None:
            descriptor = os.open(node.path(), os.O_RDWR | (os.O_NOFOLLOW if node.places else 0))
            self.keep(node, descriptor)
        return descriptor

    def keep(self, node: OwnFile, descriptor: int) -> None:
        self._recent[node] = descriptor
        if len(self._recent) > _RECENT:
            os.close(self._recent.pop(next(iter(self._recent))))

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
        if node in self._recent:
            os.close(self._recent.pop(node))

    def close_all(self) -> None:
        for node in {*self._recent, *self._pinned}:
            self.close(node)
