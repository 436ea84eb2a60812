"""Tells which rules of an outline are the steps of the build, and what each makes."""

import collections
import functools
import os
import re
from collections.abc import Collection, Iterator, Set

from spawnfs.checking.graph import BuildGraph, Step, grouped
from spawnfs.execution.tracing.accesses import NONE
from spawnfs.frontends.generators.generator import text_of
from spawnfs.frontends.make.depfiles import Depfile, Depfiles
from spawnfs.frontends.make.given import came_with_the_sources
from spawnfs.frontends.make.makefiles import Makefiles
from spawnfs.frontends.make.memory import Memory, step_id
from spawnfs.frontends.make.outline import Node, Outline
from spawnfs.frontends.make.rules import Rule
from spawnfs.frontends.make.runs import MakeRun, recipe_of
from spawnfs.staging.disk import status_of

# The recipes with which autotools and CMake bring their own files up to date.
_CONFIGURES = re.compile(r"config\.status|stamp-h|\(AUTOHEADER\)|--check-build-system")
# automake removes the log of each test before it runs them.
_RUNS_A_TEST = re.compile(r"am__check_pre|am__set_TESTS_bases")
# Make starts no process for these.
_DOES_NOTHING = re.compile(r"[\s@+:-]*").fullmatch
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
        self._choose_steps(outline.nodes)
        commands = [node for node in outline.nodes if node.step.command is not None]
        for node in commands:
            node.step.outputs = list(self._outputs(node))
        self._join_makes(commands)
        made = {p for node in commands for p in (*node.step.outputs, *memory.left(node.paths[0]))}
        for node in commands:
            self._add_depfiles(node, made)
        self._find_those_that_always_run(outline.nodes)
        super().__init__(outline.steps)

    def recorded_inputs(self, step: Step) -> Set[str]:
        return self._recorded.get(step, NONE)

    def are_one_command(self, one: Step, other: Step) -> bool:
        return one is other

    def _choose_steps(self, nodes: list[Node]) -> None:
        """A step is a recipe that has run, now or earlier. If none has for a file, the first that a
        clean build would run stands for it."""
        memory, lines, runs = self._memory, self._memory.report.lines, collections.Counter[str]()
        with_recipes = [node for node in nodes if node.rule.recipe and not _configures(node)]
        # A Make that starts again, to read a makefile that it has remade, never gets to its goals.
        with_recipes.sort(key=lambda node: not node.rule.was_considered)
        for node in (each for each in with_recipes if each.rule in lines):
            name = step_id(node.make, node.rule)
            runs[name] += 1
            name += f"\0{runs[name]}" * (runs[name] > 1)
            recipe = recipe_of(node.make, lines[node.rule], not node.rule.has_succeeded)
            memory.kept.recipes[name] = recipe
            node.step.id, node.step.command = name, recipe.text
        for node in with_recipes:
            name = step_id(node.make, node.rule)
            is_a_past_run = not node.rule.is_phony or node.make not in memory.makes
            if name not in runs and is_a_past_run and memory.has_record(name):
                runs[name] = 1
                recipe_then = memory.kept.recipes.get(name)
                node.step.id, node.step.command = name, recipe_then.text if recipe_then else ""

        known = [node for node in nodes if node.step.command is not None]
        taken = {path for node in known for path in node.paths}
        others = [node for node in with_recipes if node.paths[0] not in taken and _may_build(node)]
        existing = {node.paths[0] for node in others if os.path.lexists(node.paths[0])}
        has_built = bool(known or memory.records)
        given = came_with_the_sources(existing, memory.makes[0].directory, has_built)
        for node in others:
            if node.paths[0] not in taken and node.paths[0] not in given:
                taken.update(node.paths)
                node.step.id, node.step.command = step_id(node.make, node.rule), node.rule.recipe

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
            if (
                is_libtools
                or is_declared
                or path in self._byproducts(node.make, node.rule.makefile)
            ):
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
        return are_wanted and _may_build(node) and node.step not in self._order.before(maker.step)

    def _add_depfiles(self, node: Node, made: Set[str]) -> None:
        step, make, rule = node.step, node.make, node.rule
        found = self.depfiles[step] = list(self._depfiles.of(make, rule, made))
        named = {path for each in found if each.is_included for path in each.named}
        named.update(self._depfiles.from_other_steps(make, rule))
        self._recorded[step] = named.union(*map(_with_target, named))
        step.has_depfile = bool(found or named)
        step.inputs = [path for each in dict.fromkeys(step.inputs) for path in _with_target(each)]
        step.own = frozenset(each.path for each in found)

    def _find_those_that_always_run(self, nodes: list[Node]) -> None:
        """Make finds a target out of date if it is missing or phony, or a prerequisite is. That
        passes on through a file only if its recipe writes it anew each time."""
        memory, forcing = self._memory, set[Node]()
        for node in nodes:
            step, rule, target = node.step, node.rule, node.paths[0]
            is_phony = rule.is_phony or bool(_RUNS_A_TEST.search(rule.recipe or ""))
            is_gone = not (is_phony or os.path.exists(target))
            step.is_utility = is_phony or (is_gone and target not in memory.left(target))
            is_missing = step.is_utility or (is_gone and not rule.is_intermediate)
            is_forced = rule.is_unconditional or not forcing.isdisjoint(node.prerequisites)
            step.always_runs = is_missing or is_forced or _stays_out_of_date(node)
            rewrites = target in memory.left(target) and target not in memory.kept.compare_first
            passes_on = is_missing or (
                step.always_runs and (rewrites or is_gone or not rule.recipe)
            )
            if passes_on and rewrites and self.texts.is_forced_once(node.make, rule):
                step.needs, step.order_only = (), [*step.needs, *step.order_only]
            elif passes_on:
                forcing.add(node)
            if rule.recipe is None and not is_missing:
                step.inputs = ()  # An edit to one of them changes nothing, so nothing follows.


def _configures(node: Node) -> bool:
    rule, first = node.rule, node.make.rule_of_its_makefile
    shares_that = (
        first and first.line and (first.makefile, first.line) == (rule.makefile, rule.line)
    )
    return bool(node.leads_to_a_makefile or shares_that or _CONFIGURES.search(rule.recipe or ""))


def _may_build(node: Node) -> bool:
    """Whether its recipe would make a file, if that were missing."""
    rule, default = node.rule, node.make.by_name.get(".DEFAULT")
    if rule.is_phony or _DOES_NOTHING(rule.recipe or "") or _configures(node):
        return False
    is_default = default and default.recipe == rule.recipe and default.line == rule.line
    return not (is_default or node.paths[0] in node.make.opened or os.path.isdir(node.paths[0]))


def _stays_out_of_date(node: Node) -> bool:
    """As when a recipe leaves its target be, or gives it a source's time."""
    if not (node.step.command and node.rule.has_succeeded and (now := status_of(node.paths[0]))):
        return False
    if os.path.islink(node.paths[0]):
        return False
    times = (each.st_mtime_ns for each in map(status_of, node.step.inputs) if each)
    return max(times, default=0) > now.st_mtime_ns


def _with_target(path: str) -> Collection[str]:
    return (path, os.path.realpath(path)) if os.path.islink(path) else (path,)


def _cmakes_byproducts(make: MakeRun, makefile: str) -> Set[str]:
    """CMake's Makefiles name BYPRODUCTS only in the script that cleans their target."""
    folder, name = os.path.split(make.path(makefile))
    if name != "build.make":
        return NONE
    base = folder.rpartition("/CMakeFiles/")[0]
    listed = _CLEANED.findall(text_of(f"{folder}/cmake_clean.cmake"))
    return {make.path(os.path.join(base, each)) for each in listed}
