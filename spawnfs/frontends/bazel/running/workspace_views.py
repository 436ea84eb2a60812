"""Seeing what an action reads by its absolute path in the workspace, at no cost if it reads none.

In the sandbox, a recording view covers the workspace. It serves one action after another until one
of them looks inside, as the kernel would answer the next from its cache.
"""

import contextlib
import threading
from collections.abc import Iterator

from spawnfs.daemon import wire
from spawnfs.daemon.client import DaemonClient
from spawnfs.vfs.tree import BASE, Tree


class WorkspaceViews:
    """Threads share one. Its views go when `daemon` is closed."""

    def __init__(self, daemon: DaemonClient, workspace: str) -> None:
        self._daemon = daemon
        tree = {BASE: Tree(workspace)}
        self._new = wire.CreateView("fuse-cached", tree, audit=True, record=True)
        self._unused: list[wire.Message] = []
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def watching(self, read: set[str]) -> Iterator[str]:
        """Gives a view's path. At the block's end, `read` gains the view paths that were read."""
        with self._lock:
            view = self._unused.pop() if self._unused else self._daemon.call(self._new)
        yield view["path"]
        with self._lock:
            seen = self._daemon.call(wire.CheckView(view["view"]))
            read.update(seen["read"])
            if seen["found"] or seen["missed"] or seen["listed"] or seen["faults"]:
                self._daemon.post(wire.DestroyView(view["view"]))
            else:
                self._unused.append(view)
