"""Which rules of an outline are the steps of the build. Each gets its id and its command."""

import collections
import os
import re

from spawnfs.frontends.make.given import came_with_the_sources
from spawnfs.frontends.make.memory import Memory, step_id
from spawnfs.frontends.make.outline import Node
from spawnfs.frontends.make.runs import recipe_of

# The recipes with which autotools and CMake bring their own files up to date.
_CONFIGURES = re.compile(r"config\.status|\bstamp-h\d*\b|\(AUTOHEADER\)|--check-build-system")
# Make starts no process for these.
_DOES_NOTHING = re.compile(r"[\s@+:-]*").fullmatch


def choose_steps(memory: Memory, nodes: list[Node]) -> None:
    """A step is a recipe that has run, now or earlier. If none has for a file, the first that a
    clean build would run stands for it."""
    lines, runs = memory.report.lines, collections.Counter[str]()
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
    others = [node for node in with_recipes if node.paths[0] not in taken and may_build(node)]
    existing = {node.paths[0] for node in others if os.path.lexists(node.paths[0])}
    has_built = bool(known or memory.records)
    given = came_with_the_sources(existing, memory.makes[0].directory, has_built)
    for node in others:
        if node.paths[0] not in taken and node.paths[0] not in given:
            taken.update(node.paths)
            node.step.id, node.step.command = step_id(node.make, node.rule), node.rule.recipe


def _configures(node: Node) -> bool:
    rule, first = node.rule, node.make.rule_of_its_makefile
    shares_that = (
        first and first.line and (first.makefile, first.line) == (rule.makefile, rule.line)
    )
    return bool(node.leads_to_a_makefile or shares_that or _CONFIGURES.search(rule.recipe or ""))


def may_build(node: Node) -> bool:
    """Whether its recipe would make a file, if that were missing."""
    rule, default = node.rule, node.make.by_name.get(".DEFAULT")
    if rule.is_phony or _DOES_NOTHING(rule.recipe or "") or _configures(node):
        return False
    is_default = default and default.recipe == rule.recipe and default.line == rule.line
    return not (is_default or node.paths[0] in node.make.opened or os.path.isdir(node.paths[0]))
