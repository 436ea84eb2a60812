"""From a batch to tasks that are ready to run. All bad input is refused here, before any runs."""

import collections
import os
import time
from dataclasses import dataclass, field

from spawnfs.execution.dependencies import Outputs, check_acyclic
from spawnfs.execution.spawn import Batch, Spawn
from spawnfs.execution.spawnfile import checked, spawn_label, within
from spawnfs.staging.layout import InputSet, Layout, arrange, merge_sets
from spawnfs.vfs.errors import InputError, quote
from spawnfs.vfs.manifest import build_tree
from spawnfs.vfs.tree import Dir


@dataclass(eq=False)
class Task:
    """A checked spawn, with its view laid out."""

    id: str
    spawn: Spawn
    layout: Layout
    execroot: str
    """Absolute, and free of links."""
    needs: set[int] = field(default_factory=set)
    """The indexes of the tasks that must finish first."""
    feeds_a_set: bool = False
    """An input set holds its outputs, so sets must be checked again once it has run."""
    map_seconds: float = 0


def plan(batch: Batch, execroot: str | os.PathLike[str]) -> list[Task]:
    root = os.path.realpath(execroot)
    if not os.path.isdir(root):
        raise InputError(f"the execroot {os.fspath(execroot)} is not a directory")
    with within(batch.source):
        labels = [spawn_label(spawn.id, index) for index, spawn in enumerate(batch.spawns)]
        planner = _Planner(batch, root, labels)
        tasks = [planner.task(index, spawn) for index, spawn in enumerate(batch.spawns)]
        for name, count in collections.Counter(task.id for task in tasks).items():
            if count > 1:
                raise InputError(f"{count} spawns have the id {quote(name)}")
        for index in range(len(tasks)):
            planner.connect(index, tasks)
        check_acyclic([task.needs for task in tasks], labels)
    return tasks


class _Planner:
    def __init__(self, batch: Batch, root: str, labels: list[str]) -> None:
        self._root = root
        self._labels = labels
        self._outputs = Outputs(root, labels)
        self._own: list[Dir] = []
        self._sets: dict[str, InputSet] = {}
        self._merged: dict[tuple[str, ...], Dir] = {}
        self._read_by_set: dict[InputSet, tuple[dict[int, str], set[int]]] = {}
        started = time.perf_counter()
        for name, inputs in batch.input_sets.items():
            with within(f"input set {quote(name)}"):
                self._sets[name] = InputSet(build_tree(inputs, root, shared=True))
        self._unbilled = time.perf_counter() - started

    def task(self, index: int, spawn: Spawn) -> Task:
        started = time.perf_counter() - self._unbilled
        self._unbilled = 0
        with within(self._labels[index]):
            spawn = checked(spawn)
            with within("'inputs'"):
                own = build_tree(spawn.inputs, self._root)
            names = tuple(spawn.input_sets)
            for name in names:
                if name not in self._sets:
                    raise InputError(f"'input_sets': there is no input set {quote(name)}")
            sets = [self._sets[name] for name in names]
            if names not in self._merged:
                with within("'input_sets'"):
                    self._merged[names] = merge_sets(sets)
            for output in (*spawn.outputs, *spawn.output_dirs):
                self._outputs.add(index, output)
            layout = arrange(
                own, sets, spawn.outputs, spawn.output_dirs, spawn.writable_dirs,
                merged_sets=self._merged[names],
            )  # fmt: skip
        self._own.append(own)
        name = f"spawn-{index + 1}" if spawn.id is None else spawn.id
        return Task(name, spawn, layout, self._root, map_seconds=time.perf_counter() - started)

    def connect(self, index: int, tasks: list[Task]) -> None:
        started, task = time.perf_counter(), tasks[index]
        readings = [self._outputs.read_by(self._own[index])]
        for each in task.layout.sets:
            if each not in self._read_by_set:
                named, contained = self._read_by_set[each] = self._outputs.read_by(each.tree)
                for maker in (*named, *contained):
                    tasks[maker].feeds_a_set = True
            readings.append(self._read_by_set[each])
        for named, contained in readings:
            if index in named:
                raise InputError(
                    f"dependency cycle: {self._labels[index]} reads its own output {named[index]!r}"
                )
            task.needs.update(named, contained - {index})
        task.map_seconds += time.perf_counter() - started
