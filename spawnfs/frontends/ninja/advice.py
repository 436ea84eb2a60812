"""What to change for each finding, in each generator's terms. `{it}` stands for the file."""

import os
import re

from spawnfs.checking.exemptions import HEADERS, is_a_revision
from spawnfs.checking.graph import Step
from spawnfs.checking.project import Project
from spawnfs.checking.verdict import Finding
from spawnfs.execution.tracing.accesses import Accesses
from spawnfs.frontends.generators.generator import Generator
from spawnfs.frontends.generators.remedies import REMEDIES, Remedy, StepKind, remedy_in
from spawnfs.frontends.ninja.graph import NinjaGraph
from spawnfs.frontends.ninja.manifest import Edge

_BY_HAND = {
    "source": "add {it} to the edge's inputs, after `|`",
    "header": "add {it} to the edge's inputs, after `||`",
    "output": "add {it} to the edge's outputs, after `|`",
    "revision": "run the edge in every build, with an input that is an empty `phony`",
    "unused": "remove {it} from the edge's inputs, or move {it} after `||` if the edge must wait",
}
_DEPFILE = (
    "give the rule a depfile: add `-MD -MF $out.d` to its command, and the lines "
    "`depfile = $out.d` and `deps = gcc`"
)
_C_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".C", ".m", ".mm", ".S")
_RUNS_A_COMPILER = re.compile(r"(^|[\s/-])(cc|gcc|clang|(c|g|clang)\+\+)(-[\d.]+)?\s").search
_USES_IN = re.compile(r"\$\{?in\b").search


def wants_a_depfile(finding: Finding, step: Step, edge: Edge) -> bool:
    """Whether a header is missing from an edge whose rule compiles one source. A rule such as
    `command = $cmd` may run anything, and `-MF` keeps only the last source's headers."""
    return bool(
        finding.kind == "undeclared-input"
        and finding.path.endswith(HEADERS)
        and not step.has_depfile
        and len(edge.line.outputs) == sum(p.endswith(_C_SOURCES) for p in edge.line.inputs) == 1
        and _USES_IN(edge.rule.get("command", ""))
        and _RUNS_A_COMPILER(step.command or "")
    )


class Adviser:
    def __init__(self, project: Project, graph: NinjaGraph, generator: Generator) -> None:
        self._project, self._graph, self._generator = project, graph, generator

    def advise(self, finding: Finding, step: Step, accesses: Accesses) -> str:
        if finding.kind.endswith("-output"):
            return self._for_an_output(finding, step, accesses)
        if finding.kind == "unused-input":
            return self._advice(step, "unused")
        graph, path = self._graph, finding.path
        if self._generator.name == "none" and wants_a_depfile(finding, step, graph.edges[step]):
            return _DEPFILE
        if is_a_revision(path):
            return self._advice(step, "revision")
        if finding.kind == "undeclared-input":
            advice = self._advice(step, "generated" if graph.maker(path) else "source")
            if graph.maker(path) and path in map(graph.path, graph.depfile_spellings(step)):
                return f"{advice}: its depfile has another spelling, which Ninja takes for a source"
            return advice
        if path in graph.dirs:
            return "have the command make the directory itself, as `mkdir -p` does"
        is_listed = path not in accesses.read or path in graph.recorded_inputs(step)
        is_a_header = step.has_depfile and is_listed and self._kind_of(step) == "compile"
        advice = self._advice(step, "header" if is_a_header else "generated")
        if graph.maker(path) is None:
            return f"declare {{it}} as an output of the command that makes {{it}}, and {advice}"
        return advice

    def _for_an_output(self, finding: Finding, step: Step, accesses: Accesses) -> str:
        graph, path = self._graph, finding.path
        if finding.kind == "conflicting-output" and path in graph.generated:
            return "have only the edge that declares {it} write {it}"
        if finding.kind == "conflicting-output":
            return "have each command use a name of its own for {it}, or one wait for the other"
        is_new = path in accesses.created and path not in graph.sources
        if self._project.may_be_a_source(path) and not is_new:
            # Cleaning removes whatever is declared.
            return "have the command write in the build directory, since a source is no output"
        if finding.other:  # Ninja refuses a file that two edges declare.
            return "have each command use a name of its own for {it}, and declare that"
        return self._advice(step, "output")

    def _advice(self, step: Step, remedy: Remedy) -> str:
        return remedy_in(REMEDIES.get(self._generator.name, _BY_HAND), remedy, self._kind_of(step))

    def _kind_of(self, step: Step) -> StepKind:
        rule, generator = self._graph.edges[step].line.rule, self._generator
        if not rule.startswith("CUSTOM_COMMAND"):
            if "_LINKER" not in rule and (step.has_depfile or "_COMPILER" in rule):
                return "compile"
            return "archive" if generator.name == "cmake" and "STATIC" in rule else "link"
        is_a_module = generator.name == "meson" and not generator.is_a_custom_target(
            os.path.realpath(step.id), step.command or ""
        )
        return "module" if is_a_module else "custom"
