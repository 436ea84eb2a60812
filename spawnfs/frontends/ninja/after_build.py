"""Has a finished build checked, and keeps its records and its verdict.

After a build with nothing to do, the last verdict stands, and not even the manifest is read.
"""

import os
from collections.abc import Callable, Iterable

import spawnfs
from spawnfs.base.errors import describe
from spawnfs.base.home import Home
from spawnfs.checking.records import LastVerdict, RecordFile, Situation
from spawnfs.checking.verdict import Unchecked, Verdict
from spawnfs.execution.spawns.options import Options
from spawnfs.execution.tracing.spool import Spool
from spawnfs.frontends.ninja.during_build import UNREADABLE, DuringBuild
from spawnfs.staging.disk import stamp_of


def verdict_on(
    during: DuringBuild, spool: Spool, options: Options, say: Callable[[str], None], *,
    has_failed: bool, was_interrupted: bool, has_no_listener: bool,
) -> Verdict:  # fmt: skip
    request = during.request

    def situation_of(files: Iterable[str]) -> Situation:
        asked = [request.targets, request.source_dirs, request.ignored, request.unwatched]
        key = ascii(
            [spawnfs.__version__, *asked, request.private, request.finds_unused, has_no_listener]
        )
        return Situation(key, {path: stamp_of(path) for path in files})

    manifest = os.path.join(request.directory, request.manifest)
    stored = RecordFile(Home(), manifest, say)
    last, is_due = stored.last, bool(spool or during.asked_about or request.proves)
    if last and not is_due and last.situation == situation_of(last.situation.stamps):
        return last.verdict
    try:
        project = during.read_project()
    except UNREADABLE as error:
        why = f"spawnfs cannot read it: {describe(error)}"
        return Verdict(unchecked=[] if has_failed else [Unchecked(manifest, why)])

    from spawnfs.checking import intake
    from spawnfs.checking.check import check
    from spawnfs.checking.evidence import BuildOutcome, Evidence
    from spawnfs.checking.project import Globs

    graph, unwatched = project.graph, Globs(request.unwatched)
    situation = situation_of([*graph.manifest.files, graph.log_path, graph.deps_path])
    ids = {step.id for step in graph.commands}
    records = {name: each for name, each in stored.records().items() if name in ids}
    failed = intake.update_records(project, spool, records)
    wanted = graph.wanted_for(request.targets) | failed
    asked_about = {step for each in during.asked_about for step in graph.with_command(each)}
    left_out = {
        step
        for step in graph.commands
        if step in wanted
        and (step.id in unwatched or project.is_outside_the_build(step))
        and (step.id in unwatched or not request.confines or project.configures(step))
    }
    built = BuildOutcome(
        wanted=wanted, failed=failed, unheard=wanted if has_no_listener else asked_about,
        left_out=left_out, was_interrupted=was_interrupted,
    )  # fmt: skip
    evidence = Evidence(project, records, built, options, say, proves=request.proves)
    try:
        verdict = check(evidence, finds_unused=request.finds_unused)
    except BaseException:  # Ctrl-C in a replay is no reason to lose what was heard.
        stored.save(records)
        raise
    lasts = not (evidence.obstacles or has_failed or request.proves) and graph.manifest.is_current()
    stored.save(records, LastVerdict(situation, verdict) if lasts else None)
    return verdict
