"""A user's spawn file as a workload. It runs on a copy, so the real execroot is only read."""

import dataclasses
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from spawnfs.base.errors import InputError
from spawnfs.bench.record import printable
from spawnfs.bench.workloads.case import Case
from spawnfs.execution.plan import plan
from spawnfs.execution.spawn import Batch, Inputs
from spawnfs.execution.spawnfile import load
from spawnfs.staging.seeds import copy_seeds
from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.tree import BASE, Tree


def read(path: str, execroot: str) -> Batch:
    """The file's spawns, checked as `spawnfs run` checks them."""
    batch = load(path)
    tasks = plan(batch, execroot)
    if not tasks:
        raise InputError(f"{path} has no spawns to measure")
    for task in tasks:
        for output in task.layout.edited:
            raise InputError(
                f"{path}: spawn {task.id!r} edits {output!r} in place, so no two samples would do "
                "the same work"
            )
    return batch


def replay(batch: Batch, execroot: str, copy: Path) -> Case:
    mover = _Mover(os.path.realpath(execroot), copy)
    moved = Batch(
        [dataclasses.replace(spawn, inputs=mover.move(spawn.inputs)) for spawn in batch.spawns],
        {name: mover.move(inputs) for name, inputs in batch.input_sets.items()},
        batch.source,
    )
    mover.copy_all()
    for task in plan(moved, copy):
        for output in task.layout.all_outputs:
            if not mover.holds(output):
                raise InputError(
                    f"{batch.source}: the output {output!r} lies behind a link that leaves the "
                    "execroot, so a benchmark could overwrite the real one"
                )
    title = f"{len(batch.spawns):,} spawn{'s' * (len(batch.spawns) != 1)} from a file"
    return Case(printable(batch.source), title, copy, lambda _: moved, None)


class _Mover:
    """Copies the inputs that lie in the execroot. Those outside it are read where they are."""

    def __init__(self, execroot: str, copy: Path) -> None:
        self._execroot = execroot
        self._copy = copy
        self._wanted: set[str] = set()
        self._links: dict[str, str] = {}
        copy.mkdir()

    def move(self, inputs: Inputs) -> Inputs:
        pairs = inputs.items() if isinstance(inputs, Mapping) else zip(inputs, inputs, strict=True)
        moved: dict[object, str | Mapping[str, object]] = {}
        for path, source in pairs:
            if not isinstance(source, Mapping):
                moved[path] = self._backing(source)
                continue
            kinds = source.keys() & {"file", "tree"}
            moved[path] = {**source, **{kind: self._backing(source[kind]) for kind in kinds}}
            if isinstance(target := source.get("symlink"), str):
                self._links[os.fsdecode(path)] = target
        return moved

    def _backing(self, source: object) -> str:
        assert isinstance(source, str | bytes)
        path = os.path.join(self._execroot, os.fsdecode(source))
        if ".." in path.split("/"):
            path = os.path.realpath(path)
        relative = os.path.relpath(path, self._execroot)
        if relative.partition("/")[0] == "..":
            return path
        self._wanted.add(relative)
        return relative

    def holds(self, path: str) -> bool:
        """Whether writing `path` stays inside the copy."""
        return Path(os.path.realpath((self._copy / path).parent)).is_relative_to(self._copy)

    def copy_all(self) -> None:
        # Sorted, so that a tree comes before the files in it.
        for path in sorted(self._wanted, key=lambda path: (path != ".", path)):
            source, place = Path(self._execroot, path), self._copy / path
            # What is missing is another spawn's output, or is reported when the spawn runs.
            if not source.exists() or (path != "." and place.exists()):
                continue
            self._make_room(path)
            if source.is_dir():
                self._copy_tree(source, place)
            elif source.is_file():
                shutil.copy2(source, place)
        # With its declared links in place too, `local` can run in the copy itself.
        for path, target in self._links.items():
            if self.holds(path) and not os.path.lexists(self._copy / path):
                self._make_room(path)
                (self._copy / path).symlink_to(target)

    def _make_room(self, path: str) -> None:
        """Makes the parents of `path`, in place of any link that no longer leads anywhere."""
        place = self._copy
        for part in Path(path).parts:
            place.mkdir(exist_ok=True)
            place /= part
            if place.is_symlink():
                place.unlink()

    def _copy_tree(self, source: Path, place: Path) -> None:
        """What a view would show of it, less the lab's own directory."""
        place.mkdir(exist_ok=True)
        resolver = Resolver(frozenset([str(self._copy.parent)]))
        copy_seeds({BASE: Tree(str(source))}, str(place), resolver)
