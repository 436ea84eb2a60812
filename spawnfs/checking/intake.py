"""Turns what the listener heard into records, which keep only what a judge could need."""

import os
import zlib
from collections.abc import Collection, Container, Iterable, Mapping

from msgspec.structs import replace

from spawnfs.base.paths import Locator, is_within_any
from spawnfs.checking.exemptions import is_git_or_ccache, is_temporary
from spawnfs.checking.graph import Step
from spawnfs.checking.headers import Headers
from spawnfs.checking.project import Project
from spawnfs.checking.records import StepRecord
from spawnfs.execution.tracing.accesses import NONE, Accesses, Paths
from spawnfs.execution.tracing.spool import HeardCommand
from spawnfs.staging.disk import status_of


def update_records(
    project: Project, spool: Iterable[HeardCommand], records: dict[str, StepRecord]
) -> set[Step]:
    """Updates `records`, and returns the steps that failed."""
    graph, locate, failed = project.graph, Locator("/"), set()
    written = {path for heard in spool for path in heard.paths("written")}
    written.update(*(record.accesses.written for record in records.values()))
    made = written | graph.generated.keys()
    names = {"packed-refs", *(path[path.rfind("/") + 1 :] for path in made | graph.dirs)}
    runs: dict[str, list[tuple[HeardCommand, Accesses]]] = {}
    headers = Headers(project, made)
    for heard in spool:
        if steps := graph.with_command(heard.command):
            accesses = heard.accesses(locate, names)
            if heard.lacks_headers:
                accesses = headers.restored(steps[0], accesses, heard)
            accesses = trimmed(project, steps[0], accesses, made)
            runs.setdefault(heard.command, []).append((heard.without_paths(), accesses))
    for command, each in runs.items():
        accesses = _together([accesses for _, accesses in each])
        began_ns = min(heard.began_ns for heard, _ in each)
        has_failed = any(heard.has_failed for heard, _ in each)
        for step in graph.with_command(command):
            record = new_record(project, step, accesses, began_ns, records.get(step.id))
            if has_failed:
                record.runs = []
                failed.add(step)
            elif len(graph.with_command(command)) == 1 and _was_made_unheard(project, step, record):
                record.accesses = replace(record.accesses, is_complete=False)
                record.trouble = "another process wrote its output, as a compiler server does"
            records[step.id] = record
    return failed


def trimmed(
    project: Project, step: Step, accesses: Accesses, made: Container[str] | None
) -> Accesses:
    """`accesses`, without what lies outside the project, and the sources that a depfile names.

    `made` has all that any step writes, if that is known yet.
    """
    covers, graph = project.covers, project.graph

    def inside(paths: Paths) -> Paths:
        return frozenset(filter(covers, paths)) or NONE

    def shared(paths: Paths) -> Paths:
        return frozenset(path for path in paths if covers(path) or is_temporary(path)) or NONE

    read = inside(accesses.read)
    if step.has_depfile and made is not None:
        recorded = graph.recorded_inputs(step)
        read = frozenset(p for p in read if p not in recorded or p in made or graph.maker(p))
    missed = accesses.missed - accesses.written
    return replace(
        accesses,
        read=read.union(filter(is_git_or_ccache, accesses.read)),
        missed=frozenset(
            p for p in missed if (made and p in made and covers(p)) or is_git_or_ccache(p)
        ),
        listed=inside(accesses.listed | (missed & graph.dirs)),
        searched=inside(accesses.searched),
        followed=inside(accesses.followed),
        written=shared(accesses.written),
        removed=shared(accesses.removed),
        created=inside(accesses.created),
        reread=inside(accesses.reread),
    )


def _together(runs: list[Accesses]) -> Accesses:
    if len(runs) == 1:
        return runs[0]
    fields = [name for name in Accesses.__struct_fields__ if name != "is_complete"]
    paths = {name: NONE.union(*(getattr(each, name) for each in runs)) for name in fields}
    return Accesses(is_complete=all(each.is_complete for each in runs), **paths)


def new_record(
    project: Project, step: Step, accesses: Accesses, began_ns: int, earlier: StepRecord | None
) -> StepRecord:
    command = zlib.crc32(os.fsencode(step.command or ""))
    record = StepRecord(project.names_of_last_run(step), command, began_ns, accesses)
    if earlier is not None:
        before = earlier.accesses
        # A step that finds its undeclared output in place may leave it be, as a copy-if-different
        # does. The file is still that step's, unless the step has changed and does not look at it.
        left = {p for p in before.left - accesses.written - accesses.removed if os.path.lexists(p)}
        if left and (command != earlier.command or _any_newer(accesses.read - left, earlier)):
            left &= accesses.read | accesses.followed
        written = accesses.written | left
        created = {p for p in before.created if p in written or os.path.isdir(p)}
        record.accesses = replace(accesses, written=written, created=accesses.created | created)
        record.needs = earlier.needs  # Until a replay has shown otherwise.
    return record


def _any_newer(paths: Collection[str], record: StepRecord) -> bool:
    return any((now := status_of(path)) and now.st_ctime_ns > record.began_ns for path in paths)


def _was_made_unheard(project: Project, step: Step, record: StepRecord) -> bool:
    if not record.accesses.written.isdisjoint(step.outputs) or not project.covers(step.id):
        return False
    now = status_of(step.id)
    if now is None or now.st_mtime_ns < record.began_ns or os.path.isdir(step.id):
        return False
    # The step may have written it through a link, or moved in a directory that held it.
    return not is_within_any(os.path.realpath(step.id), record.accesses.written)


def current(project: Project, records: Mapping[str, StepRecord]) -> dict[Step, StepRecord]:
    """The records that are of their step's last run."""
    found = ((step, records.get(step.id)) for step in project.graph.commands)
    return {step: each for step, each in found if each and project.last_run(step) in each.runs}
