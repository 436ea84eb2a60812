"""One member of the pool: a worker's process, with the views that it works in."""

import contextlib
import dataclasses
import logging
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import psutil

from spawnfs.base.errors import SpawnfsError, describe
from spawnfs.base.home import Home
from spawnfs.daemon.client import ClientPool
from spawnfs.execution.backends.backend import Invocation
from spawnfs.execution.backends.registry import BACKENDS
from spawnfs.execution.launcher.command import Mount
from spawnfs.execution.launcher.pool import LauncherPool
from spawnfs.execution.workers.log import WorkerLog
from spawnfs.execution.workers.lookup import tree_of
from spawnfs.execution.workers.messages import WorkerKey
from spawnfs.execution.workers.pipes import Fault, Pipes
from spawnfs.execution.workers.protocol import CODECS
from spawnfs.staging.area import Area
from spawnfs.staging.in_place import Execroot
from spawnfs.staging.layout import Layout, ViewInputs
from spawnfs.staging.stagers.registry import STAGERS
from spawnfs.staging.view import ChangingView, View
from spawnfs.vfs.folder import Found
from spawnfs.vfs.tree import Dir, Symlink, merge

_log = logging.getLogger(__name__)
MULTIPLEX_REQUESTS = 8
_SANDBOXES = "__sandbox"


class Seat(NamedTuple):
    """Where one request runs."""

    pipes: Pipes
    view: View
    sandbox_dir: str
    """Where a multiplex worker finds the view, from its own directory."""


class WorkerInstance:
    """Holds nothing until its first request.

    A serial worker has one view, its directory. A multiplex worker's directory holds its tools and
    a link to each of a fixed number of views: a sandbox cannot be given new mounts once it runs.
    """

    def __init__(self, key: WorkerKey, home: Home, daemon: ClientPool) -> None:
        self.key = key
        self.capacity = MULTIPLEX_REQUESTS if key.multiplex else 1
        self.spoiled = False
        self._home = home
        self._daemon = daemon
        self._backend = BACKENDS[key.backend]()
        self._policy = key.policy
        self._free: list[ChangingView] = []
        self._sandbox_dirs: dict[View, str] = {}
        self._root: View | None = None
        self._tools: ChangingView | None = None
        self._links: Dir = {}
        self._batch: str | None = None
        self._link_targets: set[str] = set()
        self._mounts: Sequence[Mount] = ()
        self._pipes: Pipes | None = None
        self._family: list[psutil.Process] = []
        self._resources = contextlib.ExitStack()
        self._lock = threading.Lock()

    @property
    def usable(self) -> bool:
        pipes = self._pipes
        # Asked in this order, a process that is stopped only to be replaced never counts.
        failed = pipes is not None and not pipes.usable and pipes is self._pipes
        return not self.spoiled and not failed

    @contextlib.contextmanager
    def seat(self, layout: Layout, tools: dict[str, Found]) -> Iterator[Seat]:
        """Shows `layout` to the worker, which starts if it has not yet."""
        try:
            with self._lock:
                if self._root is None:
                    self._open(tools, layout)
                elif self._tools and layout.inputs.batch != self._batch and self._is_idle():
                    # The contents are the same, but the files that hold them may be new ones.
                    self._tools.show(self._tools_layout(tools, layout))
                    self._batch = layout.inputs.batch
                own = self._free.pop() if self.key.stager else None
            if own is not None:
                own.show(layout)
            assert self._root is not None
            view = own or self._root
            with self._lock:
                pipes = self._running(self._root, view)
        except BaseException:
            self.spoiled = True
            raise
        sandbox_dir = self._sandbox_dirs.get(view, "")
        if sandbox_dir:
            tops = self._root.seen_at or [self._root.root]
            view.seen_at = [f"{top}/{sandbox_dir}" for top in tops]
        try:
            yield Seat(pipes, view, sandbox_dir)
        finally:
            if own is not None:
                self._vacate(own)

    def _vacate(self, view: ChangingView) -> None:
        if self.key.multiplex:
            # The next request may be given another view, and could look into this one.
            try:
                view.show(Layout())
            except (SpawnfsError, OSError) as error:
                _log.warning("could not empty a worker's view: %s", describe(error))
                self.spoiled = True
        self._free.append(view)

    def _is_idle(self) -> bool:
        return len(self._free) == self.capacity

    def _tools_layout(self, tools: dict[str, Found], request: Layout) -> Layout:
        tree = merge(tree_of(tools), {_SANDBOXES: self._links})
        return Layout(ViewInputs(tree), umask=request.umask, exposure=request.exposure)

    def _open(self, tools: dict[str, Found], request: Layout) -> None:
        key, resources = self.key, self._resources
        area = Area(self._home, key.sandbox_base)
        resources.callback(area.close)
        self._launchers = resources.enter_context(contextlib.closing(LauncherPool()))
        if key.stager is None:
            self._root = resources.enter_context(Execroot(area, key.execroot, key.umask))
            return
        stager = STAGERS[key.stager](area, self._daemon)
        resources.callback(stager.close)

        def new_view(layout: Layout) -> ChangingView:
            view = resources.enter_context(stager.view(layout))
            assert isinstance(view, ChangingView)
            return view

        self._free = [new_view(Layout()) for _ in range(self.capacity)]
        if not key.multiplex:
            self._root = self._free[0]
            return
        named = {str(number): view for number, view in enumerate(reversed(self._free), 1)}
        self._sandbox_dirs = {view: f"{_SANDBOXES}/{name}" for name, view in named.items()}
        self._links = {name: Symlink(view.root) for name, view in named.items()}
        self._root = self._tools = new_view(self._tools_layout(tools, request))
        self._batch, roots = request.inputs.batch, [view.root for view in self._free]
        # Without mounts, a backend cannot open up these views inside a directory that it hides.
        mounts = "--sandbox_add_mount_pair" in self._backend.enforces
        self._policy = dataclasses.replace(
            self._policy,
            writable=[*self._policy.writable, *roots],
            hidden=self._policy.hidden if mounts else (),
        )

    def _running(self, root: View, view: View) -> Pipes:
        """Starts again if links now lead to a directory that the worker's sandbox does not show."""
        key = self.key
        if self._pipes and self._link_targets.issuperset(view.link_targets):
            return self._pipes
        self._link_targets.update(view.link_targets, root.link_targets)
        root.link_targets = self._link_targets
        command = self._backend.command(
            Invocation(key.argv, key.env, root, self._policy, key.execroot)
        )
        if not self._pipes or command.mounts != self._mounts:
            old, self._pipes = self._pipes, None
            if old:
                old.stop(Fault("its sandbox must show more", blameless=True))
            log, codec = WorkerLog(self._home, key.mnemonic), CODECS[key.protocol]()
            self._pipes = Pipes(self._launchers, command, codec, log, key.multiplex)
            self._mounts, self._family = command.mounts, []
        return self._pipes

    def memory(self, *, recount: bool) -> int:
        """Resident bytes. Finding the descendants anew, with `recount`, reads all of /proc."""
        pipes = self._pipes
        if pipes and pipes.usable and (recount or not self._family):
            with contextlib.suppress(psutil.Error):
                top = psutil.Process(pipes.pid)
                self._family = [top, *top.children(recursive=True)]
        total = 0
        for process in self._family:
            with contextlib.suppress(psutil.Error):
                total += process.memory_info().rss
        return total

    def stop(self, why: str) -> None:
        self.spoiled = True
        if pipes := self._pipes:
            pipes.stop(Fault(f"the worker was stopped: {why}"))

    def close(self, why: str) -> None:
        """Call once no request holds a seat."""
        self.stop(why)
        self._resources.close()
