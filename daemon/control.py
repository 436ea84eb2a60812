"""Lasting views, and starting and stopping the daemon."""

import contextlib
import os
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from spawnfs.base.errors import InputError
from spawnfs.base.home import Home
from spawnfs.base.paths import AnyPath, check_name
from spawnfs.daemon import wire
from spawnfs.daemon.client import ConnectionLostError, DaemonClient
from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.folder import BackingError, Folder, find, open_folder
from spawnfs.vfs.manifest import build_tree
from spawnfs.vfs.tree import Dir, directories

_owning: weakref.WeakSet[DaemonClient] = weakref.WeakSet()


def _disown() -> None:
    """A forked child must neither keep its parent's views alive, nor end them."""
    for client in _owning:
        client.lost = True
        client.connection.close()


os.register_at_fork(after_in_child=_disown)


def create_view(
    id: str, inputs: object, *, execroot: AnyPath = ".", home: AnyPath | None = None
) -> Path:
    """Serves `inputs` until the view is destroyed, and returns its path."""
    check_name(id)
    tree = _checked_tree(inputs, execroot, Home(home))
    with DaemonClient.open(Home(home)) as client:
        return Path(client.call(wire.CreateView("fuse", tree, id=id))["path"])


@contextlib.contextmanager
def view(inputs: object, *, execroot: AnyPath = ".", home: AnyPath | None = None) -> Iterator[Path]:
    """A view that lasts as long as the block, and no longer than this process."""
    name, tree = f"view-{os.urandom(8).hex()}", _checked_tree(inputs, execroot, Home(home))
    with DaemonClient.open(Home(home)) as client:
        path = client.call(wire.CreateView("fuse", tree, id=name, owned=True))["path"]
        _owning.add(client)
        try:
            yield Path(path)
        finally:
            if not client.lost:
                client.call(wire.DestroyView(name))


def _checked_tree(inputs: object, execroot: AnyPath, home: Home) -> Dir:
    tree = build_tree(inputs, os.path.realpath(execroot), writable=True)
    _check_backing(tree, Resolver(frozenset([home.state])))
    return tree


def _check_backing(tree: Dir, resolver: Resolver) -> None:
    """A lasting view has no result to report a missing file in later."""
    for prefix, entries in directories(tree):
        name = ""
        try:
            open_folder(entries, resolver)
            for name, node in entries.items():
                if not isinstance(node, dict):
                    find(Folder(entries), name, resolver)
        except BackingError as error:
            raise InputError(error.at((prefix + name).rstrip("/"))) from None


def _is_running(home: AnyPath | None) -> bool:
    with DaemonClient.running(Home(home)) or contextlib.nullcontext() as client:
        return client is not None


def destroy_view(id: str, *, home: AnyPath | None = None) -> None:
    if not _is_running(home):
        raise InputError(f"there is no view {id!r}")
    with DaemonClient.open(Home(home)) as client:
        client.call(wire.DestroyView(id))


def list_views(*, home: AnyPath | None = None) -> dict[str, Path]:
    """The lasting views, by id."""
    if not _is_running(home):
        return {}
    with DaemonClient.open(Home(home)) as client:
        views = client.call(wire.ListViews())["views"]
    return {name: Path(path) for name, path in sorted(views.items())}


def start_daemon(*, home: AnyPath | None = None, idle_timeout: float | None = None) -> int:
    """Starts the daemon unless it is running, and returns its process id."""
    arguments = [] if idle_timeout is None else [str(idle_timeout)]
    with DaemonClient.open(Home(home), arguments) as client:
        return int(client.call(wire.Hello(wire.VERSION))["pid"])


def stop_daemon(*, home: AnyPath | None = None) -> bool:
    """Ends the daemon with its views and workers. False if it was not running."""
    if client := DaemonClient.running(Home(home)):
        with client, contextlib.suppress(ConnectionLostError):
            return client.stop()
    return False


def daemon_status(*, home: AnyPath | None = None) -> dict[str, Any] | None:
    """What `spawnfs daemon status --json` prints, or None if the daemon is not running."""
    if client := DaemonClient.running(Home(home)):
        with client, contextlib.suppress(ConnectionLostError):
            return client.call(wire.GetStatus())
    return None
