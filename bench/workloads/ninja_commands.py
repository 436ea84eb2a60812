"""A Ninja build's own commands as a workload. The real directories are only read.

Inputs come from a copy of the project and outputs land beside that, but each view appears at the
project's real paths, which the commands name.

A command gets all the sources, and the outputs of the edges that it waits for. So a fresh forest
costs more here than for Bazel's actions, which declare few files. ccache is turned off.
"""

import dataclasses
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from spawnfs import Batch, Options, Result, Spawn
from spawnfs.base.errors import InputError, SpawnfsError, printable
from spawnfs.base.home import Home
from spawnfs.base.python import original_environment
from spawnfs.bench import interrupts, progress
from spawnfs.bench.lab.case import Case
from spawnfs.bench.lab.runner import why_failed
from spawnfs.bench.programs import run_program
from spawnfs.bench.scratch import temporary_home
from spawnfs.checking.exemptions import SIDE_FILES
from spawnfs.checking.graph import Step
from spawnfs.checking.placement import Placement
from spawnfs.checking.replay import Replayer
from spawnfs.execution.runtime import Runtime
from spawnfs.frontends.ninja.manifest import Manifest
from spawnfs.frontends.ninja.project import NinjaProject
from spawnfs.frontends.ninja.request import NinjaRequest
from spawnfs.staging.seeds import copy_seeds
from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.tree import ABSENT, BASE, Dir, Node, Symlink, Tree, merge, nest

_SET = "project"


class NinjaCommands:
    def __init__(self, path: str) -> None:
        """Has Ninja check the manifest."""
        self._path = path
        directory, name = os.path.split(os.path.abspath(path))
        self._request = request = NinjaRequest(
            directory=os.path.realpath(directory), manifest=name, env=original_environment()
        )
        asked = [request.ninja, "-C", request.directory, "-f", name, "-t", "commands"]
        if (listed := run_program(*asked, check=False)).returncode:
            raise InputError(listed.stderr.strip())
        self._manifest = Manifest(request.directory, name)
        self._kept: dict[str, str] = {}
        """Where each file that a rehearsed command made is kept."""
        self._made: dict[str | None, list[str]] = {}
        """Those files, by command."""
        self._spawns: dict[str | None, Spawn] = {}
        self._read_the_graph()
        self._placement = Placement(self._project)
        if not self._pending:
            raise InputError(f"{path} has no commands to measure")

    def _read_the_graph(self) -> None:
        """Steps with one command run as one. The last of `_pending` is the next that can run."""
        project = NinjaProject(self._request, self._manifest, lambda p: self._kept.get(p, p))
        graph, wanted = project.graph, project.graph.wanted_for(())
        groups: dict[str | None, list[Step]] = {}
        for step in graph.commands:
            is_inside = all(map(project.covers, step.outputs))
            if step in wanted and is_inside and not project.is_outside_the_build(step):
                groups.setdefault(step.command, []).append(step)
        for step in wanted:
            if step in graph.before(step):
                raise InputError(f"{self._path}: dependency cycle at {step.id!r}")
        left = (group for command, group in groups.items() if command not in self._spawns)
        self._project = project
        self._pending = sorted(left, key=lambda g: max(len(graph.before(s)) for s in g))[::-1]

    def case(self, place: Path, base: Options) -> Case:
        execroot, placement = place / "out", self._placement
        execroot.mkdir(parents=True)
        sets = {_SET: self._copy(place / "in", place.parent)}
        with temporary_home(place) as home:
            options = dataclasses.replace(base, execroot=execroot, home=home)
            with Runtime(options, lambda _: None) as runtime:
                self._rehearse(runtime, place / "rehearsed")
        spawns = list(self._spawns.values())
        pairs = [*base.sandbox_add_mount_pair, *placement.named_in_tmp()]
        return Case(
            printable(self._path), f"{len(spawns):,} of Ninja's commands", execroot,
            lambda _: Batch(spawns, sets), None,
            options={"sandbox_add_mount_pair": pairs}, places=placement.places, from_user=True,
        )  # fmt: skip

    def _copy(self, copy: Path, scratch: Path) -> dict[str, dict[str, object]]:
        """Copies the sources and what configuring wrote, and returns them as inputs."""
        hidden = [*self._outputs(), *(f"{root}/.git" for root in self._project.roots)]
        tree = self._placement.tree_of((path, ABSENT) for path in hidden)
        for view_path, root in self._placement.places:
            whole: Dir = {BASE: Tree(root)}
            tree = merge(tree, nest(view_path, whole) if view_path else whole)
        copy.mkdir()
        copy_seeds(tree, str(copy), Resolver(frozenset([str(scratch), Home().state])))
        return {".": {"tree": str(copy)}}

    def _outputs(self) -> list[str]:
        project = self._project
        outputs = project.graph.generated.items()
        first = project.graph.before(project.graph.regenerator or Step(""))
        return [p for p, step in outputs if not (project.configures(step) or step in first)]

    def _rehearse(self, runtime: Runtime, keep: Path) -> None:
        """Replays each command, to learn what it really makes, and what dyndep files say."""
        count = progress.counter(len(self._pending))
        replayer = Replayer(self._project, runtime, interrupts.current())
        on_disk = set(filter(os.path.lexists, self._outputs()))
        while self._pending:
            interrupts.current().check()
            group = self._pending.pop()
            count(self._replay(replayer, group, on_disk, keep))
            if not self._project.graph.dyndeps.isdisjoint(self._made[group[0].command]):
                self._read_the_graph()
                replayer = Replayer(self._project, runtime, interrupts.current())

    def _replay(
        self, replayer: Replayer, group: Sequence[Step], on_disk: set[str], keep: Path
    ) -> Result:
        step, graph, placement = group[0], self._project.graph, self._placement
        earlier = {each.command for s in group for each in graph.before(s)} & self._made.keys()
        shown = {path: _as_node(self._kept[path]) for each in earlier for path in self._made[each]}
        outputs = [p for each in group for p in each.outputs if graph.generated.get(p) is each]
        hidden = on_disk - shown.keys()
        with replayer.run_keeping_view(step, hidden, shown, None) as (replayed, view):
            if replayed.result.status != "ok":
                raise SpawnfsError(
                    f"{self._path}: the command for {step.id!r} fails with only what it declares, "
                    f"which `spawnfs ninja` may explain: {why_failed(replayed.result)}"
                )
            # A later command may read what this one wrote and did not declare.
            outputs += [
                path
                for path in sorted(replayed.accesses.left - step.own - self._kept.keys())
                if not (path.endswith(SIDE_FILES) or graph.maker(path) or "__pycache__/" in path)
            ]
            self._made[step.command] = []
            for path in outputs:
                if os.path.lexists(written := f"{view.written}/{placement.view_path(path)}"):
                    kept = keep / placement.view_path(path)
                    kept.parent.mkdir(parents=True, exist_ok=True)
                    self._kept[path] = shutil.move(written, str(kept))
                    self._made[step.command].append(path)
        inputs: dict[str, str | dict[str, object]] = {
            placement.view_path(path): {"symlink": node.target}
            if isinstance(node, Symlink)
            else placement.view_path(path)
            for path, node in shown.items()
        }
        for path, data in self._project.given_files(step).items():
            inputs[placement.view_path(path)] = {"content": os.fsdecode(data)}
        self._spawns[step.command] = Spawn(
            ["/bin/sh", "-c", step.command or ""], id=graph.edges[step].outputs[0],
            env=placement.env, cwd=placement.view_path(self._project.directory),
            input_sets=[_SET], inputs=inputs,
            optional_outputs=[placement.view_path(path) for path in dict.fromkeys(outputs)],
            after=sorted(str(self._spawns[each].id) for each in earlier),
        )  # fmt: skip
        return replayed.result


def _as_node(path: str) -> Node:
    return Symlink(os.readlink(path)) if os.path.islink(path) else path
