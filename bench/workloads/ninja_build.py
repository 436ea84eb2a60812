"""A Ninja build's own commands as a workload. The real directories are only read.

Inputs come from a copy of the project and outputs land beside that, but each view appears at the
project's real paths, which the commands name.
"""

import collections
import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path

from spawnfs.base.errors import InputError, SpawnfsError
from spawnfs.base.home import Home
from spawnfs.base.paths import AnyPath
from spawnfs.base.python import original_environment
from spawnfs.bench import interrupts, progress
from spawnfs.bench.failures import why_failed
from spawnfs.bench.record import printable
from spawnfs.bench.workloads.case import Case
from spawnfs.daemon.control import stop_daemon
from spawnfs.execution.executor import Executor
from spawnfs.execution.options import Options
from spawnfs.execution.result import Result
from spawnfs.execution.spawn import Batch, Inputs, Spawn
from spawnfs.frontends.ninja import reach
from spawnfs.frontends.ninja.findings import is_scaffolding
from spawnfs.frontends.ninja.graph import as_one
from spawnfs.frontends.ninja.manifest import Edge
from spawnfs.frontends.ninja.project import Project
from spawnfs.frontends.ninja.request import Request, find_ninja
from spawnfs.frontends.ninja.sandbox import tree_of
from spawnfs.staging.seeds import copy_seeds
from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.tree import ABSENT, BASE, Dir, Tree, merge, nest

_SET = "project"


class NinjaBuild:
    def __init__(self, path: str) -> None:
        """Has Ninja check the manifest, and list the commands of its default targets."""
        self._path = path
        directory, name = os.path.split(os.path.abspath(path))
        # A compiler cache would answer for every design but the first.
        env = {**original_environment(), "CCACHE_DISABLE": "1"}
        request = Request(
            ninja=find_ninja(), directory=os.path.realpath(directory), manifest=name, env=env
        )
        if (listed := request.ask("commands")).returncode:
            raise InputError(os.fsdecode(listed.stderr).strip())
        self._project = project = Project(request)
        groups = map(project.graph.edges_of, dict.fromkeys(os.fsdecode(listed.stdout).split("\n")))
        self._groups = [each for each in groups if each and not project.runs_outside(each[0])]
        if not self._groups:
            raise InputError(f"{path} has no commands to measure")
        self._first_of = {edge: group[0] for group in self._groups for edge in group}
        self._claimed: set[AnyPath] = set()
        self._made: dict[Edge, dict[str, str | dict[str, object]]] = {}

    def case(self, place: Path, base: Options) -> Case:
        project, execroot = self._project, place / "out"
        execroot.mkdir(parents=True)
        sets = {_SET: self._copy(place / "in", place.parent)}
        pairs = [*base.sandbox_add_mount_pair, *reach.named_in_tmp(project)]
        case = Case(
            printable(self._path), f"{len(self._groups):,} of Ninja's commands", execroot,
            lambda _: Batch([]), None,
            options={"sandbox_add_mount_pair": pairs}, places=project.places, foreign=True,
        )  # fmt: skip
        options = dataclasses.replace(
            base, execroot=execroot, home=place / "home", audit=True, sandbox_at_execroot=True,
            **case.options,
        )  # fmt: skip
        try:
            with Executor(options, lambda _: None) as executor:
                spawns = self._rehearse(executor, case, sets)
        finally:
            stop_daemon(home=options.home)
        return dataclasses.replace(case, batch=lambda _: Batch(spawns, sets))

    def _copy(self, copy: Path, scratch: Path) -> dict[str, dict[str, object]]:
        """Of the sources and what configuring wrote. Returns them as inputs."""
        project = self._project
        hidden = [*project.graph.generated, *(f"{root}/.git" for root in project.roots)]
        tree = tree_of(project, ((path, ABSENT) for path in hidden))
        for view_path, root in project.places:
            whole: Dir = {BASE: Tree(root)}
            tree = merge(tree, nest(view_path, whole) if view_path else whole)
        copy.mkdir()
        copy_seeds(tree, str(copy), Resolver(frozenset([str(scratch), Home().state])))
        return {".": {"tree": str(copy)}}

    def _rehearse(self, executor: Executor, case: Case, sets: Mapping[str, Inputs]) -> list[Spawn]:
        """Runs each command, to learn what it really makes, and what dyndep files say."""
        graph, spawns = self._project.graph, []
        pending, passed_over = collections.deque(self._groups), 0
        waiting, count = set(self._first_of), progress.counter(len(self._groups))
        while pending:
            group = pending.popleft()
            before = graph.before(as_one(group)).difference(group)
            if not waiting.isdisjoint(before):
                pending.append(group)
                if (passed_over := passed_over + 1) > len(pending):
                    raise InputError(f"{self._path}: dependency cycle at {group[0].outputs[0]!r}")
                continue
            spawn = self._spawn(group, before)
            result = self._try(executor, case, spawn, sets)
            if left := self._left(group[0], result):
                spawn = dataclasses.replace(
                    spawn, optional_outputs=[*spawn.optional_outputs, *left]
                )
                result = self._try(executor, case, spawn, sets)
            count(result)
            self._made[group[0]] = {path: _as_input(case.execroot, path) for path in result.outputs}
            landed = [f"{self._project.top}/{path}" for path in result.outputs]
            graph.take_in(landed, lambda path: f"{case.execroot}/{self._project.view_path(path)}")
            self._claimed.update(spawn.optional_outputs)
            spawns.append(spawn)
            waiting.difference_update(group)
            passed_over = 0
        return spawns

    def _spawn(self, group: list[Edge], before: set[Edge]) -> Spawn:
        project, graph, edge = self._project, self._project.graph, as_one(group)
        makers = {self._first_of[each] for each in before if each in self._first_of}
        inputs = {path: how for maker in makers for path, how in self._made[maker].items()}
        if rspfile := graph.file(edge, "rspfile"):
            inputs[project.view_path(rspfile)] = {"content": edge.get("rspfile_content")}
        outputs = (path for path in graph.outputs(edge) if graph.maker(path) in group)
        return Spawn(
            ["/bin/sh", "-c", edge.get("command")], id=edge.outputs[0], env=project.request.env,
            cwd=project.view_path(graph.directory), input_sets=[_SET], inputs=inputs,
            optional_outputs=[project.view_path(path) for path in outputs],
            after=sorted(maker.outputs[0] for maker in makers),
        )  # fmt: skip

    def _left(self, edge: Edge, result: Result) -> list[str]:
        """What it wrote and did not declare, as a later command may read that."""
        project, left = self._project, result.audit.discarded if result.audit else []
        return [
            each
            for each in left
            if each not in self._claimed
            and (path := f"{project.top}/{each}") != project.graph.file(edge, "depfile")
            and not (
                is_scaffolding(path, edge) or project.graph.maker(path) or "__pycache__/" in path
            )
        ]

    def _try(
        self, executor: Executor, case: Case, spawn: Spawn, sets: Mapping[str, Inputs]
    ) -> Result:
        interrupts.current().check()
        batch = Batch([dataclasses.replace(spawn, after=())], sets)
        result = executor.run(case.plan(batch), interrupts.current())[0].result
        if result.status != "ok":
            raise SpawnfsError(
                f"{self._path}: the command for {result.id!r} fails with only what it declares, "
                f"which `spawnfs ninja` may explain: {why_failed(result)}"
            )
        return result


def _as_input(execroot: Path, path: str) -> str | dict[str, object]:
    return {"symlink": os.readlink(execroot / path)} if (execroot / path).is_symlink() else path
