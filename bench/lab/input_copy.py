"""A copy of a batch's inputs, so that its spawns change nothing that anyone else reads.

A relative link that leaves the execroot from inside a tree dangles in the copy.
"""

import dataclasses
import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

from spawnfs import Batch
from spawnfs.base.errors import InputError
from spawnfs.base.paths import is_within
from spawnfs.bench import interrupts
from spawnfs.execution.planning.plan import plan
from spawnfs.execution.spawns.spawn import Inputs
from spawnfs.staging.seeds import copy_seeds
from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.tree import BASE, Tree

_ON_DISK = {"file", "tree"}


class InputCopy:
    """Copies the inputs that lie in `execroot` to `place`, and any others to `outside` if given."""

    def __init__(self, execroot: Path, place: Path, outside: Path | None = None) -> None:
        self._execroot = os.path.realpath(execroot)
        self._place = place
        self._outside = outside
        self._scratch = str(place.parent)
        self._wanted: dict[str, Path] = {}
        self._copied: set[str] = set()
        place.mkdir(exist_ok=True)

    def of(self, batch: Batch) -> Batch:
        """Copies what it has not yet, and returns the batch to run in the copy."""
        moved = with_inputs(batch, self._move)
        # Sorted, so that a tree comes before the files in it.
        for source in sorted(self._wanted.keys() - self._copied):
            self._copy(source, self._wanted[source])
        self._copied.update(self._wanted)
        for task in plan(moved, self._place):
            for output in task.layout.outputs.all:
                if not (self._place / output).parent.resolve().is_relative_to(self._place):
                    raise InputError(
                        f"{batch.source}: the output {output!r} lies behind a link that leaves the "
                        "execroot, so a benchmark could overwrite the real one"
                    )
        return moved

    def _move(self, inputs: Inputs) -> Inputs:
        if not isinstance(inputs, Mapping):
            paths = [self._backing(each) for each in inputs]
            if not any(map(os.path.isabs, paths)):
                return paths
            inputs = dict(zip(inputs, inputs, strict=True))
        return {
            path: {**source, **{k: self._backing(source[k]) for k in source.keys() & _ON_DISK}}
            if isinstance(source, Mapping)
            else self._backing(source)
            for path, source in inputs.items()
        }

    def _backing(self, source: object) -> str:
        assert isinstance(source, str | bytes)
        path = os.path.join(self._execroot, os.fsdecode(source))
        path = os.path.realpath(path) if ".." in path.split("/") else os.path.normpath(path)
        if is_within(path, self._execroot):
            relative = path[len(self._execroot) :].lstrip("/") or "."
            self._wanted[path] = self._place / relative
            return relative
        if self._outside is None:
            return path
        self._wanted[path] = self._outside / path.lstrip("/")
        return str(self._wanted[path])

    def _copy(self, source: str, place: Path) -> None:
        # What is missing is another spawn's output, or is reported when the spawn runs.
        if not os.path.exists(source) or (place != self._place and place.exists()):
            return
        interrupts.current().check()
        top = self._place if place.is_relative_to(self._place) else self._outside
        assert top is not None
        for part in place.relative_to(top).parts:  # A link in a tree may no longer lead anywhere.
            top.mkdir(exist_ok=True)
            if (top := top / part).is_symlink():
                top.unlink()
        if os.path.isdir(source):
            place.mkdir(exist_ok=True)
            # A tree of the user's may hold the lab's own directory.
            hidden = () if is_within(source, self._scratch) else [self._scratch]
            copy_seeds({BASE: Tree(source)}, str(place), Resolver(frozenset(hidden)))
        elif os.path.isfile(source):
            shutil.copy2(source, place)


def with_inputs(batch: Batch, change: Callable[[Inputs], Inputs]) -> Batch:
    return Batch(
        [dataclasses.replace(spawn, inputs=change(spawn.inputs)) for spawn in batch.spawns],
        {name: change(inputs) for name, inputs in batch.input_sets.items()},
        batch.source,
    )
