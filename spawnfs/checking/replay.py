"""One run of a step in a view of the project, of which nothing lands.

The network is blocked, the host is read-only, and the user's sockets are out of reach.
"""

import contextlib
import dataclasses
import os
import stat
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from spawnfs.base.cancel import Cancel
from spawnfs.base.paths import outermost, with_ancestors
from spawnfs.checking.graph import Step
from spawnfs.checking.placement import Placement
from spawnfs.checking.project import Project
from spawnfs.execution.attempt import Attempt
from spawnfs.execution.backends.backend import Invocation
from spawnfs.execution.launcher.command import Exit
from spawnfs.execution.pipeline import Pipeline
from spawnfs.execution.planning.plan import Task
from spawnfs.execution.runtime import Runtime
from spawnfs.execution.spawns.result import Result
from spawnfs.execution.spawns.spawn import CheckedSpawn
from spawnfs.execution.tracing.accesses import Accesses, Paths
from spawnfs.execution.tracing.views import accesses_in
from spawnfs.staging.layout import Layout, ViewInputs
from spawnfs.staging.outputs.collect import Collected
from spawnfs.staging.view import View
from spawnfs.vfs.digests import sha256_at
from spawnfs.vfs.tree import ABSENT, BASE, Content, Node, Tree


class Written(NamedTuple):
    size: int
    digest: str


class Replayed(NamedTuple):
    result: Result
    accesses: Accesses
    looked_up: Paths
    """Each name that it asked about and found, whether it read the file or not."""
    made: dict[str, Written]


class Replayer:
    """Raises UnavailableError if this host allows no views. Any thread may run a step."""

    def __init__(self, project: Project, runtime: Runtime, cancel: Cancel) -> None:
        self.project, self.runtime, self._cancel = project, runtime, cancel
        runtime.prober.only_replays = True
        self.backend, self.stager = runtime.prober.pair("linux-sandbox", "fuse-cached")
        self.placement = Placement(project)
        shown = [(each, each) for each in self.placement.named_in_tmp()]
        given = [pair for pair in runtime.policy.mounts if pair[1] != "/tmp"]
        self.policy = dataclasses.replace(
            runtime.policy, network=False, writable=(), mounts=[*shown, *given]
        )

    def run(
        self, step: Step, hidden: Collection[str], shown: Mapping[str, Node], timeout: float | None
    ) -> Replayed:
        """It finds the project as on disk, without `hidden`, and with the files in `shown`."""
        with self.run_keeping_view(step, hidden, shown, timeout) as (replayed, _):
            return replayed

    @contextlib.contextmanager
    def run_keeping_view(
        self, step: Step, hidden: Collection[str], shown: Mapping[str, Node], timeout: float | None
    ) -> Iterator[tuple[Replayed, View]]:
        """As `run`. Within the block, the view still holds what the step wrote."""
        placement, top = self.placement, self.placement.top
        nodes = {**shown, **dict.fromkeys(hidden, ABSENT)}
        nodes.update({p: Content(data) for p, data in self.project.given_files(step).items()})
        tree = placement.tree_of((path, nodes[path]) for path in outermost(nodes))
        layout = Layout(ViewInputs({BASE: Tree(top or "/"), **tree}), tracing="reads")
        # A build tool makes the directories of a step's outputs.
        above = with_ancestors(os.path.dirname(path) for path in (*step.outputs, *step.own))
        lacking = (p for p in above if self.project.covers(p) and not os.path.lexists(p))
        layout.outputs.directories = sorted(with_ancestors(map(placement.view_path, lacking)))
        layout.exposure = self.backend.exposure(self.policy, top or "/", placement.places)
        spawn = CheckedSpawn(
            ["/bin/sh", "-c", self.project.script(step) or ""], env=placement.env, timeout=timeout
        )
        attempt = Attempt.first(Task(step.id, spawn, layout, top or "/"), self._cancel)
        with _ReplayPipeline(attempt, self).checked() as (view, report):
            accesses = accesses_in(view, report, top)
            made = {
                p: _written(f"{view.written}/{placement.view_path(p)}") for p in accesses.written
            }
            looked_up = frozenset(f"{top}/{each}" for each in report.found or ())
            yield Replayed(attempt.result, accesses, looked_up, made), view


def _written(path: str) -> Written:
    status = os.lstat(path)
    if stat.S_ISLNK(status.st_mode):
        return Written(status.st_size, os.readlink(path))
    if not (stat.S_ISREG(status.st_mode) and status.st_mode & stat.S_IRUSR):
        return Written(status.st_size, "")
    return Written(status.st_size, sha256_at(path)[0])


class _ReplayPipeline(Pipeline):
    def __init__(self, attempt: Attempt, replayer: Replayer) -> None:
        super().__init__(attempt)
        self._replayer = replayer

    def stage(self, held: contextlib.ExitStack) -> View:
        return held.enter_context(self._replayer.stager.view(self.task.layout))

    def execute(self, view: View) -> Exit:
        replayer, task = self._replayer, self.task
        start = replayer.placement.view_path(replayer.project.directory)
        command = replayer.backend.command(
            Invocation(task.spawn.argv, task.spawn.env, view, replayer.policy, task.execroot, start)
        )
        command.local_sockets = False
        return replayer.runtime.run_command(self.attempt, command)

    def deliver(self, collected: Collected) -> None:
        """Nothing lands."""
