"""The directories on the way to an output: made, opened up or unblocked while it needs them."""

import contextlib
import os
import stat
import threading
from collections.abc import Iterator

from msgspec import Struct, field

from spawnfs.base.errors import SpawnfsError
from spawnfs.base.paths import ancestors, is_within
from spawnfs.staging.disk import is_link_free
from spawnfs.staging.outputs.journal import Journal


def destination_of(execroot: str, output: str) -> str:
    """Where `output` lands. Links on the way are followed, and one at its own path is not."""
    *above, name = output.split("/")
    parent = execroot.rstrip("/")
    for each in above:
        parent = f"{parent}/{each}"
        if os.path.islink(parent) and not os.path.isfile(parent):
            parent = os.path.realpath(parent).rstrip("/")
    # An earlier spawn may have left a link as its output.
    if not is_within(f"{parent}/", execroot):
        raise SpawnfsError(f"output {output!r}: a link leads it out of the execroot, to {parent}")
    return f"{parent}/{name}"


class _Use(Struct):
    spawns: int = 0
    undo: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)


class OutputParents:
    """Spawns share directories, so a change to one is undone when the last of them leaves it."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._uses: dict[str, _Use] = {}
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def to(self, directory: str, execroot: str) -> Iterator[None]:
        """Within the block `directory` exists, and is writable unless the user made it not so."""
        with contextlib.ExitStack() as stack:
            for each in (*ancestors(directory), directory):
                if len(each) > len(execroot):
                    with self._lock:
                        use = self._uses.setdefault(each, _Use())
                        use.spawns += 1
                        stack.callback(self._leave, each)
                        self._prepare(each, use.undo)
            yield

    def _leave(self, directory: str) -> None:
        with self._lock:
            self._uses[directory].spawns -= 1
            if not self._uses[directory].spawns:
                self._uses.pop(directory).undo.close()

    def _prepare(self, directory: str, undo: contextlib.ExitStack) -> None:
        try:
            mode = os.lstat(directory).st_mode
        except FileNotFoundError:
            os.makedirs(directory, exist_ok=True)
            undo.callback(_removed_if_empty, directory)
            return
        if not stat.S_ISDIR(mode):
            if not self._journal.ledger.made(directory):
                raise SpawnfsError(f"{directory} is in the way: it is not a directory")
            undo.callback(self._settle, directory, self._journal.set_aside(directory))
            os.mkdir(directory)
        elif mode & 0o700 != 0o700 and self._journal.ledger.covers(directory):
            os.chmod(directory, mode | 0o700)
            undo.callback(_restore_mode, directory, mode)

    def _settle(self, directory: str, held: str) -> None:
        if _removed_if_empty(directory):
            self._journal.put_back(held)
        else:
            self._journal.drop(held)


def _removed_if_empty(directory: str) -> bool:
    with contextlib.suppress(OSError):
        os.rmdir(directory)
    return not os.path.lexists(directory)


def _restore_mode(directory: str, mode: int) -> None:
    if is_link_free(directory):
        with contextlib.suppress(FileNotFoundError):
            os.chmod(directory, stat.S_IMODE(mode))
