"""What to change for each finding, in each generator's terms. `{it}` stands for the file."""

import os
from typing import Literal, TypeAlias

from spawnfs.checking.graph import Step
from spawnfs.checking.project import Project
from spawnfs.checking.verdict import Finding
from spawnfs.execution.tracing.accesses import Accesses
from spawnfs.frontends.ninja.generators import Generator, Name
from spawnfs.frontends.ninja.graph import NinjaGraph

StepKind: TypeAlias = Literal["custom", "compile", "link", "archive", "module"]
Remedy: TypeAlias = Literal["source", "generated", "header", "output", "revision"]
"""What the step must declare. It need only wait for a "header", which its depfile lists."""

_OF_ANY_SOURCE = "add {it} to the OBJECT_DEPENDS property of one of the target's sources"
_POST_BUILD = "add {it} to the BYPRODUCTS of an add_custom_command(TARGET ... POST_BUILD)"
_REWRITE = (
    "write a custom_target() in its place that depends on {it}: a Meson module or generator() "
    "makes this command, and has no argument for that"
)
_GENERATED_SOURCE = "make the source the output of a custom_target() that depends on {it}"
_NOT_IN_MESON = "have the command not leave {it}, or use --ignore: Meson cannot declare {it}"
# By generator and remedy. An entry such as "source of link" is for one kind of step only.
_ADVICE: dict[Name, dict[str, str]] = {
    "cmake": {
        "source": "add {it} to the custom command's DEPENDS",
        "source of compile": "add {it} to the OBJECT_DEPENDS property of the source",
        "source of link": "add {it} to the target's LINK_DEPENDS property",
        "source of archive": _OF_ANY_SOURCE,
        "header": "use add_dependencies() to wait for a target that builds {it}",
        "output": "add {it} to the custom command's BYPRODUCTS",
        "output of compile": "add {it} to the OBJECT_OUTPUTS property of the source, and to the "
        "target's ADDITIONAL_CLEAN_FILES",
        "output of link": _POST_BUILD,
        "output of archive": _POST_BUILD,
        "revision": "run it in every build, from add_custom_target() with BYPRODUCTS",
    },
    "meson": {
        "source": "add {it} to the custom target's depend_files",
        "source of compile": _GENERATED_SOURCE,
        "source of link": "add {it} to the target's link_depends",
        "source of module": _REWRITE,
        "generated": "add the target that makes {it} to the custom target's depends",
        "generated of compile": _GENERATED_SOURCE,
        "generated of link": "add the target that makes {it} to this one's link_depends, or to its "
        "link_with if that is a library",
        "generated of module": _REWRITE,
        "header": "add the target that makes {it} to this one's sources",
        "output": "add {it} to the end of the custom target's output, and change @OUTPUT@ to "
        "@OUTPUT0@ if that was the only one",
        **{f"output of {kind}": _NOT_IN_MESON for kind in ("compile", "link", "module")},
        "revision": "set the custom target's build_always_stale, or use vcs_tag()",
    },
    "gn": {
        "source": "add {it} to the target's inputs",
        "generated": "add {it} to the target's inputs, and what makes {it} to its deps",
        "header": "add the target that makes {it} to this target's deps",
        "output": "add {it} to the target's outputs",
        "revision": "add the repository's logs/HEAD to the target's inputs",
    },
    "ninja": {
        "source": "add {it} to the edge's inputs, after `|`",
        "header": "add {it} to the edge's inputs, after `||`",
        "output": "add {it} to the edge's outputs, after `|`",
        "revision": "run the edge in every build, with an input that is an empty `phony`",
    },
}


class Adviser:
    def __init__(self, project: Project, graph: NinjaGraph, generator: Generator) -> None:
        self._project, self._graph, self._generator = project, graph, generator

    def advise(self, finding: Finding, step: Step, accesses: Accesses) -> str:
        if finding.kind.endswith("-output"):
            return self._for_an_output(finding, step, accesses)
        graph, path = self._graph, finding.path
        if path.endswith("/HEAD") and "/.git/" in path:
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
        table = _ADVICE[self._generator.name]
        remedy = remedy if remedy in table else "source"
        return table.get(f"{remedy} of {self._kind_of(step)}", table[remedy])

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
