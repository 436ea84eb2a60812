"""Which edge makes which file, and which edges Ninja runs before which."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from spawnfs.base.paths import ancestors
from spawnfs.frontends.ninja import syntax
from spawnfs.frontends.ninja.manifest import Edge, Manifest


class Graph:
    """A *spelling* is a path as the manifest has it. All other paths are absolute, and have no link
    but in their last name."""

    def __init__(self, directory: str, name: str) -> None:
        self.directory = directory
        self.manifest = Manifest(directory, name)
        self._real_directory = functools.cache(self._resolve)
        edges = self.manifest.edges
        self._by_spelling = {
            spelling: edge for edge in reversed(edges) for spelling in edge.outputs
        }
        self._by_command: dict[int, list[Edge]] = {}
        for edge in edges:
            if not edge.is_phony:
                self._by_command.setdefault(hash(edge.get("command")), []).append(edge)
        self.commands = [edge for each in self._by_command.values() for edge in each]

        self._regenerator = self._by_spelling.get(syntax.canonical(name))
        # Ninja brings the manifest up to date before all else, so every edge comes after these.
        first = self.before(self._regenerator) if self._regenerator else set()
        makers = [edge for edge in self.commands if not (edge in first or self.configures(edge))]
        made = {path: edge for edge in reversed(makers) for path in self.outputs(edge)}
        self.sources = {
            self.path(spelling)
            for spelling in {each for edge in self.commands for each in edge.inputs}
            if (maker := self._by_spelling.get(spelling)) is None or maker.is_phony
        } - made.keys()
        """Or what configuring wrote: the declared inputs that no command makes."""
        holders = {each.rpartition("/")[0] for each in (*made, *self.sources)}
        holders.update(*map(ancestors, holders))
        self.holders = holders
        """The directories with a file of the graph in or below them."""
        self.generated = {path: edge for path, edge in made.items() if path not in holders}
        """The outputs, less those that are directories with other files of the graph in them."""

        self._waiters: dict[Edge, set[Edge]] | None = None
        self.discovered: dict[str, Edge] = {}
        """The outputs that dyndep files have added."""
        self._dyndeps = {self.path(name) for edge in makers if (name := edge.path("dyndep"))}
        self.take_in(self._dyndeps)

    def _resolve(self, spelling: str) -> str:
        return os.path.realpath(os.path.join(self.directory, spelling)).rstrip("/")

    def path(self, spelling: str) -> str:
        above, slash, name = spelling.rpartition("/")
        if name in ("", ".", ".."):
            return self._real_directory(spelling)
        return f"{self._real_directory(above or slash)}/{name}"

    def outputs(self, edge: Edge) -> list[str]:
        return list(dict.fromkeys(map(self.path, edge.outputs)))

    def file(self, edge: Edge, variable: str) -> str | None:
        """Its `depfile` or `rspfile`."""
        spelling = edge.path(variable)
        return self.path(spelling) if spelling else None

    def configures(self, edge: Edge) -> bool:
        return edge is self._regenerator or bool(edge.get("generator"))

    def edges_of(self, command: str) -> list[Edge]:
        """Ninja does not say which edge a command is for, and several may have the same."""
        return self._by_command.get(hash(command), [])

    def maker(self, path: str) -> Edge | None:
        """Of the file, or of a directory that holds it."""
        while path and not (edge := self.generated.get(path) or self.discovered.get(path)):
            path = path.rpartition("/")[0]
        return edge if path else None

    def makers_of(self, spellings: Iterable[str]) -> Iterator[Edge]:
        return filter(None, map(self._by_spelling.get, spellings))

    def before(self, edge: Edge, *, order_only: bool = True) -> set[Edge]:
        """All that it waits for. Without `order_only`, those whose running makes it run too."""
        if order_only:
            return _reached(edge, lambda each: self.makers_of(each.inputs + each.order_only))
        return _reached(edge, lambda each: self.makers_of(each.inputs))

    def after(self, edge: Edge) -> set[Edge]:
        """All that waits for it."""
        if (waiters := self._waiters) is None:
            waiters = {}
            for each in self.manifest.edges:
                for maker in self.makers_of(each.inputs + each.order_only):
                    waiters.setdefault(maker, set()).add(each)
            self._waiters = waiters
        return _reached(edge, lambda each: waiters.get(each, ()))

    def always_runs(self, edge: Edge) -> bool:
        """Whether Ninja finds it out of date whatever has changed, as it does a version stamp."""

        def passing_on(each: Edge) -> Iterator[Edge]:
            return (maker for maker in self.makers_of(each.inputs) if not maker.get("restat"))

        return any(
            not all(map(os.path.exists, self.outputs(each)))
            for each in (edge, *_reached(edge, passing_on))
            if not (each.is_phony and (each.inputs or each.order_only))
        )

    def take_in(self, paths: Iterable[str], kept_at: Callable[[str], str] = str) -> None:
        """Reads any dyndep files among `paths`."""
        for path in self._dyndeps.intersection(paths):
            # One may be missing, stale or cut short until its edge has run. Ninja judges it then.
            with contextlib.suppress(OSError, ValueError, IndexError, KeyError):
                for text, _ in syntax.statements(syntax.read(kept_at(path))):
                    if text.startswith("build "):
                        self._add(syntax.build_line(text.removeprefix("build"), lambda _: ""))

    def _add(self, more: syntax.BuildLine) -> None:
        edge = self._by_spelling[more.outputs[0]]
        line, self._waiters = edge.line, None
        edge.inputs = line.inputs + line.implicit_inputs + more.implicit_inputs
        edge.outputs = line.outputs + line.implicit_outputs + more.implicit_outputs
        for spelling in more.implicit_outputs:
            self._by_spelling[spelling] = self.discovered[self.path(spelling)] = edge


def _reached(start: Edge, neighbours: Callable[[Edge], Iterable[Edge]]) -> set[Edge]:
    found: set[Edge] = set()
    pending = [start]
    while pending:
        new = set(neighbours(pending.pop())) - found
        pending += new
        found |= new
    return found


def as_one(edges: list[Edge]) -> Edge:
    """An edge with the inputs and outputs of all, for a command that may be any of theirs."""
    if len(edges) == 1:
        return edges[0]
    fields = ("outputs", "inputs", "order_only")
    return replace(edges[0], **{f: [p for e in edges for p in getattr(e, f)] for f in fields})
