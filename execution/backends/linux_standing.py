"""bubblewrap's part of `linux-sandbox`: the read-only host, /dev, and the mounts' sources.

A source is any other host path that spawns may be shown, such as a --sandbox_writable_path. Each
waits under a number in a hidden directory, from which the launcher mounts it.
"""

import contextlib
import os
import sys
from collections.abc import Collection

from spawnfs.base.errors import UnavailableError
from spawnfs.base.home import Home
from spawnfs.base.paths import find_program
from spawnfs.execution.launcher.protocol import MOUNT_SOURCES
from spawnfs.execution.launcher.standing import Standing


def find_bubblewrap() -> str:
    if sys.platform != "linux":
        raise UnavailableError("it needs Linux", "use --spawn_strategy=sandboxed")
    program = find_program("bwrap")
    if program is None:
        raise UnavailableError("bwrap is not on PATH", "install it (apt install bubblewrap)")
    return program


class MountSources:
    def __init__(self) -> None:
        self._names: dict[tuple[str, str], str] = {}
        self._identities: list[object] = []

    def add(self, how: str, path: str) -> str:
        """Returns the name that `path` has there. `how` is one of bubblewrap's options."""
        if (how, path) not in self._names:
            # A mount stays on the directory that it was made from, even once that is replaced.
            status = os.stat(path)
            self._identities.append((status.st_dev, status.st_ino))
            self._names[how, path] = str(len(self._names))
        return self._names[how, path]

    def standing(
        self, program: str, root: str | None, *, network: bool, points: Collection[str] = ()
    ) -> Standing:
        """`root` is the option that shows the host, if any. `points` are made in the root."""
        words = [program, "--unshare-user", *([root, "/", "/"] if root else [])]
        words += ["--dev", "/dev", "--tmpfs", MOUNT_SOURCES]
        words += ["--bind", "/proc", f"{MOUNT_SOURCES}/proc"]
        for (how, path), name in self._names.items():
            words += [how, path, f"{MOUNT_SOURCES}/{name}"]
        return Standing(tuple(words), network, root is None, (*self._identities, *points))


def default_standing(home: Home) -> Standing | None:
    """What a spawn will need if no option says otherwise. None where that is not yet known."""
    with contextlib.suppress(UnavailableError, OSError):
        sources = MountSources()
        sources.add("--bind", home.state)
        return sources.standing(find_bubblewrap(), "--ro-bind", network=True)
    return None
