"""Which spawn reads which other's outputs, found by following paths.

4,000 spawns that each read the outputs of 4,000 others would make 16 million dependencies. So the
makers of one input set, or of all that lies in one directory, are gathered in a `Join`, and each
reader needs just that.
"""

import collections
import functools
from collections.abc import Callable, Container, Iterable, Sequence
from typing import TypeAlias

from msgspec import Struct, field
from msgspec.structs import astuple

from spawnfs.base.errors import InputError
from spawnfs.base.paths import ancestors, is_within
from spawnfs.execution.planning.links import End, LinkFollower
from spawnfs.vfs.tree import Dir, backing_paths

_FEW = 2000
Need: TypeAlias = "int | Join"
"""A spawn, by its index, or several."""
LateNeeds: TypeAlias = Callable[[Container[Need]], set[Need]]
"""What else to wait for, given what is done. Output `a` may turn out to link to output `b`."""


class Join(Struct, eq=False):
    """Done once all that it needs is."""

    needs: set[Need] = field(default_factory=set)
    late_needs: LateNeeds | None = None


class Reading(Struct):
    """The outputs that some inputs lead to or through, as `gen/a.h` does through `gen`."""

    needs: set[Need] = field(default_factory=set)
    named: dict[int, set[str]] = field(default_factory=dict)
    """By maker, the outputs that a path leads to or through, as against those inside a tree."""
    unfinished: list[str] = field(default_factory=list)
    """The paths that can be followed further only once those outputs exist."""


class Outputs:
    """The outputs of a batch, by real path. Add all of them before asking who reads them."""

    def __init__(self, execroot: str, labels: Sequence[str]) -> None:
        self._execroot = execroot.rstrip("/")
        self._labels = labels
        self._maker: dict[str, tuple[int, str]] = {}
        self._paths_of: dict[int, list[str]] = collections.defaultdict(list)
        self._holders: dict[str, Join] = {}
        """For each directory above an output, all that is made in it."""
        self._first_in: dict[str, tuple[int, str]] = {}
        self._opened_by: dict[Join, int] = {}
        self._output_links = LinkFollower(self._maker.__contains__)
        self._links = LinkFollower(self._maker.__contains__)

    def add(self, index: int, output: str) -> None:
        above, _, name = f"{self._execroot}/{output}".rpartition("/")
        known = len(self._output_links.passed)
        end = self._output_links.follow(above)
        parent, path = end.path, f"{end.path}/{name}"
        if not is_within(f"{parent}/", self._execroot):
            raise InputError(f"output {output!r}: a link leads it out of the execroot, to {parent}")
        clash = self._maker.get(path if end.rest is None else parent) or self._first_in.get(path)
        if clash is not None:
            how = "is also" if clash[1] == output else f"overlaps {clash[1]!r}, which is"
            raise InputError(f"output {output!r} {how} an output of {self._labels[clash[0]]}")
        self._maker[path] = (index, output)
        self._paths_of[index].append(path)
        # A link on the way must stay as well, so no later output may replace it.
        for link in self._output_links.passed[known:]:
            for each in (*ancestors(link), link):
                self._first_in.setdefault(each, (index, output))
        need: Need = index
        for directory in (*reversed(ancestors(path)), ""):
            self._first_in.setdefault(directory, (index, output))
            is_new = directory not in self._holders
            self._holders.setdefault(directory, Join()).needs.add(need)
            if not is_new:
                break
            need = self._holders[directory]

    def paths_of(self, index: int) -> Sequence[str]:
        return self._paths_of[index]

    def is_output(self, path: str, index: int, output: str) -> bool:
        """Whether a backing path leads to just that output."""
        end = self._links.follow(path)
        return end.rest == "" and self._maker[end.path] == (index, output)

    def read_by(self, tree: Dir) -> Reading:
        paths = backing_paths(tree) if self._maker else []
        # A lone spawn has no order to find. Its links could only show that it reads its own output.
        thorough = len(self._labels) > 1 or len(paths) <= _FEW
        return self._read(self._links.follow_many(paths, self._holders, find_links=thorough))

    def _read(self, ends: Iterable[End]) -> Reading:
        reading = Reading()
        for real, rest in map(astuple, ends):
            if rest is not None:
                maker, output = self._maker[real]
                reading.needs.add(maker)
                reading.named.setdefault(maker, set()).add(output)
                reading.unfinished.append(real + rest)
            elif real in self._holders:
                reading.needs.add(self._holders[real])
        return reading

    def late_needs(self, unfinished: list[str], reader: int | None = None) -> LateNeeds | None:
        return functools.partial(self._late_needs, unfinished, reader) if unfinished else None

    def _late_needs(self, paths: list[str], reader: int | None, done: Container[Need]) -> set[Need]:
        links = LinkFollower(lambda path: path in self._maker and self._maker[path][0] not in done)
        reading = self._read(links.follow_many(paths, self._holders))
        paths[:] = reading.unfinished
        return reading.needs if reader is None else self.without(reading.needs, reader)

    def includes(self, join: Join, index: int) -> bool:
        """Whether that spawn is among those that `join` waits for."""
        return not join.needs.isdisjoint(self._around(index))

    def _around(self, index: int) -> set[Need]:
        above = {each for path in self._paths_of[index] for each in ("", *ancestors(path))}
        return {index, *(self._holders[each] for each in above)}

    def without(self, needs: Iterable[Need], index: int) -> set[Need]:
        """`needs`, less the spawn `index` itself: it may read `.` and write `./a.o`."""
        found: set[Need] = set()
        opened: set[Need] = {index}
        pending = list(needs)
        around = self._around(index) if Join in map(type, pending) else set()
        while pending:
            need = pending.pop()
            if need in opened:
                continue
            if isinstance(need, int) or need.needs.isdisjoint(around):
                found.add(need)
            elif self._opened_by.setdefault(need, index) == index:
                opened.add(need)
                pending += need.needs
            else:
                # That spawn waits for this one already. This closes the cycle at no more cost.
                found.add(self._opened_by[need])
        return set(map(_simplest, found))


def _simplest(need: Need) -> Need:
    while isinstance(need, Join) and len(need.needs) == 1 and need.late_needs is None:
        (need,) = need.needs
    return need


def check_acyclic(needs: Sequence[set[Need]], labels: Sequence[str]) -> None:
    if not any(needs):
        return
    import graphlib

    graph: dict[Need, set[Need]] = dict(enumerate(needs))
    pending = [need for each in needs for need in each if isinstance(need, Join)]
    while pending:
        if (join := pending.pop()) not in graph:
            graph[join] = join.needs
            pending += [need for need in join.needs if isinstance(need, Join)]
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        names = [labels[need] for need in reversed(error.args[1][1:]) if isinstance(need, int)]
        shown = names if len(names) < 12 else [*names[:10], "…"]
        raise InputError(f"dependency cycle: {' needs '.join([*shown, names[0]])}") from None
