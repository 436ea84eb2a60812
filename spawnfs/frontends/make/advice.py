"""What to change for each finding, in a Makefile's terms. `{it}` stands for the file."""

from spawnfs.checking.exemptions import HEADERS, is_a_revision
from spawnfs.checking.graph import Step
from spawnfs.checking.project import Project
from spawnfs.checking.verdict import Finding
from spawnfs.execution.tracing.accesses import Accesses
from spawnfs.frontends.generators.remedies import REMEDIES, Remedy, StepKind, remedy_in
from spawnfs.frontends.make.graph import MakeGraph
from spawnfs.frontends.make.outline import Node

_ADD = "add {it} to the rule's prerequisites"
_BY_HAND = {
    "source": _ADD,
    "source of compile": f"{_ADD}, or compile with -MMD and `-include` the .d files",
    "header": _ADD,
    "output": "make {it} a further target of the rule, with `&:` in place of `:`",
    "revision": "add a phony FORCE to the rule's prerequisites, so that it runs in every build",
    "unused": "remove {it} from the rule's prerequisites, or put {it} after `|`",
}
_AUTOMAKE = {
    **_BY_HAND,
    "source of compile": "add a line to Makefile.am that makes {it} a prerequisite of the object",
    "source of link": "add {it} to the EXTRA_..._DEPENDENCIES of the program or library",
    "header": "add {it} to BUILT_SOURCES",
}
_OBJECTS = (".o", ".lo", ".obj")


def is_cmakes(node: Node) -> bool:
    return node.rule.makefile.endswith(".dir/build.make")


class Adviser:
    def __init__(self, project: Project, graph: MakeGraph, step: Step, accesses: Accesses) -> None:
        self._project, self._graph, self._step, self._accesses = project, graph, step, accesses
        self._node = graph.nodes[step]

    def advise(self, finding: Finding) -> str:
        match finding.kind:
            case "undeclared-input":
                return self._for_a_stale_output(finding.path)
            case "unordered-input":
                return self._for_a_race(finding)
            case "unused-input":
                return self._remedy("unused")
            case "conflicting-output":
                return self._for_a_conflict(finding.path)
        is_new = finding.path in self._accesses.created and finding.path not in self._graph.sources
        if (
            self._project.may_be_a_source(finding.path)
            and not is_new
            and not self._project.is_in_source
        ):
            return "have the recipe write in the build directory, since a source is no output"
        if finding.other:
            return "have each recipe use a name of its own for {it}, and declare that"
        return self._remedy("output")

    def _for_a_stale_output(self, path: str) -> str:
        if is_a_revision(path):
            return self._remedy("revision")
        if self._node.calls and not is_cmakes(self._node):
            return "add a phony FORCE to the rule's prerequisites, so that its sub-make always runs"
        for depfile in (
            each for each in self._graph.depfiles[self._step] if path in each.all_named
        ):
            if not depfile.is_included:
                return "`-include` the depfile that the recipe writes, which names {it}"
            return "have the depfile name this target as the Makefile spells it, with `-MT $@`"
        return self._remedy("source", is_a_header=path.endswith(HEADERS))

    def _for_a_race(self, finding: Finding) -> str:
        graph, path = self._graph, finding.path
        maker = graph.by_id[finding.other]
        is_a_header = path in graph.recorded_inputs(self._step) or path.endswith(HEADERS)
        if is_cmakes(self._node):
            return self._remedy(
                "header" if is_a_header or maker.make is not self._node.make else "source"
            )
        if maker.make is not self._node.make:
            return "have the rule that starts this sub-make depend on the one that builds {it}"
        if path in graph.dirs:
            return "start the recipe with `mkdir -p $(@D)`, or depend on what makes {it}, after `|`"
        if graph.maker(path) is None:
            return f"make {{it}} a target of the rule that writes {{it}}, and {_ADD}"
        return self._remedy("header" if is_a_header and self._step.has_depfile else "source")

    def _for_a_conflict(self, path: str) -> str:
        if path == self._step.name and is_cmakes(self._node):
            return "build {it} in one add_custom_target(), and have the others wait for that target"
        if path == self._step.name:
            return "build {it} before both sub-makes start, or have one wait for the other"
        if path in self._graph.generated:
            return "have one rule make both files, with `&:` in place of `:`"
        return "have each recipe use a name of its own for {it}, or one wait for the other"

    def _remedy(self, remedy: Remedy, *, is_a_header: bool = False) -> str:
        node, kind = self._node, self._kind()
        if is_cmakes(node):
            return remedy_in(REMEDIES["cmake"], remedy, kind)
        if self._graph.texts.is_automakes(node.make):
            return remedy_in(_AUTOMAKE, remedy, kind)
        wants_a_depfile = is_a_header and not self._step.has_depfile
        return remedy_in(_BY_HAND, remedy, kind if wants_a_depfile else "custom")

    def _kind(self) -> StepKind:
        name, recipe = self._step.name, self._node.rule.recipe or ""
        if name.endswith(_OBJECTS):
            return "compile"
        if "cmake_link_script" in recipe or "LINK)" in recipe:
            return "archive" if name.endswith(".a") else "link"
        return "custom"
