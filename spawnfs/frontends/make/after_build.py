"""Has a finished build checked, and keeps its records."""

import os
from collections.abc import Callable

from msgspec.structs import replace

from spawnfs.base.home import Home
from spawnfs.checking.check import check
from spawnfs.checking.evidence import BuildOutcome, Evidence
from spawnfs.checking.graph import name_in
from spawnfs.checking.intake import Intake
from spawnfs.checking.project import Globs
from spawnfs.checking.records import RecordFile, StepRecord
from spawnfs.checking.verdict import Unchecked, Verdict
from spawnfs.execution.spawns.options import Options
from spawnfs.execution.tracing.accesses import NONE, Accesses
from spawnfs.execution.tracing.spool import Spool
from spawnfs.frontends.make.memory import Kept, Memory
from spawnfs.frontends.make.outline import Node
from spawnfs.frontends.make.project import MakeProject
from spawnfs.frontends.make.request import MakeRequest, installs, top_of
from spawnfs.frontends.make.runs import Report, start_of

_LOST = (
    "it starts a Make that spawnfs cannot follow, "
    "as under a debugger, as another user or in the background"
)


def verdict_on(
    request: MakeRequest, spool: Spool, options: Options,
    say: Callable[[str], None], *, has_failed: bool, was_interrupted: bool,
) -> Verdict:  # fmt: skip
    report = Report(spool, request.env)
    if not any(rule.was_considered for top in report.tops for rule in top.rules):
        lost = Unchecked(request.directory, f"spawnfs cannot follow {request.make}")
        return Verdict(unchecked=[] if has_failed else [lost])

    stored = RecordFile(Home(), top_of(report.tops[0].directory), say)
    # Another build may have other goals, so a record outlives one that has no use for it.
    records = {
        k: v for k, v in stored.records().items() if os.path.isdir(os.path.dirname(name_in(k)))
    }
    kept = stored.extra(Kept)
    memory = Memory(report, records, kept)
    project = MakeProject(request, memory, has_failed=has_failed)
    graph, named = project.graph, Globs(request.unwatched)
    nodes = [graph.nodes[step] for step in graph.commands]
    left_out = {
        node.step
        for node in nodes
        if any(path in named or (installs(path) and not request.confines) for path in node.paths)
    }
    intake = Intake(project, spool, records, memory.written_now, graph.ruled)
    failed = {node.step for node in nodes if _take_in(node, report, intake, records)}
    for node in nodes:
        _finish(project, node, memory, records)
    for step in left_out:
        records.pop(step.id, None)

    wanted = {n.step for n in nodes if n.rule.was_considered or n.rule.is_intermediate} | failed
    built = BuildOutcome(
        wanted=wanted, failed=failed - left_out, unheard=frozenset(), left_out=left_out,
        was_interrupted=was_interrupted,
    )  # fmt: skip
    try:
        evidence = Evidence(project, records, built, options, say, proves=request.proves)
        return check(evidence, finds_unused=request.finds_unused)
    finally:  # Ctrl-C in a replay is no reason to lose what was heard.
        kept.recipes = {name: each for name, each in kept.recipes.items() if name in records}
        kept.calls = {name: each for name, each in kept.calls.items() if name in records}
        stored.save(records, extra=kept)


def _take_in(node: Node, report: Report, intake: Intake, records: dict[str, StepRecord]) -> bool:
    """Makes a record if the recipe ran, and returns whether it failed."""
    step, rule, lines = node.step, node.rule, report.lines.get(node.rule, [])
    runs = []
    for line in lines:
        own = [intake.accesses(step, heard) for heard in line.heard]
        # What a `$(shell)` lists is part of the recipe's text by now, so no replay could tell.
        runs += [replace(each, listed=NONE) for each in own] if line.is_expansion else own
        runs += [Accesses(is_complete=False)] * (line.lost_a_make or not line.heard)
    if _found_no_program(node, report):
        runs.append(Accesses(missed=frozenset(node.make.not_found)))
    if runs:
        intake.keep(step, runs, start_of(node.make, lines), not rule.has_succeeded)
    if any(line.lost_a_make for line in lines):
        records[step.id].trouble = _LOST
    return bool(runs) and not rule.has_succeeded


def _found_no_program(node: Node, report: Report) -> bool:
    """Make starts a simple line with no shell, and fails the rule itself if there is no program."""
    rule, make = node.rule, node.make
    if not (rule.was_considered and make.not_found) or rule.has_succeeded:
        return False
    earlier = map(make.by_name.get, (*rule.prerequisites, *rule.order_only))
    has_begun = all(each.has_succeeded for each in earlier if each and each.was_considered)
    return has_begun and not any(line.has_failed for line in report.lines.get(rule, ())[-1:])


def _finish(
    project: MakeProject, node: Node, memory: Memory, records: dict[str, StepRecord]
) -> None:
    step = node.step
    if node.rule in memory.report.lines:
        memory.kept.calls.pop(step.id, None)
        if node.calls and not step.always_runs:
            memory.kept.calls[step.id] = node.calls
    # A record leaves out what its depfile names. That matters again if the depfile does not count.
    uncounted = project.in_depfile(step) - project.graph.recorded_inputs(step)
    if uncounted and (record := records.get(step.id)):
        read = record.accesses.read.union(filter(project.covers, uncounted))
        record.accesses = replace(record.accesses, read=read)
