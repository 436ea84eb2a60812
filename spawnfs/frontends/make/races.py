"""Two races that a Ninja build cannot have."""

import os
from collections.abc import Iterator, Mapping, Set

from spawnfs.checking.graph import Step, grouped
from spawnfs.checking.verdict import Finding
from spawnfs.execution.tracing.accesses import Accesses
from spawnfs.frontends.make.graph import MakeGraph


def built_twice(graph: MakeGraph, runs: Mapping[Step, Accesses]) -> Iterator[Finding]:
    """Two Makes that run at once know nothing of each other, so each builds what both need."""
    for step, other in graph.doubles:
        if step in runs and step.name in runs[step].written:
            ours = set(step.callers())
            parting = [each for each in other.step.callers() if each not in ours] or [other.step]
            yield Finding(
                "conflicting-output", step.id, step.name, graph.nodes[parting[-1]].paths[0]
            )


def before_its_directory(
    graph: MakeGraph, runs: Mapping[Step, Accesses], failed: Set[Step]
) -> Iterator[Finding]:
    """Make, unlike Ninja, makes no directory for an output. Only a step that makes nothing but
    directories counts as a maker: any other may be one of many that make it if it is missing."""
    creators = grouped((path, step) for step, each in runs.items() for path in each.created)
    for step, accesses in runs.items():
        if step.is_utility or "mkdir" in (step.command or "").lower():
            continue
        files = (accesses.written & {step.name}) or ([step.name] if step in failed else [])
        for directory in map(os.path.dirname, files):
            makers = creators.get(directory, [])
            if not makers or any(runs[each].written for each in makers):
                continue
            if any(graph.are_ordered(each, step) for each in makers):
                continue
            # An earlier step may make it too, and have found it there this time.
            earlier = (each.command or "" for each in graph.before(step))
            if not any("mkdir" in each and os.path.basename(directory) in each for each in earlier):
                yield Finding("unordered-input", step.id, directory, makers[0].id)
