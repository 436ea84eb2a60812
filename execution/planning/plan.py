"""From a batch to tasks that are ready to run. All bad input is refused here, before any runs."""

import collections
import math
import os
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct, field

from spawnfs.base.errors import InputError, quote, within
from spawnfs.base.stalls import BackgroundCall, StallTimer
from spawnfs.base.umask import current_umask
from spawnfs.execution.planning import dependencies
from spawnfs.execution.planning.dependencies import Join, LateNeeds, Need, Reading
from spawnfs.execution.spawns.spawn import Batch, CheckedSpawn, Spawn
from spawnfs.execution.spawns.spawn_file import checked, spawn_label
from spawnfs.staging.arrange import arrange, build_set, merge_sets, named_sets
from spawnfs.staging.layout import InputSet, Layout, ViewInputs, without_repeats
from spawnfs.vfs.manifest import build_tree
from spawnfs.vfs.plain_tree import Earlier
from spawnfs.vfs.tree import BASE, Dir, backing_path, without

if TYPE_CHECKING:
    from spawnfs.execution.planning.defined_sets import DefinedSets

_MANY_INPUTS = 500
"""For a spawn with fewer, sharing would cost more than it saves."""


class Task(Struct, eq=False):
    """A checked spawn, with its view laid out."""

    id: str
    spawn: CheckedSpawn
    layout: Layout
    execroot: str
    """Absolute, and free of links."""
    needs: set[Need] = field(default_factory=set)
    """What must succeed first."""
    late_needs: LateNeeds | None = None
    map_seconds: float = 0


def batch_timer(spawns: Iterable[object]) -> StallTimer:
    """For work on behalf of all the spawns: it may wait as long as any of them would."""
    given = (getattr(spawn, "timeout", None) for spawn in spawns)  # They may be unchecked.
    timeouts = [each if isinstance(each, int | float) and each > 0 else math.inf for each in given]
    return StallTimer(max(timeouts, default=None))


def plan(batch: Batch, execroot: str | os.PathLike[str]) -> list[Task]:
    return BackgroundCall(lambda: plan_here(batch, execroot), batch_timer(batch.spawns)).result()


def require_spawn(given: object) -> None:
    if not isinstance(given, Spawn):
        raise InputError(f"{quote(given)} is not a Spawn; `spawnfs.load` reads a spawn file")


def result_id(given: str | None, index: int) -> str:
    return f"spawn-{index + 1}" if given is None else given


def plan_here(
    batch: Batch, execroot: str | os.PathLike[str], defined: "DefinedSets | None" = None
) -> list[Task]:
    """On the calling thread, which a disk may hold up for ever.

    `defined` is for a session's spawn that is about to begin, and takes the place of the batch's
    own sets.
    """
    for spawn in batch.spawns:
        require_spawn(spawn)
    root, spawns = os.path.realpath(execroot), []
    labels = [spawn_label(spawn.id, index) for index, spawn in enumerate(batch.spawns)]
    for label, spawn in zip(labels, batch.spawns, strict=True):
        with within(batch.source), within(label):
            spawns.append(checked(spawn, root))
    if not os.path.isdir(root):
        raise InputError(f"the execroot {os.fspath(execroot)} is not a directory")
    with within(batch.source):
        planner = _Planner(batch, root, labels, defined)
        tasks = [planner.task(index, spawn) for index, spawn in enumerate(spawns)]
        for name, count in collections.Counter(task.id for task in tasks).items():
            if count > 1:
                raise InputError(f"{count} spawns have the id {quote(name)}")
        planner.share_repeats(tasks)
        for index, task in enumerate(tasks):
            planner.connect(index, task)
        _order_by_id(tasks, labels)
        dependencies.check_acyclic([task.needs for task in tasks], labels)
    return tasks


def _order_by_id(tasks: Sequence[Task], labels: Sequence[str]) -> None:
    indexes = {task.id: index for index, task in enumerate(tasks)}
    for label, task in zip(labels, tasks, strict=True):
        for name in task.spawn.after:
            if name not in indexes:
                raise InputError(
                    f"{label}: 'after': no spawn of this batch has the id {quote(name)}"
                )
            task.needs.add(indexes[name])


class _Planner:
    def __init__(
        self, batch: Batch, root: str, labels: list[str], defined: "DefinedSets | None"
    ) -> None:
        self._root = root
        self._umask = current_umask()
        self._labels = labels
        self._outputs = dependencies.Outputs(root, labels)
        self._own: list[Dir] = []
        self._earlier: Earlier | None = {} if len(labels) > 1 else None
        self._defined = defined
        self._sets = defined.by_name if defined else {}
        self._merged = defined.merged if defined else {}
        self._read_by_set: dict[InputSet, tuple[Reading, Join]] = {}
        started = time.perf_counter()
        for name, inputs in batch.input_sets.items():
            self._sets[name] = build_set(name, inputs, root)
        self._unbilled = time.perf_counter() - started

    def task(self, index: int, spawn: CheckedSpawn) -> Task:
        started = time.perf_counter() - self._unbilled
        self._unbilled = 0
        with within(self._labels[index]):
            with within("'inputs'"):
                own = build_tree(spawn.inputs, self._root, earlier=self._earlier)
            names = tuple(spawn.input_sets)
            sets = named_sets(self._sets, names)
            if names not in self._merged:
                with within("'input_sets'"):
                    self._merged[names] = merge_sets(sets)
            for output in (*spawn.files, *spawn.output_dirs):
                self._outputs.add(index, output)
            layout = arrange(
                own, sets, spawn.files, spawn.output_dirs, spawn.writable_dirs,
                spawn.read_only_dirs, cwd=spawn.directory, merged_sets=self._merged[names],
            )  # fmt: skip
        layout.umask, layout.execroot = self._umask, self._root
        self._own.append(own)
        name = result_id(spawn.id, index)
        return Task(name, spawn, layout, self._root, map_seconds=time.perf_counter() - started)

    def share_repeats(self, tasks: Sequence[Task]) -> None:
        sizes = [len(task.spawn.inputs) for task in tasks]
        large = [index for index, size in enumerate(sizes) if size >= _MANY_INPUTS]
        if len(large) > 1:
            from spawnfs.staging.repeats import find_repeats

            started = time.perf_counter()
            repeats = find_repeats([self._own[i] for i in large], sum(sizes[i] for i in large))
            for index in large:
                tasks[index].layout.inputs.repeats = repeats
            tasks[large[0]].map_seconds += time.perf_counter() - started

    def connect(self, index: int, task: Task) -> None:
        started, outputs = time.perf_counter(), self._outputs
        self._find_edits(index, task.layout)
        rest, repeated = without_repeats(self._own[index], task.layout.inputs.repeats)
        own = outputs.read_by(rest)
        readings = [own]
        for each in (*self._sets_to_follow(index, task.layout.inputs), *repeated):
            reading, join = self._reading_of(each)
            readings.append(reading)
            if join.needs:
                own.needs.add(join)
                if outputs.includes(join, index):
                    own.unfinished += reading.unfinished
        for reading in readings:
            if unedited := reading.named.get(index, set()).difference(task.layout.outputs.edited):
                raise InputError(
                    f"dependency cycle: {self._labels[index]} reads its own output "
                    f"{min(unedited)!r}; to edit it in place, make all of it an input at that path"
                )
        task.needs = outputs.without(own.needs, index)
        task.late_needs = outputs.late_needs(own.unfinished, index)
        task.map_seconds += time.perf_counter() - started

    def _sets_to_follow(self, index: int, inputs: ViewInputs) -> Sequence[InputSet]:
        """Those that may lead to an output. A session's watch can rule that out with no walk."""
        if self._defined:
            with within(self._labels[index]):
                made = self._outputs.paths_of(index)
                inputs.batch = self._defined.batch_for(inputs.sets, self._root, made)
        return inputs.sets if inputs.batch is None else ()

    def _reading_of(self, each: InputSet) -> tuple[Reading, Join]:
        if each not in self._read_by_set:
            reading = self._outputs.read_by(each.tree)
            join = Join(reading.needs, self._outputs.late_needs(reading.unfinished.copy()))
            self._read_by_set[each] = (reading, join)
        return self._read_by_set[each]

    def _find_edits(self, index: int, layout: Layout) -> None:
        """The outputs that are their own input."""
        edited = []
        for output in layout.outputs.all if layout.inputs.seeds else ():
            seed = layout.inputs.seed_at(output)
            whole = seed.get(BASE) if isinstance(seed, dict) else seed
            source = None if whole is None else backing_path(whole)
            if source is not None and self._outputs.is_output(source, index, output):
                edited.append(output)
                # The first build has no directory yet.
                if output in layout.outputs.trees and not os.path.lexists(source):
                    layout.inputs.seeds = without(layout.inputs.seeds, output)
        layout.outputs.edited = edited
