"""Answers the check's questions about a build directory of Ninja's."""

import functools
import os
import re
from collections.abc import Callable, Set
from typing import TYPE_CHECKING

from spawnfs.checking.graph import Step
from spawnfs.checking.project import Globs, Project
from spawnfs.checking.verdict import Finding, Location
from spawnfs.execution.tracing.accesses import Accesses
from spawnfs.frontends.ninja import logs
from spawnfs.frontends.ninja.advice import Adviser, wants_a_depfile
from spawnfs.frontends.ninja.graph import NinjaGraph
from spawnfs.frontends.ninja.manifest import Manifest
from spawnfs.frontends.ninja.request import NinjaRequest
from spawnfs.frontends.watched.roots import find_roots, holds_sources, top_of_sources
from spawnfs.staging.disk import status_of

if TYPE_CHECKING:
    from spawnfs.frontends.ninja.places import EdgePlaces

# The rules that go by an edge's text. A command with `$out` is taken to make a file.
_USES_OUT = re.compile(r"\$\{?out\b")
# CMake's and Meson's rules for C and C++, and gcc's flags for a depfile with and without /usr's.
_C_COMPILE = re.compile(r"(C|CXX)_COMPILER__|(c|cpp)_COMPILER")
_ALL_HEADERS, _NO_SYSTEM_HEADERS = " -MD ", "-MM"


class NinjaProject(Project):
    graph: NinjaGraph

    def __init__(
        self, request: NinjaRequest, manifest: Manifest, kept_at: Callable[[str], str] = str
    ) -> None:
        build, self.generator = request.directory, request.generator
        graph = NinjaGraph(build, manifest, request.manifest, kept_at)
        roots = find_roots(graph, build, self.generator.source, request.source_dirs)
        super().__init__(
            graph, build, roots, env=request.env, private=request.private,
            is_in_source=holds_sources(graph, build, roots, self.generator.source),
            ignored=Globs(request.ignored), toolchain=self.generator.toolchain(),
            source_dir=top_of_sources(roots, self.generator.source or build, graph.sources),
        )  # fmt: skip

    def is_bookkeeping(self, path: str) -> bool:
        is_ninjas = path in self.graph.manifest.files or path in self.graph.dyndeps
        return is_ninjas or self.generator.keeps(path) or self.is_private(path)

    def is_opaque(self, step: Step, accesses: Accesses) -> bool:
        is_a_compile = step.has_depfile and "_COMPILER_" in self.graph.edges[step].line.rule
        if self.generator.name != "cmake" or is_a_compile:
            return False
        return step in self._other_builds or self.generator.runs_its_own_tool(accesses.read)

    @functools.cached_property
    def _other_builds(self) -> set[Step]:
        """The steps of each ExternalProject. CMake ends one with an edge that needs them all."""
        ends = (s for s in self.graph.commands if s.id.endswith("-complete") and len(s.needs) > 3)
        return {step for end in ends if "/CMakeFiles/" in end.id for step in (end, *end.needs)}

    def configures(self, step: Step) -> bool:
        return step is self.graph.regenerator or bool(self.graph.edges[step].get("generator"))

    def is_outside_the_build(self, step: Step) -> bool:
        """Whether it is never watched. True for configuring, and for a command that takes the
        terminal and shows no sign of making a file, such as `install` or `test`."""
        edge = self.graph.edges[step]
        if self.configures(step):
            return True
        return (
            edge.get("pool") == "console"
            and not any(map(os.path.lexists, step.outputs))
            and not _USES_OUT.search(edge.rule.get("command", ""))
            and all(each.command is None for each in self.graph.after(step))
            and not (self.graph.manifest.defaults and step in self.graph.wanted_for(()))
        )

    def lists_all_headers(self, step: Step) -> bool:
        is_c, command = _C_COMPILE.match(self.graph.edges[step].line.rule), step.command or ""
        return bool(is_c) and _ALL_HEADERS in command and _NO_SYSTEM_HEADERS not in command

    def in_depfile(self, step: Step) -> Set[str]:
        return set().union(*map(self.graph.with_target, self.graph.depfile_spellings(step)))

    def configured_ns(self) -> int:
        return max(os.stat(path).st_mtime_ns for path in self.graph.manifest.files)

    @functools.cached_property
    def _log(self) -> dict[str, logs.LogEntry]:
        return logs.read_log(self.graph.log_path)

    def _entry(self, step: Step) -> logs.LogEntry | None:
        return self._log.get(self.graph.edges[step].outputs[0])

    def last_run(self, step: Step) -> str | None:
        entry = self._entry(step)
        return entry and _name(entry, entry.mtime)

    def names_of_last_run(self, step: Step) -> list[str]:
        """Generators run `ninja -t restat`, which logs each output's time in place of the run's."""
        if (entry := self._entry(step)) is None:
            return []
        now = status_of(os.path.realpath(step.id) if os.path.islink(step.id) else step.id)
        return [_name(entry, t) for t in {entry.mtime, str(now.st_mtime_ns if now else 0)}]

    def seconds(self, step: Step) -> float:
        entry = self._entry(step)
        times = (entry.start_ms, entry.end_ms) if entry else ("", "")
        return (int(times[1]) - int(times[0])) / 1000 if all(map(str.isdecimal, times)) else 0

    def given_files(self, step: Step) -> dict[str, bytes]:
        edge = self.graph.edges[step]
        rspfile = edge.path("rspfile")
        return (
            {self.graph.path(rspfile): os.fsencode(edge.get("rspfile_content"))} if rspfile else {}
        )

    @functools.cached_property
    def _places(self) -> "EdgePlaces":
        from spawnfs.frontends.ninja.places import EdgePlaces

        return EdgePlaces(self.graph, self.generator)

    def locate(self, step: Step, path: str = "") -> Location:
        """`path` is the file of a finding. It tells a POST_BUILD command from its link."""
        return self._places.location(step, path)

    def cause(self, finding: Finding, step: Step) -> Location:
        edge = self.graph.edges[step]
        if self.generator.name == "none" and wants_a_depfile(finding, step, edge):
            return edge.rule.place
        return self._places.cause(step, finding.path)

    def advise(self, finding: Finding, step: Step, accesses: Accesses) -> str:
        return Adviser(self, self.graph, self.generator).advise(finding, step, accesses)


def _name(entry: logs.LogEntry, mtime: str) -> str:
    return f"{entry.start_ms} {entry.end_ms} {mtime} {entry.command_hash}"
