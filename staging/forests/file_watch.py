"""Learning with one system call that none of many files has been touched."""

import contextlib
from collections.abc import Collection

from spawnfs.vfs.inotify import GONE, STATUS, WRITTEN, Inotify


class FileWatch:
    """It watches each file itself, and so hears of changes that are made through a hard link."""

    def __init__(self) -> None:
        self._inotify = Inotify()
        self._has_tripped = False
        self.close = self._inotify.close

    @property
    def is_set(self) -> bool:
        return self._inotify.is_open

    def add(self, paths: Collection[str]) -> None:
        """If they cannot all be watched, none is, nor any that was."""
        with contextlib.suppress(OSError):
            if self._inotify.has_room(len(paths)):
                for path in paths:
                    self._inotify.add(path, WRITTEN | STATUS | GONE)
                return
        self.close()

    def is_quiet(self) -> bool:
        """Since the last `was_quiet`. False if nothing is watched."""
        self._has_tripped |= bool(list(self._inotify.events()))
        return self.is_set and not self._has_tripped

    def was_quiet(self) -> bool:
        """The same, and it starts afresh."""
        quiet, self._has_tripped = self.is_quiet(), False
        return quiet
