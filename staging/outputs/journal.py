"""Changes to an execroot that are under way, noted so that the next run can finish or undo them.

Each note is a link in the run's own directory, made before the change that it describes.
"""

import contextlib
import errno
import os
import stat
from collections.abc import Callable

from spawnfs.base.errors import describe
from spawnfs.staging.disk import holds_no_file, is_link_free, status_of
from spawnfs.staging.outputs.ledger import Ledger
from spawnfs.staging.removal import remove

_PARTIAL = ".spawnfs-partial-"
_EARLIER = ".spawnfs-earlier-"
_NOTE = ".note"


def rename(source: str, destination: str) -> None:
    """As `os.replace`, but also for a read-only directory, whose `..` must be rewritten."""
    mode = os.lstat(source).st_mode
    if not stat.S_ISDIR(mode) or mode & stat.S_IWUSR:
        os.replace(source, destination)
        return
    os.chmod(source, mode | stat.S_IWUSR)
    try:
        os.replace(source, destination)
        source = destination
    finally:
        os.chmod(source, stat.S_IMODE(mode))


class Journal:
    """`discard` removes what lies in `directory`, and may take its time."""

    def __init__(
        self, directory: str, ledger: Ledger, discard: Callable[[str], None] = remove
    ) -> None:
        self._directory = directory
        self.ledger = ledger
        self._discard = discard

    def temporary_beside(self, destination: str) -> str:
        """A name to build `destination` under. If this run is killed, the next one removes it."""
        name = f"{_PARTIAL}{os.urandom(8).hex()}"
        path = os.path.join(os.path.dirname(destination), name)
        os.symlink(path, f"{self._directory}/{name}")
        return path

    def drop_temporary(self, path: str) -> None:
        remove(path)
        os.unlink(f"{self._directory}/{os.path.basename(path)}")

    def set_aside(self, path: str) -> str:
        """Moves `path` out of the way until `drop` or `put_back`, and returns where it is held.

        That is in the run's directory, so that no command sees it; or beside `path`, if it would
        have to be copied to get there.
        """
        name = f"{_EARLIER}{os.urandom(8).hex()}"
        held = f"{self._directory}/{name}"
        os.symlink(path, self._note(held))
        try:
            try:
                rename(path, held)
            except OSError as error:
                if error.errno not in (errno.EXDEV, errno.EACCES, errno.EPERM):
                    raise
                held = os.path.join(os.path.dirname(path), name)
                os.rename(path, held)
        except OSError:
            if not status_of(held):
                os.unlink(self._note(held))
            raise
        return held

    def drop(self, held: str) -> None:
        if os.path.dirname(held) == self._directory:
            os.unlink(self._note(held))
            self._discard(held)
        else:
            doomed = self.temporary_beside(held)
            os.rename(held, doomed)
            os.unlink(self._note(held))
            self.drop_temporary(doomed)

    def put_back(self, held: str) -> None:
        """Raises, and keeps `held`, if any file has taken its place."""
        path = os.readlink(self._note(held))
        parent = os.path.dirname(path)
        if not is_link_free(parent) or not holds_no_file(path):
            raise FileExistsError(errno.EEXIST, "something else has taken its place", path)
        remove(path)
        os.makedirs(parent, exist_ok=True)
        rename(held, path)
        os.unlink(self._note(held))

    def _note(self, held: str) -> str:
        return f"{self._directory}/{os.path.basename(held)}{_NOTE}"

    def recover(self, warn: Callable[[str], None]) -> bool:
        """Settles all that a run left unfinished. If this fails, its directory must be kept."""
        settled = True
        for name in os.listdir(self._directory):
            try:
                if name.startswith(_PARTIAL):
                    path = os.readlink(f"{self._directory}/{name}")
                    if os.path.basename(path) == name:
                        self.drop_temporary(path)
                elif name.startswith(_EARLIER) and name.endswith(_NOTE):
                    self._recover_earlier(name.removesuffix(_NOTE), warn)
            except OSError as error:
                warn(f"could not settle {self._directory}/{name}: {describe(error)}")
                settled = settled and name.startswith(_PARTIAL)
        return settled

    def _recover_earlier(self, name: str, warn: Callable[[str], None]) -> None:
        path = os.readlink(self._note(name))
        places = (f"{self._directory}/{name}", os.path.join(os.path.dirname(path), name))
        held = next(filter(status_of, places), None)
        if held is None:
            return
        with contextlib.suppress(FileExistsError):
            self.put_back(held)
            return
        if self.ledger.made(path, held):
            self.drop(held)
        else:
            rename(held, path + name)
            warn(f"an interrupted run left {path} half made; what was there before is {path}{name}")
