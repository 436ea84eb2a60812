"""One run of an edge's command, in a view of the project that hides other edges' outputs."""

import contextlib
import os
from collections.abc import Collection, Iterable, Iterator

from spawnfs.base.cancel import Cancel
from spawnfs.execution.attempt import Attempt
from spawnfs.execution.backends.backend import Invocation
from spawnfs.execution.backends.linux import LinuxSandbox
from spawnfs.execution.command import Exit
from spawnfs.execution.pipeline import Pipeline
from spawnfs.execution.plan import Task
from spawnfs.execution.runtime import Runtime
from spawnfs.execution.spawn import CheckedSpawn
from spawnfs.frontends.ninja import reach
from spawnfs.frontends.ninja.job import Seen
from spawnfs.frontends.ninja.manifest import Edge
from spawnfs.frontends.ninja.project import Project
from spawnfs.frontends.ninja.running import own_umask, run_as_ninja_would
from spawnfs.staging.collect import Collected
from spawnfs.staging.fuse_traced import FuseTracedStager
from spawnfs.staging.layout import InputSet, Layout
from spawnfs.staging.view import View
from spawnfs.vfs.tree import ABSENT, BASE, SHOWN, Content, Dir, Node, Tree


class Run(Seen):
    """Nothing that it did has reached the disk."""

    view: View
    began_ns: int
    """By the clock that stamps files."""


class Sandboxes:
    """What all runs share until the manifest changes."""

    def __init__(self, project: Project, runtime: Runtime, cancel: Cancel) -> None:
        self.project, self.graph = project, project.graph
        self.runtime = runtime
        self.cancel = cancel
        self.backend, self.stager = LinuxSandbox(), FuseTracedStager(runtime.area, runtime.daemon)
        self.backend.check_installed()
        self.stager.probe()
        self.policy = reach.widened(runtime.policy, project)
        self.umask = own_umask()
        self._hidden = InputSet(tree_of(project, ((path, ABSENT) for path in self.graph.generated)))

    @contextlib.contextmanager
    def run(
        self, edge: Edge, shown: Collection[str], *, console: bool = False, again: bool = False
    ) -> Iterator[Run]:
        """Of all outputs, it sees just `shown`. `again` is for once Ninja has finished with it."""
        graph, top = self.graph, self.project.top
        own = {BASE: Tree(top or "/"), **tree_of(self.project, self._nodes(edge, shown, again))}
        layout = Layout([self._hidden], own, self._hidden.tree, guard=False)
        layout = self.backend.placed(layout, self.project.places, self.policy)
        spawn = CheckedSpawn(["/bin/sh", "-c", edge.get("command")], env=self.project.request.env)
        attempt = Attempt.first(Task(edge.outputs[0], spawn, layout, top or "/"), self.cancel)
        pipeline = _InItsView(attempt, self, self.project.view_path(graph.directory), console)
        with pipeline.checked() as (view, report):
            result, missed = attempt.result, [f"{top}/{each}" for each in report.missed or ()]
            yield Run(
                result.exit_code or 0, result.stdout + os.fsencode(result.error or ""),
                {f"{top}/{each}" for each in report.opened or ()},
                {each for each in missed if each[-1] != "/"},
                {each[:-1] for each in missed if each[-1] == "/"}, view, pipeline.began_ns,
            )  # fmt: skip

    def _nodes(self, edge: Edge, shown: Collection[str], again: bool) -> Iterator[tuple[str, Node]]:
        graph = self.graph
        yield from ((path, ABSENT) for path in graph.discovered.copy() if path not in shown)
        yield from ((path, SHOWN) for path in shown if path in graph.generated)
        if again and (rspfile := graph.file(edge, "rspfile")):
            yield rspfile, Content(os.fsencode(edge.get("rspfile_content")))


def tree_of(project: Project, nodes: Iterable[tuple[str, Node]]) -> Dir:
    """None of the paths may lie in another."""
    directories: dict[str, Dir] = {"": {}}

    def directory(view_path: str) -> Dir:
        if view_path not in directories:
            above, _, name = view_path.rpartition("/")
            directory(above)[name] = directories[view_path] = {}
        return directories[view_path]

    for path, node in nodes:
        if project.covers(path):
            above, _, name = project.view_path(path).rpartition("/")
            directory(above)[name] = node
    return directories[""]


class _InItsView(Pipeline):
    def __init__(self, attempt: Attempt, shared: Sandboxes, directory: str, console: bool) -> None:
        super().__init__(attempt)
        self._shared = shared
        self._directory = directory
        self._console = console

    def stage(self, held: contextlib.ExitStack) -> View:
        view = held.enter_context(self._shared.stager.view(self.task.layout))
        self.began_ns = os.lstat(view.written).st_ctime_ns
        return view

    def execute(self, view: View) -> Exit:
        shared, spawn, cancel = self._shared, self.task.spawn, self.attempt.cancel
        command = shared.backend.command(
            Invocation(
                spawn.argv, spawn.env, view, shared.policy, self.task.execroot, self._directory
            )
        )
        return run_as_ninja_would(shared.runtime, command, shared.umask, self._console, cancel)

    def deliver(self, collected: Collected) -> None:
        """Nothing is declared to the pipeline. `landing` takes all that the command did."""
