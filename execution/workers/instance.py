"""One member of the pool: a worker's process, with the views that it works in."""

import contextlib
import dataclasses
import logging
import threading
from collections.abc import Iterator
from typing import NamedTuple

import psutil

from spawnfs.daemon.client import SharedClient
from spawnfs.daemon.home import Home
from spawnfs.execution.backends.backend import Invocation
from spawnfs.execution.backends.policy import Policy
from spawnfs.execution.backends.registry import BACKENDS
from spawnfs.execution.process import Command, Launchers
from spawnfs.execution.workers.channel import Channel, Fault
from spawnfs.execution.workers.job import Recipe
from spawnfs.execution.workers.log import WorkerLog
from spawnfs.execution.workers.lookup import tree_of
from spawnfs.execution.workers.protocol import CODECS
from spawnfs.execution.workers.stage import Stage
from spawnfs.staging.area import Area
from spawnfs.staging.layout import Layout
from spawnfs.staging.registry import STAGERS
from spawnfs.staging.stager import View
from spawnfs.vfs.errors import SpawnfsError, describe
from spawnfs.vfs.folder import Found
from spawnfs.vfs.tree import Dir, Symlink, merge

_log = logging.getLogger(__name__)
MULTIPLEX_REQUESTS = 8
_SANDBOXES = "__sandbox"


class Seat(NamedTuple):
    """Where one request runs."""

    channel: Channel
    stage: Stage | None
    seen_at: list[str]


class Instance:
    """Holds nothing until its first request.

    A serial worker has one view, its directory. A multiplex worker's directory holds its tools and
    a link to each of a fixed number of views: a sandbox cannot be given new mounts once it runs.
    """

    def __init__(self, recipe: Recipe, home: Home, daemon: SharedClient) -> None:
        self.recipe = recipe
        self.capacity = MULTIPLEX_REQUESTS if recipe.multiplex else 1
        self.spoiled = False
        self._home = home
        self._daemon = daemon
        self._backend = BACKENDS[recipe.backend]()
        self._policy = Policy(**recipe.policy)
        self._free: list[Stage] = []
        self._root: View | None = None
        self._tools: Stage | None = None
        self._links: Dir = {}
        self._batch: str | None = None
        self._link_targets: set[str] = set()
        self._command: Command | None = None
        self._channel: Channel | None = None
        self._family: list[psutil.Process] = []
        self._resources = contextlib.ExitStack()
        self._lock = threading.Lock()

    @property
    def usable(self) -> bool:
        channel = self._channel
        # Asked in this order, a channel that is stopped only to be replaced never counts.
        failed = channel is not None and not channel.usable and channel is self._channel
        return not self.spoiled and not failed

    @contextlib.contextmanager
    def seat(self, layout: Layout, tools: dict[str, Found]) -> Iterator[Seat]:
        """Shows `layout` to the worker, which starts if it has not yet."""
        try:
            with self._lock:
                if self._root is None:
                    self._open(tools, layout)
                elif self._tools and layout.batch != self._batch and self._is_idle():
                    # The contents are the same, but the files that hold them may be new ones.
                    self._tools.show(self._tools_layout(tools, layout))
                    self._batch = layout.batch
                stage = self._free.pop() if self.recipe.stager else None
            if stage is not None:
                stage.show(layout)
            with self._lock:
                channel, command = self._running(stage)
        except BaseException:
            self.spoiled = True
            raise
        inside = f"/{stage.sandbox_dir}" if stage and stage.sandbox_dir else ""
        try:
            yield Seat(channel, stage, [top + inside for top in command.seen_at or [command.cwd]])
        finally:
            if stage is not None:
                self._vacate(stage)

    def _vacate(self, stage: Stage) -> None:
        if self.recipe.multiplex:
            # The next request may be given another view, and could look into this one.
            try:
                stage.show(Layout())
            except (SpawnfsError, OSError) as error:
                _log.warning("could not empty a worker's view: %s", describe(error))
                self.spoiled = True
        self._free.append(stage)

    def _is_idle(self) -> bool:
        return len(self._free) == self.capacity

    def _tools_layout(self, tools: dict[str, Found], request: Layout) -> Layout:
        tree = merge(tree_of(tools), {_SANDBOXES: self._links})
        return Layout(own=tree, guard=request.guard)

    def _open(self, tools: dict[str, Found], request: Layout) -> None:
        recipe, resources = self.recipe, self._resources
        area = Area(self._home, recipe.sandbox_base)
        resources.callback(area.close)
        self._launchers = Launchers()
        resources.callback(self._launchers.close)
        if recipe.stager is None:
            self._root = View(Layout(), area.new_sandbox(), recipe.execroot, recipe.execroot)
            return
        stager = STAGERS[recipe.stager](area, self._daemon)
        resources.callback(stager.close)

        def new_stage(layout: Layout, sandbox_dir: str = "") -> Stage:
            stage = Stage(stager, layout, sandbox_dir)
            resources.callback(stage.close)
            return stage

        if not recipe.multiplex:
            self._free = [new_stage(Layout())]
            self._root = self._free[0].view
            return
        names = [str(number) for number in range(self.capacity, 0, -1)]
        self._free = [new_stage(Layout(), f"{_SANDBOXES}/{name}") for name in names]
        roots = [stage.view.root for stage in self._free]
        self._links = {name: Symlink(root) for name, root in zip(names, roots, strict=True)}
        self._tools, self._batch = new_stage(self._tools_layout(tools, request)), request.batch
        self._root = self._tools.view
        # Without mounts, a backend cannot open up these views inside a directory that it hides.
        mounts = "--sandbox_add_mount_pair" in self._backend.enforces
        self._policy = dataclasses.replace(
            self._policy,
            writable=[*self._policy.writable, *roots],
            hidden=self._policy.hidden if mounts else (),
        )

    def _running(self, stage: Stage | None) -> tuple[Channel, Command]:
        """Starts again if links now lead to a directory that the worker's sandbox does not show."""
        assert self._root is not None
        recipe, view = self.recipe, stage.view if stage else self._root
        if self._channel and self._command and self._link_targets.issuperset(view.link_targets):
            return self._channel, self._command
        self._link_targets.update(view.link_targets, self._root.link_targets)
        root = self._root if recipe.multiplex else view
        root = dataclasses.replace(root, link_targets=self._link_targets)
        command = self._backend.command(
            Invocation(recipe.argv, recipe.env, root, self._policy, recipe.execroot)
        )
        if not (self._channel and self._command and command.argv == self._command.argv):
            old, self._channel = self._channel, None
            if old:
                old.stop(Fault("its sandbox must show more", blameless=True))
            log, codec = WorkerLog(self._home, recipe.mnemonic), CODECS[recipe.protocol]()
            self._channel = Channel(self._launchers, command, codec, log, recipe.multiplex)
            self._command, self._family = command, []
        return self._channel, command

    def memory(self, *, recount: bool) -> int:
        """Resident bytes. Finding the descendants anew, with `recount`, reads all of /proc."""
        channel = self._channel
        if channel and channel.usable and (recount or not self._family):
            with contextlib.suppress(psutil.Error):
                top = psutil.Process(channel.pid)
                self._family = [top, *top.children(recursive=True)]
        total = 0
        for process in self._family:
            with contextlib.suppress(psutil.Error):
                total += process.memory_info().rss
        return total

    def stop(self, why: str) -> None:
        self.spoiled = True
        if channel := self._channel:
            channel.stop(Fault(f"the worker was stopped: {why}"))

    def close(self, why: str) -> None:
        """Call once no request holds a seat."""
        self.stop(why)
        self._resources.close()
