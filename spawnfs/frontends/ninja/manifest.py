"""Reading build.ninja into edges.

No tool of Ninja's prints an edge's pool, depfile or response file, nor all of its outputs.
"""

import os
from collections import ChainMap

from msgspec import Struct, field

from spawnfs.checking.verdict import Location
from spawnfs.frontends.ninja import syntax
from spawnfs.staging.disk import stamp_of
from spawnfs.vfs.freshness import Stamp, stamp


class Rule(dict[str, str]):
    """Its variables, not yet evaluated."""

    place = Location()


_PHONY = Rule()


class _Scope(Struct):
    """The names of one file and of those that it includes. A `subninja` has a new one."""

    variables: dict[str, str] = field(default_factory=dict)
    rules: ChainMap[str, Rule] = field(default_factory=lambda: ChainMap({"phony": _PHONY}))
    parent: "_Scope | None" = None

    def get(self, name: str) -> str:
        if name in self.variables or self.parent is None:
            return self.variables.get(name, "")
        return self.parent.get(name)


class Edge(Struct, eq=False):
    """Paths are as Ninja spells them, so two spellings of one file are two things."""

    line: syntax.BuildLine
    rule: Rule
    bindings: dict[str, str]
    scope: _Scope
    outputs: list[str]
    inputs: list[str]
    """Those whose change makes it run again. A dyndep file adds to these, and to the outputs."""
    order_only: list[str]
    file: str
    number: int
    """Of the line in `file` on which it starts."""

    @property
    def place(self) -> Location:
        return Location(self.file, self.number)

    @property
    def is_phony(self) -> bool:
        return self.rule is _PHONY

    def get(self, name: str) -> str:
        if name in ("in", "in_newline", "out"):
            paths = self.line.outputs if name == "out" else self.line.inputs
            return ("\n" if name == "in_newline" else " ").join(map(syntax.for_the_shell, paths))
        return self._variable(name, self.get)

    def path(self, name: str) -> str:
        """A variable that names a file, and in which `$in` and `$out` are therefore not quoted."""
        if name in ("in", "out"):
            return " ".join(self.line.outputs if name == "out" else self.line.inputs)
        return self._variable(name, self.path)

    def _variable(self, name: str, lookup: syntax.Lookup) -> str:
        # As in Ninja, a file's variables win over the rule's if the edge has no bindings.
        nearest = self.bindings or self.scope.variables
        if name in nearest:
            return nearest[name]
        if name in self.rule:
            return syntax.evaluate(self.rule[name], lookup)
        return self.scope.get(name)


class Manifest:
    def __init__(self, directory: str, name: str) -> None:
        self._directory = directory
        self.edges: list[Edge] = []
        self.files: dict[str, Stamp] = {}
        self.defaults: list[str] = []
        self.pools = {"console": 1}
        """Each one's depth."""
        self.top = _Scope()
        self._read(name, self.top)

    def is_current(self) -> bool:
        return all(stamp_of(path) == was for path, was in self.files.items())

    def _read(self, name: str, scope: _Scope) -> None:
        path = os.path.realpath(os.path.join(self._directory, name))
        self.files[path] = stamp(os.stat(path))
        for line, bindings, number in syntax.statements(syntax.read(path)):
            keyword = line.partition(" ")[0].partition("$")[0]
            rest = line[len(keyword) :]
            if keyword == "build":
                self.edges.append(_edge(rest, bindings, scope, path, number))
            elif keyword == "rule":
                scope.rules[rest.strip(" $\n")] = rule = Rule(bindings)
                rule.place = Location(path, number)
            elif keyword in ("include", "subninja"):
                inner = (
                    _Scope({}, scope.rules.new_child(), scope) if keyword == "subninja" else scope
                )
                self._read(syntax.evaluate(rest, scope.get).strip(" "), inner)
            elif keyword == "default":
                self.defaults += syntax.paths_in(rest, scope.get)
            elif keyword == "pool":
                self.pools[rest.strip(" $\n")] = int(syntax.evaluate(bindings[-1][1], scope.get))
            else:
                variable, value = syntax.binding(line)
                scope.variables[variable] = syntax.evaluate(value, scope.get)


def _edge(text: str, given: list[tuple[str, str]], scope: _Scope, file: str, number: int) -> Edge:
    bindings = {name: syntax.evaluate(value, scope.get) for name, value in given}
    line = syntax.build_line(text, lambda n: bindings[n] if n in bindings else scope.get(n))
    outputs, inputs = line.outputs + line.implicit_outputs, line.inputs + line.implicit_inputs
    rule = scope.rules[line.rule]
    return Edge(line, rule, bindings, scope, outputs, inputs, line.order_only, file, number)
