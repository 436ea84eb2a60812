"""From the evidence about a finished build to a verdict."""

from msgspec.structs import replace

from spawnfs.checking.evidence import Evidence
from spawnfs.checking.graph import Step, name_in
from spawnfs.checking.judge import judge
from spawnfs.checking.unused import unused_inputs
from spawnfs.checking.verdict import Finding, Unchecked, Verdict


def check(evidence: Evidence, *, finds_unused: bool = False) -> Verdict:
    project, by_id = evidence.project, evidence.by_id
    with evidence.sandboxes:
        evidence.settle_listings(evidence.settle_unheard())
        findings = _findings(evidence)
        if evidence.settle_failures(findings) | evidence.settle_copies(findings):
            findings = _findings(evidence)
        if finds_unused:
            findings.update(unused_inputs(evidence))
    reasons = {step: why for step in evidence.steps if (why := _why_unchecked(evidence, step))}

    def advised(each: Finding) -> Finding:
        step = by_id[each.output]
        each = replace(each, advice=project.advise(each, step, evidence.known[step].accesses))
        return replace(
            each, output=step.name, other=name_in(each.other),
            location=project.locate(step, each.path), cause=project.cause(each, step),
        )  # fmt: skip

    told = sorted({advised(each) for each in findings if each.output in by_id})
    named = {name for each in told for name in (each.output, each.other)}
    passed = {step.name for step in evidence.steps}
    passed.difference_update(step.name for step in (*reasons, *evidence.built.failed))
    others = [step.name for step in project.graph.commands if step.name not in passed]
    return Verdict(
        told,
        sorted(Unchecked(step.name, why) for step, why in reasons.items()),
        len(evidence.steps) - len(reasons),
        sorted({step.name for step in evidence.built.left_out if not project.configures(step)}),
        {s.name: s.command or "" for s in reversed(project.graph.commands) if s.name in named},
        project.directory,
        project.source_dir,
        is_in_source=project.is_in_source,
        checked_outputs=sorted(passed),
        other_outputs=others if project.shows_all_steps else None,
    )


def _findings(evidence: Evidence) -> set[Finding]:
    """A file that a replay has shown a step to need counts as one that it tried to open."""
    runs = {
        step: replace(each.accesses, missed=each.accesses.missed | each.needs)
        if each.needs
        else each.accesses
        for step, each in evidence.known.items()
    }
    return judge(evidence.project, runs, evidence.built.failed, evidence.tool_dirs)


def _why_unchecked(evidence: Evidence, step: Step) -> str:
    record, obstacle = evidence.known.get(step), evidence.obstacles.get(step)
    if step in evidence.built.failed:
        return ""
    if record is None and obstacle:
        return f"it ran with no listener, and {obstacle}"
    if record is None:
        remedy = "build it again" + ", or use --prove" * bool(evidence.project.script(step))
        if step.id in evidence.records and not evidence.records[step.id].runs:
            return f"it failed when spawnfs last saw it; {remedy}"
        return f"it last ran without spawnfs; {remedy}"
    if not record.accesses.is_complete:
        unheard = "the listener could not hear all of it"
        return f"{unheard}, and {obstacle}" if obstacle else record.trouble or unheard
    why = obstacle or record.trouble
    if why and evidence.proves:
        return why
    if why and (output := evidence.suspects.unawaited(step, record.accesses)):
        holds = f"it lists a directory that holds {output}"
        return f"{holds}, which it does not wait for, and {why}"
    return ""
