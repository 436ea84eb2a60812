"""Which steps Make runs in every build. Those are never stale."""

import os
import re

from spawnfs.frontends.make.makefiles import Makefiles
from spawnfs.frontends.make.memory import Memory
from spawnfs.frontends.make.outline import Node
from spawnfs.staging.disk import status_of

# automake removes the log of each test before it runs them.
_RUNS_A_TEST = re.compile(r"am__check_pre|am__set_TESTS_bases")


def find_those_that_always_run(memory: Memory, texts: Makefiles, nodes: list[Node]) -> None:
    """Make finds a target out of date if it is missing or phony, or a prerequisite is. That
    passes on through a file only if its recipe writes it anew each time."""
    forcing = set[Node]()
    for node in nodes:
        step, rule, target = node.step, node.rule, node.paths[0]
        is_phony = rule.is_phony or bool(_RUNS_A_TEST.search(rule.recipe or ""))
        is_gone = not (is_phony or os.path.exists(target))
        step.is_utility = is_phony or (is_gone and target not in memory.left(target))
        is_missing = step.is_utility or (is_gone and not rule.is_intermediate)
        is_forced = rule.is_unconditional or not forcing.isdisjoint(node.prerequisites)
        step.always_runs = is_missing or is_forced or _stays_out_of_date(node)
        rewrites = target in memory.left(target) and target not in memory.kept.compare_first
        passes_on = is_missing or (step.always_runs and (rewrites or is_gone or not rule.recipe))
        if passes_on and rewrites and texts.is_forced_once(node.make, rule):
            step.needs, step.order_only = (), [*step.needs, *step.order_only]
        elif passes_on:
            forcing.add(node)
        if rule.recipe is None and not is_missing:
            step.inputs = ()  # An edit to one of them changes nothing, so nothing follows.


def _stays_out_of_date(node: Node) -> bool:
    """As when a recipe leaves its target be, or gives it a source's time."""
    if not (node.step.command and node.rule.has_succeeded and (now := status_of(node.paths[0]))):
        return False
    if os.path.islink(node.paths[0]):
        return False
    times = (each.st_mtime_ns for each in map(status_of, node.step.inputs) if each)
    return max(times, default=0) > now.st_mtime_ns
