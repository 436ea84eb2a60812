"""Where a person edits an edge: in the generator's own files, or else in the manifest."""

import functools

from spawnfs.checking.graph import Step
from spawnfs.checking.verdict import Location
from spawnfs.frontends.generators.generator import Generator
from spawnfs.frontends.generators.places import Places
from spawnfs.frontends.ninja.graph import NinjaGraph


class EdgePlaces:
    def __init__(self, graph: NinjaGraph, generator: Generator) -> None:
        self._graph, self._generator = graph, generator
        read = graph.edges[graph.regenerator].inputs if graph.regenerator else []
        self._places = Places(generator, read)
        self.location, self.cause = functools.cache(self._location), functools.cache(self._cause)

    def _location(self, step: Step, path: str) -> Location:
        place = self._places.of(list(step.outputs), step.command or "", self._target(step), path)
        return place or self._graph.edges[step].place

    def _cause(self, step: Step, path: str) -> Location:
        """Unrelated steps may have the same vague location, but each has its own `build` line."""
        place = self._places.exact(list(step.outputs), step.command or "", self._target(step), path)
        return place or self._graph.edges[step].place

    def _target(self, step: Step) -> str:
        edge = self._graph.edges[step]
        if self._generator.name == "gn":
            return edge.line.rule if edge.line.rule.endswith("__rule") else edge.file
        # A library's links, such as libz.so.1, have an edge of their own, which runs POST_BUILD.
        if edge.line.rule.startswith("CMAKE_SYMLINK_") and step.needs:
            edge = self._graph.edges[step.needs[0]]
        objects = edge.get("OBJECT_DIR")
        return objects and self._graph.path(objects)
