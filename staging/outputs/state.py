"""What all the landings of one run share, and the move of one output: whole, or not at all."""

import errno
import os
import stat
import time
from collections.abc import Iterable

from spawnfs.base.errors import SpawnfsError
from spawnfs.base.home import Home
from spawnfs.staging.disk import lack_of_room, opened_up
from spawnfs.staging.files import copy_attributes, copy_output
from spawnfs.staging.outputs.journal import Journal, rename
from spawnfs.staging.outputs.parents import OutputParents
from spawnfs.staging.outputs.replaced import Replaced


class DiskFullError(SpawnfsError):
    pass


class LandingState:
    """`journal` is the run's own. No output may overlap a directory in `off_limits`."""

    def __init__(
        self, home: Home, journal: Journal, off_limits: frozenset[str], *, keeps_sandboxes: bool
    ) -> None:
        self.journal = journal
        self.ledger = journal.ledger
        self.replaced = Replaced(home)
        self.parents = OutputParents(journal)
        self.off_limits = (*off_limits, self.replaced.path)
        self._keeps_sandboxes = keeps_sandboxes
        self._last_full: tuple[float, str] = (0, "")

    def require_room(self, directories: Iterable[str], since: float, *, suspected: bool) -> None:
        """Raises DiskFullError if a command that wrote there may have had its writes cut off.

        That includes a disk that another spawn found full after `since`, on the monotonic clock:
        removing that spawn's sandbox has made room again.
        """
        for directory in directories:
            if error := lack_of_room(directory, suspected=suspected):
                self._last_full = (time.monotonic(), f"{error.strerror} at {directory}")
        when, cause = self._last_full
        if when >= since:
            raise DiskFullError(f"{cause}, so the outputs may be cut off, and none has landed")

    def move(self, source: str, destination: str) -> None:
        """Copies instead across filesystems, and from a sandbox that is to be kept as it is."""
        if not self._keeps_sandboxes:
            try:
                self._install(source, destination)
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
            else:
                return
        partial = self.journal.temporary_beside(destination)
        try:
            _copy_tree(source, partial)
            self._install(partial, destination)
        finally:
            self.journal.drop_temporary(partial)

    def _install(self, source: str, destination: str) -> None:
        """Renames `source` over whatever is at `destination`, which stays if that fails."""
        try:
            rename(source, destination)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.EISDIR, errno.ENOTDIR):
                raise
            held = self.journal.set_aside(destination)
            try:
                rename(source, destination)
            except OSError:
                self.journal.put_back(held)
                raise
            self.journal.drop(held)


def _copy_tree(source: str, destination: str) -> None:
    status = os.lstat(source)
    if stat.S_ISLNK(status.st_mode):
        os.symlink(os.readlink(source), destination)
    elif stat.S_ISDIR(status.st_mode):
        os.mkdir(destination, 0o700)
        with opened_up(source, status):
            for name in os.listdir(source):
                _copy_tree(f"{source}/{name}", f"{destination}/{name}")
        copy_attributes(source, destination, status)
    else:
        copy_output(source, destination)
