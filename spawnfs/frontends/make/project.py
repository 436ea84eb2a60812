"""Answers the check's questions about a build of Make's."""

import functools
import os
import re
from collections.abc import Iterator, Mapping, Set
from typing import TYPE_CHECKING

from spawnfs.base.paths import is_within
from spawnfs.checking.graph import Step
from spawnfs.checking.project import Globs, Project
from spawnfs.checking.verdict import Finding, Location
from spawnfs.execution.tracing.accesses import NONE, Accesses
from spawnfs.frontends.generators.generator import Generator
from spawnfs.frontends.make import races
from spawnfs.frontends.make.advice import Adviser, is_cmakes
from spawnfs.frontends.make.graph import MakeGraph
from spawnfs.frontends.make.memory import NO_FILE, Memory
from spawnfs.frontends.make.request import MakeRequest, top_of
from spawnfs.frontends.watched.roots import find_roots, holds_sources, top_of_sources

if TYPE_CHECKING:
    from spawnfs.frontends.generators.places import Places

# What `configure` writes or brings along for its own use. No Makefile.am declares these.
_AUTOTOOLS = re.compile(
    r"/(libtool|ltmain\.sh|config\.(status|log|guess|sub)|depcomp|compile|missing|ylwrap|ar-lib"
    r"|install-sh|mkinstalldirs|test-driver|tap-driver\.sh|mdate-sh|py-compile|\.dirstamp)$"
)
_CMAKES = re.compile(r"/CMakeFiles/(Progress(/|$)|.*\.(marks|internal|includecache)$)")
# CMake's own steps around a target's, and those of an ExternalProject.
_CMAKE_STEP = re.compile(
    r"\.dir/(depend|all|rule|clean)$|-stamp/[^/]*$|/CMakeFiles/[^/]*-complete$"
)


class MakeProject(Project):
    graph: MakeGraph

    def __init__(self, request: MakeRequest, memory: Memory, *, has_failed: bool) -> None:
        self._memory, graph = memory, MakeGraph(memory, has_failed=has_failed)
        self._generator = functools.cache(Generator)
        self._places = functools.cache(self._places_in)
        self._place = functools.cache(graph.texts.locate)
        makes = list(dict.fromkeys([*memory.makes, *(node.make for node in graph.nodes.values())]))
        self._makes_files = {path for make in makes for path in make.makefiles}
        # Make may have been started in a subdirectory of CMake's, or on its source directory.
        build = memory.makes[0].directory
        generators = (
            self._generator(make.directory) for make in makes if is_within(build, make.directory)
        )
        self.generator = next((each for each in generators if each.source), self._generator(build))
        stated = self.generator.source or graph.texts.source_dir(memory.makes[0])
        known = {
            top_of(build),
            *(make.directory for make in makes),
            *map(os.path.dirname, self._makes_files),
        }
        self._has_autotools = any(os.path.exists(f"{each}/config.status") for each in known)
        roots = find_roots(graph, build, stated, request.source_dirs, known)
        super().__init__(
            graph, build, roots, holds_sources(graph, build, roots, stated), request.env,
            Globs(request.ignored), toolchain=self.generator.toolchain(),
            source_dir=top_of_sources(roots, stated or build, graph.sources),
            private=request.private, shows_all_steps=False,
            included={path for make in makes for path in make.opened},
        )  # fmt: skip
        self._left_by_steps = {p for step in graph.commands for p in memory.left(step.name)}

    def is_bookkeeping(self, path: str) -> bool:
        return bool(
            path in self._makes_files
            or path in self._memory.kept.written
            or (self._has_autotools and _AUTOTOOLS.search(path))
            or ("/CMakeFiles/" in path and _CMAKES.search(path))
            or self.generator.keeps(path)
            or self.is_private(path)
        )

    def is_opaque(self, step: Step, accesses: Accesses) -> bool:
        node = self.graph.nodes[step]
        if "CMakeFiles/" not in node.rule.makefile:
            return False
        is_around_a_target = bool(_CMAKE_STEP.search(step.name))
        return is_around_a_target or self.generator.runs_its_own_tool(accesses.read)

    def must_declare_outputs(self, step: Step) -> bool:
        """A phony target names no file by its nature, and runs again if one is lost. CMake's custom
        targets are phony too, but have BYPRODUCTS."""
        return not step.is_utility or is_cmakes(self.graph.nodes[step])

    def own_findings(self, runs: Mapping[Step, Accesses], failed: Set[Step]) -> Iterator[Finding]:
        found = (
            *races.built_twice(self.graph, runs),
            *races.before_its_directory(self.graph, runs, failed),
        )
        return (each for each in found if self.covers(each.path) and each.path not in self.ignored)

    def script(self, step: Step) -> str | None:
        """A sub-make's steps are replayed one by one, and so its caller is not."""
        recipe, node = self._memory.kept.recipes.get(step.id), self.graph.nodes[step]
        is_known = node.rule in self._memory.report.lines or self._memory.has_record(step.id)
        return recipe.script if recipe and is_known and not node.calls else None

    def configures(self, step: Step) -> bool:
        return False  # The graph has no step for those rules.

    def lists_all_headers(self, step: Step) -> bool:
        return False

    def in_depfile(self, step: Step) -> Set[str]:
        return NONE.union(*(each.all_named for each in self.graph.depfiles[step]))

    def configured_ns(self) -> int:
        return max(self._memory.makes[0].opened.values(), default=0)

    def last_run(self, step: Step) -> str | None:
        run = self._memory.run_of(step.name)
        if self._memory.has_record(step.id):
            return run
        # Another rule's recipe may have made the file, so that this one never had to run.
        is_anothers = step.id not in self._memory.records and step.name in self._left_by_steps
        return None if run == NO_FILE or is_anothers else run

    def names_of_last_run(self, step: Step) -> list[str]:
        return [self._memory.run_of(step.name)]

    def seconds(self, step: Step) -> float:
        recipe = self._memory.kept.recipes.get(step.id)
        return recipe.seconds if recipe else 0

    def given_files(self, step: Step) -> dict[str, bytes]:
        return {}

    def _places_in(self, build: str) -> "Places":
        from spawnfs.frontends.generators.places import Places

        return Places(self._generator(build))

    def _cmakes_place(self, step: Step, path: str, *, exactly: bool) -> Location | None:
        node = self.graph.nodes[step]
        if not is_cmakes(node):
            return None
        places = self._places(node.make.directory)
        target = os.path.dirname(node.make.path(node.rule.makefile))
        find = places.exact if exactly else places.of
        return find([step.name, *step.outputs], step.command or "", target, path)

    def locate(self, step: Step, path: str = "") -> Location:
        node = self.graph.nodes[step]
        return self._cmakes_place(step, path, exactly=False) or self._place(node.make, node.rule)

    def cause(self, finding: Finding, step: Step) -> Location:
        """All that one of Make's own rules builds has one cause."""
        node = self.graph.nodes[step]
        if not node.rule.makefile and node.make.makefiles:
            return Location(node.make.makefiles[0])
        place = self._cmakes_place(step, finding.path, exactly=True)
        return place or self._place(node.make, node.rule)

    def advise(self, finding: Finding, step: Step, accesses: Accesses) -> str:
        return Adviser(self, self.graph, step, accesses).advise(finding)
