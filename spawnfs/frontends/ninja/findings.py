"""Which of a command's reads and writes are faults of the build file.

A false finding costs more than a missed one, so whatever might be in order counts as in order.
"""

import contextlib
import functools
import os
import re
from collections.abc import Iterable, Iterator

from spawnfs.frontends.ninja import syntax
from spawnfs.frontends.ninja.manifest import Edge
from spawnfs.frontends.ninja.project import Project
from spawnfs.frontends.ninja.request import Finding, Kind

_COMPILED_PYTHON = re.compile(r"/__pycache__/([^/.]+)\.[^/]*pyc$")
_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".inl")
_TARGETS_AT_ONCE = 2000


class Findings:
    """Of the edges of one graph. Any thread may report a run."""

    def __init__(self, project: Project) -> None:
        self._graph = graph = project.graph
        self._project = project
        self._real = functools.cache(lambda spelling: os.path.realpath(graph.path(spelling)))
        self._found: dict[str, set[Finding]] = {}
        self._unexplained: dict[str, tuple[Edge, set[str]]] = {}
        self._left_by: dict[str, Edge] = {}

    def _first_output(self, edge: Edge) -> str:
        return self._graph.path(edge.outputs[0])

    def forget(self, edge: Edge) -> None:
        """It runs again, and only that run counts."""
        self._found.pop(self._first_output(edge), None)
        self._unexplained.pop(self._first_output(edge), None)

    def _add(self, kind: Kind, edge: Edge, path: str, maker: Edge | None = None) -> None:
        if not (self._project.is_no_concern(path) or self._project.is_exempt(edge)):
            output = self._first_output(edge)
            finding = Finding(kind, output, path, self._first_output(maker) if maker else "")
            self._found.setdefault(output, set()).add(finding)

    def unordered(self, edge: Edge, paths: Iterable[str]) -> None:
        for path in paths:
            self._add("unordered-input", edge, path, self._graph.maker(path))

    def succeeded(self, edge: Edge, before: set[Edge], opened: set[str], written: set[str]) -> None:
        """Call once its changes have landed, and before Ninja removes its depfile."""
        graph = self._graph
        own = {*graph.outputs(edge), graph.file(edge, "depfile"), graph.file(edge, "rspfile")}
        for path in written - own:
            if graph.maker(path) is None and not is_scaffolding(path, edge):
                self._left_by[path] = edge
                self._add("undeclared-output", edge, path)
        read = {_COMPILED_PYTHON.sub(r"/\1.py", path) for path in opened} - written - own
        for path in read & self._left_by.keys():
            if (maker := self._left_by[path]) not in before and maker is not edge:
                self._add("unordered-input", edge, path, maker)
        read.difference_update(map(graph.path, edge.inputs))
        if read:
            read.difference_update(self._in_depfile(edge))
        if read and self._project.uses_a_compiler_cache and edge.get("deps"):
            # ccache also reads the headers that earlier versions of the same compile included.
            read = {path for path in read if not path.endswith(_HEADERS)}
        if read := {path for path in read if not self._project.is_no_concern(path)}:
            self._unexplained[self._first_output(edge)] = (edge, read)

    def _in_depfile(self, edge: Edge) -> Iterator[str]:
        if depfile := self._graph.file(edge, "depfile"):
            with contextlib.suppress(OSError):
                yield from map(self._real, syntax.depfile_paths(syntax.read(depfile)))

    def all(self) -> set[Finding]:
        """Call once Ninja has ended, when its log has what each compile included."""
        doubtful = []
        for output, (edge, read) in self._unexplained.items():
            read = read - {each.path for each in self._found.get(output, ())}
            causes = {edge, *self._graph.before(edge, order_only=False)}
            if (read := self._without_causes(read, causes)) and not self._graph.always_runs(edge):
                doubtful.append((edge, read, causes))
        logged = self._logged({each for _, _, causes in doubtful for each in causes})
        for edge, read, causes in doubtful:
            for cause in causes:
                read.difference_update(logged.get(cause.outputs[0]) or self._in_depfile(cause))
            for path in read:
                self._add("undeclared-input", edge, path)
        return set().union(*self._found.values())

    def _without_causes(self, read: set[str], causes: set[Edge]) -> set[str]:
        """Less what those edges make or declare, since a change to that reaches the reader."""
        made = (
            path for path in read if (self._graph.maker(path) or self._left_by.get(path)) in causes
        )
        read = read.difference(made)
        for cause in causes if read else ():
            read.difference_update(map(self._real, cause.inputs + cause.outputs))
        return read

    def _logged(self, edges: set[Edge]) -> dict[str, list[str]]:
        """By an output's spelling, the files that Ninja's log says it depends on."""
        targets = [edge.outputs[0] for edge in edges if edge.get("deps")]
        found: dict[str, list[str]] = {}
        for at in range(0, len(targets), _TARGETS_AT_ONCE):
            paths: list[str] = []
            for line in self._project.request.lines("deps", *targets[at : at + _TARGETS_AT_ONCE]):
                if line.startswith("    "):
                    paths.append(self._real(line[4:]))
                else:
                    paths = found[line.rpartition(": #deps")[0]] = []
        return found


def is_scaffolding(path: str, edge: Edge) -> bool:
    """A depfile or response file that Ninja is not told of, such as one that CMake converts."""
    name, command = os.path.basename(path), edge.get("command")
    if name.endswith(".d") and (edge.path("depfile") or " -M" in command):
        return True
    converted = command.partition(" cmake_transform_depfile ")[2]
    return name in (command if name.endswith((".d", ".rsp")) else converted)
