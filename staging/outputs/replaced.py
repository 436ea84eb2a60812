"""`replaced/` in the home: the user's files that outputs have taken the place of."""

import contextlib
import errno
import os
import re
import stat
import threading
import time
from collections.abc import Sequence

from spawnfs.base import limits
from spawnfs.base.home import Home, make_private_directory
from spawnfs.base.paths import is_within, with_ancestors
from spawnfs.staging.disk import is_link_free, is_private, status_of
from spawnfs.staging.files import copy_attributes, copy_output
from spawnfs.staging.outputs.ledger import Foreign
from spawnfs.staging.removal import remove

_FOLDER = r"\d{4}-\d\d-\d\d-\d{6}-[0-9a-f]{8}"


class Replaced:
    """A run has one folder there, with each file at `PROJECT/OUTPUT`. Threads share one."""

    def __init__(self, home: Home) -> None:
        self.path = os.path.join(home.root, "replaced")
        self._folder = ""
        self._lock = threading.Lock()

    def keep(self, name: str, top: str, files: Sequence[Foreign]) -> tuple[str, str]:
        """Gives `files`, which are at or below `top`, second names or copies. The first stay.

        Returns the folder, and where in it `top` is.
        """
        with self._lock:
            place = self._place_for(name)
            try:
                _duplicate(top, place, files)
            except BaseException:
                self.take_back(place)
                raise
            return self._folder, place

    def take_back(self, place: str) -> None:
        """For what was not replaced after all."""
        with contextlib.suppress(OSError):
            remove(place)
            while (place := os.path.dirname(place)) != self.path:
                os.rmdir(place)

    def _place_for(self, name: str) -> str:
        if self._folder and is_link_free(parent := os.path.dirname(f"{self._folder}/{name}")):
            with contextlib.suppress(OSError):
                os.utime(self._folder)  # Its days count from its newest file.
                os.makedirs(parent, 0o700, exist_ok=True)
                if not status_of(f"{self._folder}/{name}"):
                    return f"{self._folder}/{name}"
        make_private_directory(self.path)
        self._folder = f"{self.path}/{time.strftime('%Y-%m-%d-%H%M%S')}-{os.urandom(4).hex()}"
        os.mkdir(self._folder, 0o700)
        os.makedirs(os.path.dirname(f"{self._folder}/{name}"), 0o700, exist_ok=True)
        return f"{self._folder}/{name}"

    def expire(self) -> None:
        """Removes the folders whose days are over, and nothing else that is there."""
        long_ago = time.time() - limits.REPLACED_DAYS * 86400
        with contextlib.suppress(OSError):
            for name in os.listdir(self.path):
                status = re.fullmatch(_FOLDER, name) and status_of(f"{self.path}/{name}")
                if status and is_private(status) and status.st_mtime < long_ago:
                    with contextlib.suppress(OSError):
                        remove(f"{self.path}/{name}")


def _duplicate(top: str, place: str, files: Sequence[Foreign]) -> None:
    leaves = {each.path for each in files if each.is_leaf}
    paths = with_ancestors(each.path for each in files) - leaves
    directories = sorted(path for path in paths if is_within(path, top))
    for path in directories:
        os.mkdir(place + path[len(top) :], 0o700)
    for path in leaves:
        _link_or_copy(path, place + path[len(top) :])
    for path in reversed(directories):
        copy_attributes(path, place + path[len(top) :], os.lstat(path))


def _link_or_copy(source: str, path: str) -> None:
    """A link costs nothing, and also gets what an editor with the file open goes on to write."""
    with contextlib.suppress(OSError):
        os.link(source, path, follow_symlinks=False)
        return
    status = os.lstat(source)
    if stat.S_ISLNK(status.st_mode):
        os.symlink(os.readlink(source), path)
    elif stat.S_ISREG(status.st_mode):
        copy_output(source, path)
    elif stat.S_ISDIR(status.st_mode):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), source)
    else:
        os.mknod(path, status.st_mode, status.st_rdev)
