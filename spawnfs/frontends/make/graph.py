"""The graph of a build of Make's: what each step makes, and what it is known to need."""

import functools
import os
import re
from collections.abc import Iterator, Set

from spawnfs.base.paths import with_link_target
from spawnfs.checking.graph import BuildGraph, Step, grouped
from spawnfs.execution.tracing.accesses import NONE
from spawnfs.frontends.generators.generator import text_of
from spawnfs.frontends.make.depfiles import Depfile, Depfiles
from spawnfs.frontends.make.forcing import find_those_that_always_run
from spawnfs.frontends.make.makefiles import Makefiles
from spawnfs.frontends.make.memory import Memory, step_id
from spawnfs.frontends.make.outline import Node, Outline
from spawnfs.frontends.make.rules import Rule
from spawnfs.frontends.make.runs import MakeRun
from spawnfs.frontends.make.steps import choose_steps, may_build

_CLEANED = re.compile(r'^  "(.*)"$', re.MULTILINE)


class MakeGraph(BuildGraph):
    def __init__(self, memory: Memory, *, has_failed: bool) -> None:
        self.texts, self._memory = Makefiles(), memory
        self._depfiles = Depfiles(memory, self.texts)

        def may_matter(make: MakeRun, rule: Rule) -> bool:
            """Whether an earlier build made its file, or this one may have failed without it."""
            is_wanting = has_failed and not os.path.lexists(make.path(rule.targets[0]))
            return is_wanting or step_id(make, rule) in memory.records

        outline = Outline(memory.report.tops, self.texts, self._depfiles.learnt, may_matter)
        self.ruled = outline.ruled
        """The files that have a recipe, whatever the goals."""
        self.nodes = {node.step: node for node in outline.nodes}
        self.depfiles: dict[Step, list[Depfile]] = {}
        self.doubles: list[tuple[Step, Node]] = []
        """Steps whose file another Make has a rule for too, with nothing to order the two."""
        self._recorded: dict[Step, Set[str]] = {}
        self._byproducts = functools.cache(_cmakes_byproducts)
        self._order = BuildGraph(outline.steps)
        self._by_path = grouped(
            (p, n) for n in outline.nodes if not n.rule.is_phony for p in n.paths
        )
        choose_steps(memory, outline.nodes)
        commands = [node for node in outline.nodes if node.step.command is not None]
        for node in commands:
            node.step.outputs = list(self._outputs(node))
        self._join_makes(commands)
        made = {p for node in commands for p in (*node.step.outputs, *memory.left(node.paths[0]))}
        for node in commands:
            self._add_depfiles(node, made)
        find_those_that_always_run(memory, self.texts, outline.nodes)
        super().__init__(outline.steps)

    @functools.cached_property
    def by_id(self) -> dict[str, Node]:
        return {step.id: self.nodes[step] for step in self.commands}

    def recorded_inputs(self, step: Step) -> Set[str]:
        return self._recorded.get(step, NONE)

    def are_one_command(self, one: Step, other: Step) -> bool:
        return one is other

    def _outputs(self, node: Node) -> Iterator[str]:
        memory, target = self._memory, node.paths[0]
        if node.rule.is_phony:
            return
        yield from (p for p in node.paths if p in memory.created or not os.path.isdir(p))
        for path in sorted(memory.left(target) - set(node.paths)):
            # libtool keeps the real files behind `x.lo` and `libx.la` in `.libs`.
            is_libtools = "/.libs/" in path or target == f"{path.removesuffix('.o')}.lo"
            # `parser.h: parser.c` is how a Makefile says that one recipe makes both.
            later = (each.step for each in self._by_path.get(path, ()))
            is_declared = any(node.step in self._order.before(each) for each in later)
            byproducts = self._byproducts(node.make, node.rule.makefile)
            if is_libtools or is_declared or path in byproducts:
                yield path

    def _join_makes(self, commands: list[Node]) -> None:
        """To one Make, a file that another has built is a source or an up-to-date target."""
        makers = {path: n for n in reversed(commands) if not n.calls for path in n.step.outputs}
        links = []
        for path, nodes in self._by_path.items():
            if not (maker := makers.get(path)):
                continue
            for node in (each for each in nodes if each.make is not maker.make and not each.calls):
                if maker.step in self._order.before(node.step):
                    links.append((node.step, maker.step))
                elif self._may_race(node, maker):
                    self.doubles.append((maker.step, node))
                    links += [(node.step, maker.step)] * (node.step.command is None)
        for step, needed in links:
            step.needs = [*step.needs, needed]

    def _may_race(self, node: Node, maker: Node) -> bool:
        are_wanted = node.rule.was_considered and maker.rule.was_considered
        return are_wanted and may_build(node) and node.step not in self._order.before(maker.step)

    def _add_depfiles(self, node: Node, made: Set[str]) -> None:
        step, make, rule = node.step, node.make, node.rule
        found = self.depfiles[step] = list(self._depfiles.of(make, rule, made))
        named = {path for each in found if each.is_included for path in each.named}
        named.update(self._depfiles.from_other_steps(make, rule))
        self._recorded[step] = named.union(*map(with_link_target, named))
        step.has_depfile = bool(found or named)
        step.inputs = [
            path for each in dict.fromkeys(step.inputs) for path in with_link_target(each)
        ]
        step.own = frozenset(each.path for each in found)


def _cmakes_byproducts(make: MakeRun, makefile: str) -> Set[str]:
    """CMake's Makefiles name BYPRODUCTS only in the script that cleans their target."""
    folder, name = os.path.split(make.path(makefile))
    if name != "build.make":
        return NONE
    base = folder.rpartition("/CMakeFiles/")[0]
    listed = _CLEANED.findall(text_of(f"{folder}/cmake_clean.cmake"))
    return {make.path(os.path.join(base, each)) for each in listed}
