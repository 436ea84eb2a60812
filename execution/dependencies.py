"""Which spawn reads which other's outputs, found by comparing paths."""

import os
from collections.abc import Iterable, Sequence

from spawnfs.vfs.errors import InputError
from spawnfs.vfs.paths import ancestors
from spawnfs.vfs.tree import Dir, File, Tree, directories

# In a manifest this small, a backing path that is itself a link to an output is noticed too. That
# costs a system call for each input; larger manifests pay one for each directory.
_FOLLOW_LINKS_UP_TO = 2000


class Outputs:
    """The outputs of a batch, by real path, each with the index of the spawn that makes it."""

    def __init__(self, execroot: str, labels: Sequence[str]) -> None:
        self._execroot = execroot.rstrip("/")
        self._labels = labels
        self._real = {"": ""}
        self._maker: dict[str, tuple[int, str]] = {}
        self._below: dict[str, dict[int, str]] = {}

    def add(self, index: int, output: str) -> None:
        above, _, name = f"{self._execroot}/{output}".rpartition("/")
        parent = self._resolve(above)
        path = f"{parent}/{name}"
        if parent != self._execroot and not parent.startswith(self._execroot + "/"):
            raise InputError(f"output {output!r}: a link leads it out of the execroot, to {parent}")
        clash = self._inside(path) or next(iter(self._below.get(path, {}).items()), None)
        if clash is not None:
            how = "is also" if clash[1] == output else f"overlaps {clash[1]!r}, which is"
            raise InputError(f"output {output!r} {how} an output of {self._labels[clash[0]]}")
        self._maker[path] = (index, output)
        for directory in ("", *ancestors(path)):
            self._below.setdefault(directory, {})[index] = output

    def _resolve(self, path: str) -> str:
        """Like realpath, but it remembers, and stops at an output, which will be replaced."""
        real = self._real.get(path)
        if real is None:
            above, _, name = path.rpartition("/")
            parent = self._resolve(above)
            real = parent.rpartition("/")[0] if name == ".." else f"{parent}/{name}".rstrip("/")
            if real not in self._maker and os.path.islink(real):
                real = os.path.realpath(real).rstrip("/")
            self._real[path] = real
        return real

    def _inside(self, path: str) -> tuple[int, str] | None:
        while path:
            if path in self._maker:
                return self._maker[path]
            if path in self._below:
                return None
            path = path.rpartition("/")[0]
        return None

    def read_by(self, tree: Dir) -> tuple[dict[int, str], set[int]]:
        """The spawns whose outputs `tree` names, and those whose outputs lie in its trees."""
        named: dict[int, str] = {}
        contained: set[int] = set()
        for path in self._candidates(tree) if self._maker else ():
            if maker := self._inside(path):
                named[maker[0]] = maker[1]
            contained.update(self._below.get(path, ()))
        return named, contained

    def _candidates(self, tree: Dir) -> Iterable[str]:
        paths: list[str] = []
        for _, entries in directories(tree):
            for node in entries.values():
                if isinstance(node, str):
                    paths.append(node)
                elif isinstance(node, File):
                    paths.append(node.path)
                elif isinstance(node, Tree):
                    yield self._resolve(node.path)
        if len(paths) <= _FOLLOW_LINKS_UP_TO:
            yield from map(self._resolve, paths)
            return
        parents = {above: self._resolve(above) for above in {p.rpartition("/")[0] for p in paths}}
        near = {a: real for a, real in parents.items() if real in self._below or self._inside(real)}
        for path in paths if near else ():
            above, _, name = path.rpartition("/")
            if above in near:
                yield f"{near[above]}/{name}"


def check_acyclic(needs: Sequence[set[int]], labels: Sequence[str]) -> None:
    import graphlib

    try:
        graphlib.TopologicalSorter(dict(enumerate(needs))).prepare()
    except graphlib.CycleError as error:
        names = [labels[index] for index in reversed(error.args[1])]
        shown = names if len(names) <= 12 else [*names[:10], "…", names[-1]]
        raise InputError(f"dependency cycle: {' needs '.join(shown)}") from None
