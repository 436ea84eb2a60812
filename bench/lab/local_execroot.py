"""An execroot for `local` that has each input at its view path, as a build with no sandbox has.

`local` would otherwise make a forest for each spawn that has a renamed or inline input, and the
baseline would pay for a sandbox too.
"""

import dataclasses
import os
from pathlib import Path

from spawnfs import Batch
from spawnfs.base.paths import ancestors, is_within
from spawnfs.bench.lab.input_copy import with_inputs
from spawnfs.execution.planning.plan import plan
from spawnfs.execution.spawns.spawn import Inputs
from spawnfs.staging.disk import below, is_directory
from spawnfs.staging.removal import remove
from spawnfs.staging.seeds import copy_seeds
from spawnfs.vfs.backing import Resolver
from spawnfs.vfs.manifest import build_tree
from spawnfs.vfs.tree import BASE, Dir, Node, Tree, backing_path, leaves, nest


class LocalExecroot:
    """`batch` already runs in `execroot`, which is a copy."""

    def __init__(self, batch: Batch, execroot: Path) -> None:
        self._root = str(execroot)
        self._outputs = {path for t in plan(batch, execroot) for path in t.layout.outputs.all}
        self._above_outputs = {"", *(above for path in self._outputs for above in ancestors(path))}
        self._placed: dict[str, Node] = {}
        batch = with_inputs(batch, self._lay_out)
        spawns = [dataclasses.replace(s, tools=(), read_only_dirs=()) for s in batch.spawns]
        self._batch = dataclasses.replace(batch, spawns=spawns)
        self._known = {path for path, _ in below(self._root)}
        self._known.update(f"{self._root}/{path}" for path in self._above_outputs)

    def reset(self) -> Batch:
        """Removes the files that the commands left, as a sandbox would, and returns the batch."""
        for path in [path for path, _ in below(self._root) if path not in self._known]:
            remove(path)
        return self._batch

    def _lay_out(self, inputs: Inputs) -> Inputs:
        if not isinstance(inputs, dict):
            return inputs
        kept = {}
        for spelled, source in inputs.items():
            ((path, node),) = leaves(build_tree({spelled: source}, self._root))
            if not self._place(path, node):
                kept[spelled] = source
        return kept

    def _place(self, path: str, node: Node) -> bool:
        """Whether the input is now at its view path, and no spawn has to wait for it."""
        source, place = backing_path(node), f"{self._root}/{path}".rstrip("/")
        if source == place or self._is_output(path):
            return False
        made = source is not None and is_within(source, self._root)
        made = made and self._meets_an_output(str(source)[len(self._root) + 1 :])
        if path not in self._placed and self._is_free(path):
            self._placed[path] = node
            os.makedirs(os.path.dirname(place), exist_ok=True)
            if not made:
                copy_seeds(_at(path, node), self._root, Resolver())
            elif path not in self._above_outputs:
                os.symlink(os.path.relpath(str(source), os.path.dirname(place)), place)
        return not made and self._placed.get(path) == node

    def _is_output(self, path: str) -> bool:
        return not self._outputs.isdisjoint([*ancestors(path), path])

    def _meets_an_output(self, path: str) -> bool:
        return path in self._above_outputs or self._is_output(path)

    def _is_free(self, path: str) -> bool:
        if not path:
            return not os.listdir(self._root)
        parents = filter(os.path.lexists, (f"{self._root}/{each}" for each in ancestors(path)))
        takes_more = all(is_directory(each) and os.access(each, os.W_OK) for each in parents)
        return takes_more and not os.path.lexists(f"{self._root}/{path}")


def _at(path: str, node: Node) -> Dir:
    if isinstance(node, Tree):
        return nest(path, {BASE: node}) if path else {BASE: node}
    return nest(path, node)
