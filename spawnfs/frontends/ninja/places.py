"""Where a person edits an edge: in the generator's own files, or else in the manifest."""

import bisect
import functools
import re

from spawnfs.checking.graph import Step
from spawnfs.checking.verdict import Location
from spawnfs.frontends.generators.generator import Generator, text_of
from spawnfs.frontends.generators.places import Places
from spawnfs.frontends.ninja.graph import NinjaGraph

# CMake puts this comment, and then a CMakeLists.txt, above each directory's edges.
_SECTION = re.compile(r"# Write statements declared in CMakeLists\.txt:\n# (.*)")


def _sections(path: str) -> list[tuple[int, str]]:
    """The line at which each starts, and its CMakeLists.txt."""
    text, found, counted = text_of(path), [(0, "")], 0
    for each in _SECTION.finditer(text):
        found.append((found[-1][0] + text.count("\n", counted, each.start()), each[1]))
        counted = each.start()
    return found


class EdgePlaces:
    def __init__(self, graph: NinjaGraph, generator: Generator) -> None:
        self._graph, self._generator = graph, generator
        read = graph.edges[graph.regenerator].inputs if graph.regenerator else []
        self._places = Places(generator, read)
        self._sections = functools.cache(_sections)
        self.location, self.cause = functools.cache(self._location), functools.cache(self._cause)

    def _location(self, step: Step, path: str) -> Location:
        place = self._places.of(list(step.outputs), step.command or "", self._owner(step), path)
        return place or self._graph.edges[step].place

    def _cause(self, step: Step, path: str) -> Location:
        """Unrelated steps may have the same vague location, but each has its own `build` line."""
        place = self._places.exact(list(step.outputs), step.command or "", self._owner(step), path)
        return place or self._graph.edges[step].place

    def _owner(self, step: Step) -> str:
        edge = self._graph.edges[step]
        if self._generator.name == "gn":
            return edge.line.rule if edge.line.rule.endswith("__rule") else edge.file
        if self._generator.name != "cmake":
            return ""
        if objects := edge.get("OBJECT_DIR"):
            return self._graph.path(objects)
        sections = self._sections(edge.file)
        return sections[bisect.bisect(sections, (edge.number, "")) - 1][1]
